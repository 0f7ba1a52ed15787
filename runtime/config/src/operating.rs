//! The `admin` and `telemetry` sections: as they are written, and checked.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;

use super::resolve::Resolver;
use super::security::{Secret, Tls};

#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
pub struct Admin {
    /// HOST:PORT for /metrics, /healthz, /readyz, /status, /reload, /pause and /resume.
    pub listen: Option<String>,
    /// The bearer token for /reload, /pause and /resume.
    pub token: Option<Secret>,
}

#[derive(Default, Deserialize, JsonSchema)]
pub struct Telemetry {
    /// Sends traces to an OpenTelemetry collector.
    pub otlp: Option<Otlp>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
pub struct Otlp {
    /// The collector's OTLP/HTTP address, as in `http://localhost:4318`.
    pub endpoint: String,
    /// The share of traces whose records get a span; 0.01.
    #[serde(default = "usual_sample")]
    #[schemars(range(min = 0, max = 1))]
    pub sample: f64,
    /// Sent with every request.
    #[serde(default)]
    pub headers: BTreeMap<String, Secret>,
    pub tls: Option<Tls>,
}

fn usual_sample() -> f64 {
    0.01
}

impl Resolver<'_> {
    pub fn admin(&self, admin: Admin) -> Admin {
        let is_address = |text: &str| {
            text.rsplit_once(':').is_some_and(|(host, port)| !host.is_empty() && port.parse::<u16>().is_ok())
        };
        if admin.listen.as_deref().is_some_and(|address| !is_address(address)) {
            let help = "write HOST:PORT, as in `127.0.0.1:9464`";
            self.report("admin.listen", "the admin server cannot listen there", help);
        }
        let is_token = |token: &str| !token.is_empty() && token.bytes().all(|byte| byte.is_ascii_graphic());
        if admin.token.as_ref().is_some_and(|token| !is_token(token.expose())) {
            let message = "`admin.token` is empty, or has a character that a bearer token cannot have";
            self.report("admin.token", message, "use printable ASCII, with no space or line break");
        }
        admin
    }

    pub fn otlp(&self, section: Otlp) -> Otlp {
        const TRACES: &str = "/v1/traces";
        let base = section.endpoint.trim().trim_end_matches('/').trim_end_matches(TRACES);
        self.check_url("telemetry.otlp.endpoint", base, section.tls.is_some());
        if base.contains(['?', '#']) {
            self.report("telemetry.otlp.endpoint", "this URL has a query", "give a key under `telemetry.otlp.headers`");
        }
        self.check_headers("telemetry.otlp", section.headers.iter().map(|(name, value)| (name.as_str(), value)));
        if !(0.0..=1.0).contains(&section.sample) {
            self.report("telemetry.otlp.sample", "`sample` is out of range", "use 0 to 1, as in 0.01 for one in 100");
        }
        Otlp { endpoint: format!("{base}{TRACES}"), tls: self.tls("telemetry.otlp", section.tls.as_ref()), ..section }
    }
}
