//! Serves HTTP within limits, so that idle connections cannot take the file descriptors that Kafka's need.

use std::collections::VecDeque;
use std::time::Duration;

use axum::{Extension, Router};
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::net::TcpListener;
use tokio::task::JoinHandle;
use tokio::time;
use tower_layer::Layer;

const MOST_CONNECTIONS: usize = 64;
const TIME_TO_ASK: Duration = Duration::from_secs(5);
/// A reload can compile for minutes before it answers.
const LONGEST_LIFE: Duration = Duration::from_secs(600);

pub async fn serve(listener: TcpListener, routes: Router) {
    let mut open = VecDeque::<JoinHandle<()>>::new();
    loop {
        let Ok((stream, peer)) = listener.accept().await else {
            // The process is out of descriptors, and would be again at once.
            time::sleep(Duration::from_millis(100)).await;
            continue;
        };
        open.retain(|connection| !connection.is_finished());
        // The oldest makes way, because a probe that had to queue behind idle ones would fail.
        if open.len() == MOST_CONNECTIONS
            && let Some(oldest) = open.pop_front()
        {
            oldest.abort();
        }
        let connection = http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(TIME_TO_ASK)
            .serve_connection(TokioIo::new(stream), TowerToHyperService::new(Extension(peer).layer(routes.clone())));
        open.push_back(tokio::spawn(async { drop(time::timeout(LONGEST_LIFE, connection).await) }));
        tokio::task::yield_now().await;
    }
}
