//! Gives sampled records a span, and sends those to an OpenTelemetry collector from a thread of their own.
//!
//! A trace is sampled by its id, so every router that it passes with the same `sample` decides alike.

use std::any::Any;
use std::collections::HashMap;
use std::rc::Rc;
use std::time::{Duration, Instant, SystemTime};

use bytes::Bytes;
use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::{Span as _, SpanKind, Status, Tracer as _, TracerProvider as _};
use opentelemetry::{Context, KeyValue, SpanId, TraceId};
use opentelemetry_http::{HttpClient, HttpError};
use opentelemetry_otlp::{SpanExporter, WithExportConfig, WithHttpConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::propagation::TraceContextPropagator;
use opentelemetry_sdk::trace::{IdGenerator, RandomIdGenerator, Sampler, SdkTracer, SdkTracerProvider, Span};
use parking_lot::Mutex;
use router_config::{Job, Otlp};
use router_core::{
    Batch, Changes, Draft, Edit, Failed, OutputTopic, Problem, Record, Routed, Text, Throttle, Topic, Tracer,
};
use router_security::Http;
use tracing::warn;

const TRACEPARENT: &str = "traceparent";
const TRACESTATE: &str = "tracestate";
const TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Debug)]
pub struct Traces {
    provider: SdkTracerProvider,
    tracer: SdkTracer,
    sampling: Sampling,
    group: Option<String>,
    default_topic: Option<OutputTopic>,
}

impl Traces {
    pub fn start(job: &Job, otlp: &Otlp) -> Result<Self, Problem> {
        let warnings = Mutex::new(Throttle::new(1, Duration::from_secs(60)));
        let headers = otlp.headers.iter().map(|(name, value)| (name.clone(), value.expose().to_owned()));
        let exporter =
            SpanExporter::builder().with_http().with_endpoint(&otlp.endpoint).with_headers(headers.collect());
        let exporter = exporter.with_http_client(Collector { http: Http::new(otlp.tls.as_ref())?, warnings }).build();
        let exporter = exporter.map_err(|error| {
            Problem::invalid(format!("cannot send traces: {error}"))
                .help("check `telemetry.otlp`, and any `OTEL_` variables")
        })?;
        let service = std::env::var("OTEL_SERVICE_NAME").unwrap_or_else(|_| "wasm-router".to_owned());
        let sampling = Sampling(otlp.sample);
        let provider = SdkTracerProvider::builder()
            .with_resource(Resource::builder().with_service_name(service).build())
            .with_sampler(Sampler::ParentBased(Box::new(Sampler::AlwaysOn)))
            .with_id_generator(sampling)
            .with_batch_exporter(exporter)
            .build();
        let (group, default_topic) = (job.source().and_then(|input| input.group.clone()), job.routing.topic.clone());
        Ok(Self { tracer: provider.tracer("wasm-router"), provider, sampling, group, default_topic })
    }

    /// Sends the last spans. A failure has been logged.
    pub fn close(&self) {
        let _ = self.provider.shutdown_with_timeout(TIMEOUT);
    }

    /// `None` unless the record is sampled.
    fn parent(&self, record: &Record<'_>) -> Option<Context> {
        let header =
            |name: &str| str::from_utf8(record.headers().filter(|it| it.name == name.as_bytes()).last()?.value?).ok();
        let low_half_of_id = header(TRACEPARENT).and_then(|text| u64::from_str_radix(text.get(19..35)?, 16).ok());
        if !self.sampling.takes(low_half_of_id.unwrap_or_else(|| fastrand::u64(..))) {
            return None;
        }
        let given =
            [TRACEPARENT, TRACESTATE].into_iter().filter_map(|it| Some((it.to_owned(), header(it)?.to_owned())));
        Some(TraceContextPropagator::new().extract_with_context(&Context::new(), &given.collect::<HashMap<_, _>>()))
    }

