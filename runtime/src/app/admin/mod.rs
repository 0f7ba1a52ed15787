//! The admin server. Its routes are a promise to users. None takes a body, and none shows a secret.

mod connections;
mod exposition;
mod guard;
mod job_routes;
mod status;

use std::io::ErrorKind;
use std::net::TcpListener;
use std::sync::Arc;

use axum::extract::{RawPathParams, Request, State};
use axum::http::{HeaderMap, StatusCode};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Extension, Json, Router};
use router_core::{Problem, Text};
use serde_json::{Map, json};
use tokio::runtime::Handle;
use tracing::info;

pub use self::job_routes::JobEntry;
use super::folder::Roster;
use super::launch::JobHandle;

pub fn bind(address: &str) -> Result<TcpListener, Problem> {
    TcpListener::bind(address).map_err(|error| {
        let message = format!("the admin server cannot listen on `{address}`: {error}");
        let problem =
            if error.kind() == ErrorKind::InvalidInput { Problem::invalid(message) } else { Problem::failed(message) };
        problem.help("give a free address of this machine, as in `127.0.0.1:9464`")
    })
}

pub fn serve_job(listener: TcpListener, runtime: &Handle, job: &JobHandle) -> Result<(), Problem> {
    let (switches, token) = (Arc::clone(&job.shared.switches), job.shared.job.admin.token.clone());
    let entry = JobEntry { switches, token, handle: Some(job.clone()), ..JobEntry::default() };
    serve(listener, runtime, job_routes::routes().layer(Extension(entry)))
}

pub fn serve_folder(listener: TcpListener, runtime: &Handle, roster: &Arc<Roster>) -> Result<(), Problem> {
    let of_one = job_routes::routes().layer(middleware::from_fn_with_state(Arc::clone(roster), find_job));
    let routes = Router::new()
        .route("/", get("/metrics\n/healthz\n/readyz\n/status\n/jobs/NAME\n"))
        .route("/metrics", get(metrics))
        .route("/healthz", get("ok\n"))
        .route("/readyz", get(readiness))
        .route("/status", get(status))
        .with_state(Arc::clone(roster));
    serve(listener, runtime, routes.nest("/jobs/{name}", of_one))
}

fn serve(listener: TcpListener, runtime: &Handle, routes: Router) -> Result<(), Problem> {
    let _inside = runtime.enter();
    let adopt = || {
        listener.set_nonblocking(true)?;
        Ok((listener.local_addr()?, tokio::net::TcpListener::from_std(listener)?))
    };
    let (address, listener) =
        adopt().map_err(|error: std::io::Error| Problem::failed(format!("cannot start the admin server: {error}")))?;
    runtime.spawn(connections::serve(listener, routes));
    info!("the admin server is at http://{address}");
    Ok(())
}

async fn find_job(
    State(roster): State<Arc<Roster>>,
    path: RawPathParams,
    mut request: Request,
    next: Next,
) -> Response {
    let Some(entry) = path.iter().next().and_then(|(_, name)| roster.entry(name)) else {
        return (StatusCode::NOT_FOUND, "there is no such job; /status lists them\n").into_response();
    };
    request.extensions_mut().insert(entry);
    next.run(request).await
}

async fn metrics(State(roster): State<Arc<Roster>>, headers: HeaderMap) -> Response {
    exposition::respond(&roster.entries(), &headers)
}

async fn readiness(State(roster): State<Arc<Roster>>) -> (StatusCode, String) {
    let named = |entry: JobEntry| {
        let name = entry.name.clone().unwrap_or_default();
        entry.troubles().into_iter().map(move |trouble| format!("{name}: {trouble}"))
    };
    readiness_of(&roster.entries().into_iter().flat_map(named).collect::<Vec<_>>())
}

fn readiness_of(troubles: &[String]) -> (StatusCode, String) {
    match troubles {
        [] => (StatusCode::OK, "ready\n".to_owned()),
        _ => (StatusCode::SERVICE_UNAVAILABLE, troubles.iter().map(|it| format!("{}\n", Text(it))).collect()),
    }
}

async fn status(State(roster): State<Arc<Roster>>) -> Response {
    let entries = roster.entries();
    let jobs: Map<_, _> = entries.iter().map(|it| (it.name.clone().unwrap_or_default(), status::status(it))).collect();
    let is_ready = jobs.values().all(|job| job["ready"] == true);
    Json(json!({"router": env!("CARGO_PKG_VERSION"), "ready": is_ready, "jobs": jobs})).into_response()
}
