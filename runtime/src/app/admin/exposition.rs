//! The answer at `/metrics`. Each job has a registry of its own, and a scrape may name each family only once.

use std::collections::BTreeMap;
use std::fmt::{self, Write as _};

use axum::http::header::{ACCEPT, CONTENT_TYPE};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use prometheus_client::metrics::counter::ConstCounter;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::registry::Registry;
use router_core::{JOB_LABEL, label};

use super::JobEntry;
use crate::telemetry::DROPPED_LINES;

struct Family {
    help: String,
    kind: String,
    samples: String,
}

/// In the OpenMetrics format, unless the caller asks only for Prometheus's older one.
pub fn respond(jobs: &[JobEntry], headers: &HeaderMap) -> Response {
    let accepted = headers.get(ACCEPT).and_then(|value| value.to_str().ok()).unwrap_or_default();
    let is_older = accepted.contains("text/plain") && !accepted.contains("openmetrics");
    let kind = match is_older {
        true => "text/plain; version=0.0.4; charset=utf-8",
        false => "application/openmetrics-text; version=1.0.0; charset=utf-8",
    };
    match gather(jobs).and_then(|families| write(&families, is_older)) {
        Ok(text) => ([(CONTENT_TYPE, kind)], text).into_response(),
        Err(fmt::Error) => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
    }
}

fn gather(jobs: &[JobEntry]) -> Result<BTreeMap<String, Family>, fmt::Error> {
    let (mut text, mut registry) = (String::new(), Registry::with_prefix("router"));
    registry.register("log_lines_dropped", "Log lines that stderr had no room for", DROPPED_LINES.clone());
    for job in jobs {
        let labels = job.name.iter().map(|name| (JOB_LABEL.into(), label(name).into()));
        let own = registry.sub_registry_with_labels(labels);
        own.register("ready", "1 if /readyz passes", ConstGauge::new(i64::from(job.troubles().is_empty())));
        own.register(
            "paused",
            "1 if an operator has paused the job",
            ConstGauge::new(i64::from(job.switches.is_paused())),
        );
        if job.name.is_some() {
            own.register("job_failures", "Times that a job of a folder has failed", ConstCounter::new(job.failures));
        }
        text.extend(job.handle.as_ref().map(|handle| handle.shared.metrics.encode()).transpose()?);
    }
    prometheus_client::encoding::text::encode(&mut text, &registry)?;

    let mut families = BTreeMap::<String, Family>::new();
    // No label's value holds a line break, so each of these begins a family.
    for block in format!("\n{text}").split("\n# HELP ").skip(1) {
        let mut lines = block.lines();
        let (name, help) = lines.next().and_then(|line| line.split_once(' ')).ok_or(fmt::Error)?;
        let (_, kind) = lines.next().and_then(|line| line.rsplit_once(' ')).ok_or(fmt::Error)?;
        let new = || Family { help: help.to_owned(), kind: kind.to_owned(), samples: String::new() };
        let family = families.entry(name.to_owned()).or_insert_with(new);
        lines.filter(|line| !line.starts_with('#')).try_for_each(|line| writeln!(family.samples, "{line}"))?;
    }
    Ok(families)
}

fn write(families: &BTreeMap<String, Family>, is_older: bool) -> Result<String, fmt::Error> {
    let mut text = String::new();
    for (name, Family { help, kind, samples }) in families {
        let (suffix, kind) = match kind.as_str() {
            "counter" if is_older => ("_total", "counter"),
            "unknown" if is_older => ("", "counter"),
            kind => ("", kind),
        };
        write!(text, "# HELP {name}{suffix} {help}\n# TYPE {name}{suffix} {kind}\n{samples}")?;
    }
    Ok(if is_older { text } else { text + "# EOF\n" })
}
