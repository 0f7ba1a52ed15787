//! The routes of one job: at the root for a job that runs alone, and under `/jobs/NAME` for one of a folder.

use std::sync::Arc;

use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Extension, Json, Router, middleware};
use router_config::Secret;
use router_core::{ReloadOutcome, Text};
use serde_json::{Value, json};
use tracing::info;

use super::{exposition, guard, readiness_of, status};
use crate::app::launch::JobHandle;
use crate::driver::Switches;

/// A job as it is at the time of a request.
#[derive(Clone, Default)]
pub struct JobEntry {
    /// `Some` for one of a folder.
    pub name: Option<String>,
    pub switches: Arc<Switches>,
    pub token: Option<Secret>,
    /// Until one of a folder has, its token is not known.
    pub has_config: bool,
    /// `Some` while it runs.
    pub handle: Option<JobHandle>,
    /// Why its last try failed, until another has started.
    pub failure: Option<String>,
    pub failures: u64,
}

impl JobEntry {
    /// Empty when it is ready.
    pub fn troubles(&self) -> Vec<String> {
        match (&self.handle, &self.failure) {
            (Some(handle), _) => handle.shared.health.troubles(),
            (None, Some(failure)) => vec![format!("failed: {failure}")],
            (None, None) => vec![self.state().to_owned()],
        }
    }

    pub fn state(&self) -> &'static str {
        match (&self.handle, &self.failure) {
            (None, Some(_)) => "failed",
            (None, None) if self.switches.is_stopped() => "stopped",
            (None, None) => "starting",
            (Some(_), _) if self.switches.is_stopped() => "stopping",
            (Some(_), _) if self.switches.is_paused() => "paused",
            (Some(_), _) => "running",
        }
    }
}

type Job = Extension<JobEntry>;

pub fn routes() -> Router {
    let pausing = Router::new()
        .route("/pause", post(async |Extension(job): Job| set_paused(&job, true)))
        .route("/resume", post(async |Extension(job): Job| set_paused(&job, false)))
        .route_layer(middleware::from_fn(guard::token_or_loopback));
    Router::new()
        .route("/", get("/metrics\n/healthz\n/readyz\n/status\nPOST /reload\nPOST /pause\nPOST /resume\n"))
        .route("/metrics", get(async |Extension(job): Job, headers: HeaderMap| exposition::respond(&[job], &headers)))
        .route("/healthz", get("ok\n"))
        .route("/readyz", get(async |Extension(job): Job| readiness_of(&job.troubles())))
        .route("/status", get(async |Extension(job): Job| Json(status::status(&job))))
        .route("/reload", post(reload).route_layer(middleware::from_fn(guard::token_if_set)))
        .merge(pausing)
}

fn set_paused(job: &JobEntry, is_paused: bool) -> Json<Value> {
    if job.switches.set_paused(is_paused) {
        let name = job.name.as_deref().map(|name| tracing::field::display(Text(name)));
        info!(job_name = name, "{}", if is_paused { "paused; it keeps its partitions" } else { "resumed" });
    }
    Json(json!({"paused": is_paused}))
}

async fn reload(Extension(job): Job) -> Response {
    let Some(handle) = &job.handle else { return readiness_of(&job.troubles()).into_response() };
    let Ok((outcome, detail)) = handle.reload.request().await else {
        return (StatusCode::SERVICE_UNAVAILABLE, "the router is stopping, or busy with other reloads\n")
            .into_response();
    };
    let status = match outcome {
        ReloadOutcome::Applied | ReloadOutcome::Unchanged => StatusCode::OK,
        ReloadOutcome::Refused | ReloadOutcome::RolledBack => StatusCode::UNPROCESSABLE_ENTITY,
    };
    (status, Json(json!({"result": outcome.name(), "detail": detail}))).into_response()
}
