//! Spans over OTLP, decoded with OpenTelemetry's own types.

use std::sync::{Arc, Mutex};

use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::tonic::common::v1::any_value::Value;
use opentelemetry_proto::tonic::trace::v1::Span;
use prost::Message;
use serde_json::json;
use wasm_router_tests::{Broker, Record, Router, serve_web};

const PARENT: &str = "00f067aa0ba902b7";

/// A config's `telemetry`, and the spans that come of it.
fn collector(sample: f64) -> (String, Arc<Mutex<Vec<Span>>>) {
    let spans = Arc::new(Mutex::new(Vec::new()));
    let taken = Arc::clone(&spans);
    let url = serve_web(None, move |request| {
        assert_eq!((request.path.as_str(), request.header("x-key")), ("/v1/traces", "k"));
        let resources = ExportTraceServiceRequest::decode(&request.bytes[..]).unwrap().resource_spans;
        taken.lock().unwrap().extend(resources.into_iter().flat_map(|it| it.scope_spans).flat_map(|it| it.spans));
        (200, String::new())
    });
    (format!("telemetry: {{otlp: {{endpoint: '{url}', sample: {sample}, headers: {{x-key: k}}}}}}"), spans)
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

fn attribute<'a>(span: &'a Span, name: &str) -> Option<&'a Value> {
    span.attributes.iter().find(|it| it.key == name)?.value.as_ref()?.value.as_ref()
}

#[test]
fn a_span_continues_its_records_trace_and_the_copies_carry_it_on() {
    let (kafka, (telemetry, spans)) = (Broker::shared(), collector(1.0));
    let [source, copy, dead] = ["source", "copy", "dead"].map(|stem| kafka.topic(stem, 1));
    let traced = |value: &str, trace: u8, flags: &str| {
        Record::new(value).header("traceparent", format!("00-{trace:032x}-{PARENT}-{flags}"))
    };
    let records = [
        traced(r#"{"emit":[[],[]]}"#, 1, "01").header("tracestate", "a=b"),
        traced(r#"{"fail":"x"}"#, 2, "01"),
        traced("not sampled before", 3, "00"),
        Record::new("begins a trace"),
    ];
    kafka.write(&source, records.clone());

    Router::between(kafka, &source, &copy)
        .with(&format!("--module @obedient --dead-letter {dead}"))
        .config(&telemetry)
        .run_to_end();

    let mut spans = spans.lock().unwrap();
    spans.sort_by_key(|span| format!("{:?}", attribute(span, "messaging.kafka.offset")));
    let [written, failed, root] = &spans[..] else { panic!("{spans:?}") };
    let parent = |span: &Span| format!("{}-{}", hex(&span.trace_id), hex(&span.parent_span_id));
    assert_eq!([written, failed].map(parent), [1, 2].map(|trace| format!("{trace:032x}-{PARENT}")));
    assert!(
        root.parent_span_id.is_empty() && written.trace_state == "a=b" && written.name == format!("process {source}")
    );
    assert!(written.start_time_unix_nano < written.end_time_unix_nano);
    assert_eq!(attribute(written, "router.copies"), Some(&Value::IntValue(2)));
    assert_eq!(attribute(failed, "error.type"), Some(&Value::StringValue("error".to_owned())));

    let own = |span: &Span| format!("00-{}-{}-01", hex(&span.trace_id), hex(&span.span_id));
    let carried: Vec<_> = kafka.read(&copy).iter().map(|it| it.text_of("traceparent").to_owned()).collect();
    assert_eq!(carried, [own(written), own(written), records[2].text_of("traceparent").to_owned(), own(root)]);
    assert_eq!(kafka.read(&dead)[0].text_of("traceparent"), records[1].text_of("traceparent"));
}

#[test]
fn only_a_share_is_traced_and_the_next_router_traces_the_same() {
    let route = |records: String| {
        let (telemetry, spans) = collector(0.1);
        let finished = Router::new("run --input-format records --output-format records")
            .config(&telemetry)
            .pipe(records)
            .succeeds();
        let count = spans.lock().unwrap().len();
        (finished.stdout, count)
    };

    let (output, count) = route(format!("{}\n", json!({"value": "v"})).repeat(4000));

    let marked: Vec<_> = output.lines().filter(|line| line.contains("traceparent")).collect();
    assert!((250..550).contains(&count) && marked.len() == count, "{count}");
    assert_eq!(route(marked.join("\n")).1, count);
}

#[test]
fn a_collector_that_fails_holds_no_record_up() {
    let url = serve_web(None, |_| (500, String::new()));
    let router = Router::new("run").config(&format!("telemetry: {{otlp: {{endpoint: '{url}', sample: 1}}}}"));
    router.pipe("v\n".repeat(10_000)).succeeds().logs("does not take spans").counts([10_000, 10_000, 0, 0]);
    Router::new("lint").config("telemetry: {otlp: {endpoint: 'localhost:4318'}}").run().fails(2, "this is not a URL");
}
