//! A record that the broker refuses fails alone, and its neighbours keep their order.

use wasm_router_tests::{Audit, Broker, Record, Router, numbered, until};

const COUNT: u64 = 100_000;
const COMPACT: (&str, &str) = ("cleanup.policy", "compact");
const SMALL: (&str, &str) = ("max.message.bytes", "50000");

fn is_bad(number: u64) -> bool {
    // In pairs and alone, and in every partition.
    number % 10_000 == 4999 || number % 10_000 == 5002
}

fn incompressible(length: usize) -> Vec<u8> {
    std::iter::successors(Some(1_u64), |state| Some(state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1)))
        .map(|state| (state >> 56) as u8)
        .take(length)
        .collect()
}

/// Routes good records and twenty spoilt ones. Returns the error of each dead letter.
fn route_with_twenty(
    flags: &str,
    spoil: impl Fn(Record) -> Record,
    at_start: &[(&str, &str)],
    later: Option<(&str, &str)>,
) -> Vec<String> {
    let kafka = Broker::shared();
    let source = kafka.topic_with("source", 3, &[("message.timestamp.after.max.ms", &i64::MAX.to_string())]);
    let (copy, dead) = (kafka.topic_with("copy", 3, at_start), kafka.topic("dead", 1));
    let running = Router::between(kafka, &source, &copy).with(&format!("--dead-letter {dead} {flags}")).serve();
    later.into_iter().for_each(|(name, value)| kafka.reconfigure(&copy, name, value));

    kafka.write(
        &source,
        (0..COUNT).map(|number| if is_bad(number) { spoil(numbered(number, 3)) } else { numbered(number, 3) }),
    );
    until("the lag to reach 0", || kafka.lag(&source, &source) == 0);
    running.stop().counts([COUNT, COUNT - 20, 0, 20]);

    assert_eq!(Audit::of_some(kafka, &copy, COUNT, |number| !is_bad(number), |record| record), Audit::CLEAN);
    let mut letters = kafka.read(&dead);
    letters.sort_by_key(|letter| letter.text_of("number").parse::<u64>().unwrap());
    assert_eq!(letters.len(), 20);
    for (letter, number) in letters.iter().zip((0..COUNT).filter(|&number| is_bad(number))) {
        let original = spoil(numbered(number, 3));
        assert_eq!(
            (&letter.key, &letter.value, letter.text_of("router.cause")),
            (&original.key, &original.value, "rejected")
        );
    }
    letters.iter().map(|letter| letter.text_of("router.error").to_owned()).collect()
}

#[test]
fn null_keys_for_a_compacted_topic_are_caught_before_they_are_sent() {
    let errors = route_with_twenty("--where partition>=0", |record| Record { key: None, ..record }, &[COMPACT], None);
    assert!(errors.iter().all(|error| error.contains("is compacted")), "{errors:?}");
}

#[test]
fn null_keys_for_a_compacted_topic_are_caught_by_the_broker_when_the_router_cannot_know() {
    let errors = route_with_twenty("", |record| Record { key: None, ..record }, &[], Some(COMPACT));
    assert!(errors.iter().all(|error| error.contains("the broker refused it: Compacted topic")), "{errors:?}");
}

#[test]
fn an_oversized_record_fails_alone_whether_or_not_the_limit_is_known() {
    let enlarge = |record| Record { value: Some(incompressible(60_000)), ..record };
    for errors in [route_with_twenty("", enlarge, &[SMALL], None), route_with_twenty("", enlarge, &[], Some(SMALL))] {
        assert!(errors.iter().all(|error| error.contains("too large")), "{errors:?}");
    }
}

#[test]
fn a_record_whose_timestamp_is_too_far_ahead_fails_alone() {
    let errors = route_with_twenty("", |record| record.at(4_000_000_000_000), &[], None);
    assert!(errors.iter().all(|error| error.contains("timestamp")), "{errors:?}");
}

#[test]
fn on_librdkafka_a_rejected_record_fails_alone_too() {
    let errors = route_with_twenty("--data-path librdkafka", |record| record.at(4_000_000_000_000), &[], None);
    assert!(errors.iter().all(|error| error.contains("timestamp")), "{errors:?}");
}

#[test]
fn a_record_over_message_max_bytes_fails_alone() {
    let kafka = Broker::shared();
    let (source, copy) = (kafka.topic("source", 1), kafka.topic("copy", 1));
    let large = Record::new(incompressible(60_000));
    kafka.write(&source, (0..5000).map(|number| if number == 3000 { large.clone() } else { numbered(number, 1) }));

    let router = Router::between(kafka, &source, &copy).with("-X message.max.bytes=50000 --on-error discard");

    router.run_to_end().logs("too large for `message.max.bytes` (50000)").counts([5000, 4999, 1, 0]);
    assert_eq!(Audit::of_some(kafka, &copy, 5000, |number| number != 3000, |record| record), Audit::CLEAN);
}

#[test]
fn outputs_that_are_too_large_only_together_are_all_written() {
    let kafka = Broker::shared();
    let (source, copy) = (kafka.topic("source", 1), kafka.topic_with("copy", 1, &[SMALL]));
    kafka.write(&source, (0..500).map(|number| Record::new("small").key(number.to_string())));

    Router::between(kafka, &source, &copy)
        .with("--module @unruly --set always=inflate -X compression.type=none")
        .run_to_end();

    assert_eq!(
        kafka.read(&copy),
        (0..500).map(|number| Record::new([b'x'; 20_000]).key(number.to_string())).collect::<Vec<_>>()
    );
}

#[test]
fn under_stop_nothing_follows_the_rejected_record_and_it_is_not_committed() {
    let kafka = Broker::shared();
    let (source, copy) = (kafka.topic("source", 1), kafka.topic_with("copy", 1, &[SMALL]));
    kafka.write(
        &source,
        (0..5000).map(|number| if number == 3000 { Record::new(incompressible(60_000)) } else { numbered(number, 1) }),
    );

    Router::between(kafka, &source, &copy)
        .with("--module @tracer --set name=A --set quiet=true")
        .run()
        .fails(1, &format!("stopped at `{source}` partition 0 offset 3000: rejected"))
        .logs(r#"counter acknowledged{failed="yes",module="tracer"} 1"#);

    assert_eq!((kafka.total(&copy), kafka.committed(&source, &source)), (3000, vec![Some(3000)]));
}

#[test]
fn a_dead_letter_that_does_not_fit_stops_the_router_unless_its_value_may_be_omitted() {
    let kafka = Broker::shared();
    let (source, copy, dead) =
        (kafka.topic("source", 1), kafka.topic("copy", 1), kafka.topic_with("dead", 1, &[SMALL]));
    kafka.write(&source, [Record::new(incompressible(60_000)), Record::new("small")]);
    let router = |omit: &str| {
        Router::between(kafka, &source, &copy)
            .with("--module @filter --stop-at-end")
            .config(&format!("dead_letter: {{topic: {dead}, omit_value: {omit}}}"))
    };

    router("never").run().fails(1, "its dead letter cannot be written");
    assert_eq!((kafka.total(&dead), kafka.lag(&source, &source)), (0, 2));

    router("oversize").run().succeeds();
    kafka.write(&source, [Record::new("small")]);
    router("always").run().succeeds();

    let letters = kafka.read(&dead);
    let seen: Vec<_> = letters.iter().map(|letter| (letter.text(), letter.texts_of("router.omitted"))).collect();
    assert_eq!(seen, [("", vec!["60000"]), ("small", vec![]), ("", vec!["5"])]);
}