    fn describe(&self, span: &mut Span, batch: &Batch, record: u32, copies: &[Draft], failed: Option<&Failed>) {
        const MOST_DESTINATIONS: usize = 16;
        let source = batch.position(record);
        let default_topic = self.default_topic.as_ref().and_then(|topic| topic.for_source(&source.topic));
        let topics = copies.iter().take(MOST_DESTINATIONS).filter_map(|it| it.topic().or(default_topic.as_deref()));
        span.set_attributes([
            KeyValue::new("messaging.system", "kafka"),
            KeyValue::new("messaging.operation.type", "process"),
            KeyValue::new("messaging.destination.name", source.topic.to_string()),
            KeyValue::new("messaging.destination.partition.id", source.partition.to_string()),
            KeyValue::new("messaging.kafka.offset", source.offset),
            KeyValue::new("router.copies", copies.len() as i64),
            KeyValue::new("router.destinations", topics.map(Topic::as_str).collect::<Vec<_>>().join(",")),
        ]);
        span.set_attributes(self.group.clone().map(|group| KeyValue::new("messaging.consumer.group.name", group)));
        // Not the message, in which a module may repeat the record.
        if let Some(Failed { failure, .. }) = failed {
            span.set_attribute(KeyValue::new("error.type", failure.cause.name()));
            span.set_attributes(
                failure.module.as_ref().map(|(name, _)| KeyValue::new("router.module", name.to_string())),
            );
            span.set_status(Status::error(failure.cause.name()));
        }
    }
}

impl Tracer for Traces {
    fn trace(&self, batch: &Batch, routed: &mut Routed, began: Instant) -> Vec<Box<dyn Any>> {
        let mut spans: Vec<Box<dyn Any>> = Vec::new();
        for record in routed.records.clone() {
            let Some(parent) = self.parent(&batch.record(record)) else { continue };
            let builder = self.tracer.span_builder(format!("process {}", batch.origin().topic));
            let builder = builder.with_kind(SpanKind::Consumer).with_start_time(SystemTime::now() - began.elapsed());
            let mut span = builder.start_with_context(&self.tracer, &parent);
            if !span.is_recording() {
                continue;
            }
            let [first, end] = [record, record + 1].map(|at| routed.drafts.partition_point(|it| it.record < at));
            let failed = routed.failures[routed.failures.partition_point(|it| it.record < record)..].first();
            self.describe(
                &mut span,
                batch,
                record,
                &routed.drafts[first..end],
                failed.filter(|it| it.record == record),
            );

            let own = format!("00-{}-{}-01", span.span_context().trace_id(), span.span_context().span_id());
            let edits = [Edit::RemoveHeader(TRACEPARENT.into()), Edit::AddHeader(TRACEPARENT.into(), Some(own.into()))];
            let changes = Rc::new(Changes::from_iter(edits));
            for draft in &mut routed.drafts[first..end] {
                *draft = draft.changed_by(&changes);
            }
            spans.push(Box::new(span));
        }
        spans
    }
}

/// The share of traces that it takes, by the low half of their ids, as OpenTelemetry's own ratio sampler does.
#[derive(Clone, Copy, Debug)]
struct Sampling(f64);

impl Sampling {
    fn bound(self) -> u128 {
        (self.0 * 2f64.powi(64)) as u128
    }

    fn takes(self, low_half_of_id: u64) -> bool {
        u128::from(low_half_of_id) < self.bound()
    }
}

/// A trace that begins here has been sampled already, and gets an id that the next router samples too.
impl IdGenerator for Sampling {
    fn new_trace_id(&self) -> TraceId {
        let random = u128::from_be_bytes(RandomIdGenerator::default().new_trace_id().to_bytes());
        TraceId::from((random >> 64 << 64) | (u128::from(random as u64) % self.bound().max(1)))
    }

    fn new_span_id(&self) -> SpanId {
        RandomIdGenerator::default().new_span_id()
    }
}

struct Collector {
    http: Http,
    warnings: Mutex<Throttle>,
}

impl std::fmt::Debug for Collector {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Collector")
    }
}

#[async_trait::async_trait]
impl HttpClient for Collector {
    /// It may block, since the exporter has its own thread.
    async fn send_bytes(&self, request: http::Request<Bytes>) -> Result<http::Response<Bytes>, HttpError> {
        let (head, body) = request.into_parts();
        let url = head.uri.clone();
        let response = self.http.exchange(http::Request::from_parts(head, &body[..]), 1 << 20, TIMEOUT);
        let failure = match &response {
            Ok(response) => Some(response.status()).filter(|it| !it.is_success()).map(|it| format!("it answers {it}")),
            Err(why) => Some(why.clone()),
        };
        if let Some(why) = failure.filter(|_| self.warnings.lock().admit(Instant::now()).is_some()) {
            warn!("the collector at `{url}` does not take spans, which holds no record up: {}", Text(&why));
        }
        Ok(response?.map(Bytes::from))
    }
}
