//! The document at `/status`. It is built from names, digests and counts, and never from a config's values.

use router_config::{Output, Time};
use router_core::{Delivery, Metrics, Routing, Version};
use router_sandbox::Module;
use serde_json::{Map, Value, json};

use super::JobEntry;
use crate::app::launch::JobHandle;
use crate::app::reload::masked;
use crate::driver::Shared;

pub fn status(entry: &JobEntry) -> Value {
    let mut status =
        entry.handle.as_ref().map_or_else(|| json!({"ready": false, "waiting_for": entry.troubles()}), running);
    (status["state"], status["paused"]) = (entry.state().into(), entry.switches.is_paused().into());
    if entry.name.is_some() {
        (status["error"], status["failures"]) = (entry.failure.clone().into(), entry.failures.into());
    }
    status
}

fn running(JobHandle { shared, reload, data_path, started }: &JobHandle) -> Value {
    let Shared { job, rollout, metrics, health, .. } = &**shared;
    let (status, troubles) = (rollout.status(), health.troubles());
    let rolled_back: Vec<_> = status
        .rolled_back
        .iter()
        .flat_map(|version| Module::of_version(version))
        .map(|module| module.spec.clone())
        .collect();
    json!({
        "router": env!("CARGO_PKG_VERSION"),
        "started": started.to_string(),
        "ready": troubles.is_empty(),
        "waiting_for": troubles,
        "delivery": if job.delivery == Delivery::ExactlyOnce { "exactly_once" } else { "at_least_once" },
        "data_path": data_path.as_ref().map(|path| json!({"name": path.name(), "cause": path.cause})),
        "workers": job.workers,
        "input": job.kafka_input().map_or(json!("stdin"), |input| json!({"topics": input.selection.names(), "group": input.group})),
        "output": match job.output {
            Output::Stdout(_) => json!("stdout"),
            Output::Kafka(_) => json!({"topic": job.routing.topic.as_ref().map(ToString::to_string)}),
        },
        "outputs": Map::from_iter(job.kafka_outputs().map(|(_, rules, _)| output(rules.name.as_deref(), metrics))),
        "dead_letter": job.dead_letter.as_ref().map(|dead_letter| &dead_letter.topic),
        "config_digest": reload.config_digest(status.current.number),
        "version": status.current.number,
        "modules": modules(&status.current),
        "probation": status.fallbacks.last().map(|(fallback, _)| json!({
            "records_left": status.probation.records_left,
            "fallback": {"version": fallback.number, "modules": modules(fallback)},
        })),
        "last_reload": status.last_change.map(|(outcome, at, detail)| json!({
            "result": outcome.name(),
            "at": Time(at).to_string(),
            "detail": masked(&detail, &rolled_back),
        })),
        "restart_needed": reload.restart_needed(),
        "records": {
            "read": metrics.records_read.get(),
            "written": metrics.records_written.get(),
            "discarded": metrics.records_discarded.get(),
            "dead_lettered": metrics.dead_letters.get(),
        },
    })
}

fn output(name: Option<&str>, metrics: &Metrics) -> (String, Value) {
    let own = metrics.output(name);
    let status = json!({"ready": own.waiting_workers.get() == 0, "written": own.records.get()});
    (name.unwrap_or(Routing::DEFAULT_NAME).to_owned(), status)
}

fn modules(version: &Version) -> Vec<Value> {
    version.modules.iter().map(|module| json!({"name": module.name(), "digest": module.digest()})).collect()
}
