//! The admin server. Its routes are a promise to users. None takes a body, and none shows a secret.

use std::io::ErrorKind;
use std::net::TcpListener;
use std::sync::Arc;

use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use router_config::Time;
use router_core::{Problem, ReloadOutcome, Text};
use router_kafka::ChosenPath;
use serde_json::json;
use tokio::runtime::Handle;
use tracing::info;

use super::reload::ReloadHandle;
use super::{connections, status};
use crate::driver::Shared;

#[derive(Clone)]
struct Admin {
    shared: Arc<Shared>,
    reload: ReloadHandle,
    data_path: Option<ChosenPath>,
    started: Time,
}

pub fn bind(address: &str) -> Result<TcpListener, Problem> {
    TcpListener::bind(address).map_err(|error| {
        let message = format!("the admin server cannot listen on `{address}`: {error}");
        let problem =
            if error.kind() == ErrorKind::InvalidInput { Problem::invalid(message) } else { Problem::failed(message) };
        problem.help("give a free address of this machine, as in `127.0.0.1:9464`")
    })
}

pub fn serve(
    listener: TcpListener,
    runtime: &Handle,
    shared: &Arc<Shared>,
    reload: &ReloadHandle,
    data_path: Option<ChosenPath>,
) -> Result<(), Problem> {
    let _inside = runtime.enter();
    let adopt = || {
        listener.set_nonblocking(true)?;
        Ok((listener.local_addr()?, tokio::net::TcpListener::from_std(listener)?))
    };
    let (address, listener) =
        adopt().map_err(|error: std::io::Error| Problem::failed(format!("cannot start the admin server: {error}")))?;
    let routes = Router::new()
        .route("/", get("/metrics\n/healthz\n/readyz\n/status\nPOST /reload\n"))
        .route("/metrics", get(metrics))
        .route("/healthz", get("ok\n"))
        .route("/readyz", get(readiness))
        .route(
            "/status",
            get(async |State(admin): State<Admin>| {
                Json(status::status(&admin.shared, &admin.reload, admin.data_path.as_ref(), admin.started))
            }),
        )
        .route("/reload", post(reload_now))
        .with_state(Admin { shared: Arc::clone(shared), reload: reload.clone(), data_path, started: Time::now() });
    runtime.spawn(connections::serve(listener, routes));
    info!("the admin server is at http://{address}");
    Ok(())
}

async fn metrics(State(admin): State<Admin>) -> Response {
    match admin.shared.metrics.encode() {
        Ok(text) => ([(header::CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], text)
            .into_response(),
        Err(_) => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
    }
}

async fn readiness(State(admin): State<Admin>) -> (StatusCode, String) {
    match admin.shared.health.troubles().as_slice() {
        [] => (StatusCode::OK, "ready\n".to_owned()),
        troubles => {
            (StatusCode::SERVICE_UNAVAILABLE, troubles.iter().map(|trouble| format!("{}\n", Text(trouble))).collect())
        }
    }
}

async fn reload_now(State(admin): State<Admin>) -> Response {
    let Ok((outcome, detail)) = admin.reload.request().await else {
        return (StatusCode::SERVICE_UNAVAILABLE, "the router is stopping, or busy with other reloads\n")
            .into_response();
    };
    let status = match outcome {
        ReloadOutcome::Applied | ReloadOutcome::Unchanged => StatusCode::OK,
        ReloadOutcome::Refused | ReloadOutcome::RolledBack => StatusCode::UNPROCESSABLE_ENTITY,
    };
    (status, Json(json!({"result": outcome.name(), "detail": detail}))).into_response()
}
