//! `router diff`.

use wasm_router_tests::{Broker, Record, Registry, Router};

use crate::registry::avro_topic;

#[test]
fn modules_that_agree_exit_with_0() {
    let stdin = "a\n\"discard\"\n{\"fail\":\"x\"}\n{\"emit\":[[{\"key\":\"k\"}],[{\"topic\":\"t\"}]]}\n";
    let finished = Router::new("diff @obedient @obedient_typed").pipe(stdin).succeeds();
    assert!(finished.stdout.ends_with("\n0 of 4 records differ\n"), "{finished:?}");
}

#[test]
fn disagreements_are_counted_by_kind_with_samples() {
    let stdin =
        "{\"marketid\":\"nyse\"}\n{\"marketid\":\"lse\"}\n{\"marketid\":\"lse\"}\n{\"marketid\":\"tse\"}\nbroken\n";

    let finished = Router::new(
        "diff @filter @by_market --to out --samples 1 --set-new topics.lse=london --set-new topics.nyse=new-york",
    )
    .pipe(stdin);

    let expected = "\
discarded, now written: 2
  line 2 of stdin: {\"marketid\":\"lse\"}
    old: discarded
    new: written to `london`

another topic: 1
  line 1 of stdin: {\"marketid\":\"nyse\"}
    old: written to `out`
    new: written to `new-york`

failed on both sides: 1
  line 5 of stdin: broken
    old: failed (error): the value is not JSON: it goes wrong at byte 0
    new: failed (error): the value is not JSON: it goes wrong at byte 0

3 of 5 records differ
";
    assert_eq!((finished.status, finished.stdout.as_str()), (Some(1), expected));
}

#[test]
fn a_topic_range_is_compared_and_nothing_is_written_or_committed() {
    let kafka = Broker::shared();
    let (source, copy) = (kafka.topic("compared", 2), kafka.topic("copy", 2));
    kafka.write(
        &source,
        (0..3000).map(|second| Record::new("v").partition(second % 2).at(1_767_225_600_000 + i64::from(second) * 1000)),
    );

    let range = "--start 2026-01-01T00:10:00Z --end 2026-01-01T00:40:00Z";
    let finished =
        Router::new(&format!("diff @stamp_a @stamp_b --brokers {} --from {source} --to {copy} {range}", kafka.address))
            .run();

    assert_eq!(finished.status, Some(1));
    assert!(
        finished.stdout.starts_with("different headers: 1800\n") && finished.stdout.contains("new: [version=b]"),
        "{finished:?}"
    );
    assert!(kafka.total(&copy) == 0 && !kafka.groups().iter().any(|group| group.contains(&source)));
}

#[test]
fn comparing_nothing_is_not_a_pass() {
    Router::new("diff @filter @filter").run().fails(1, "no records to compare");
    Router::new("diff @filter missing.wasm").run().fails(2, "cannot read the module");
}

#[test]
fn failing_on_both_sides_is_shown_and_is_no_pass_if_nothing_else_was_compared() {
    let router = Router::new("diff @filter @filter");
    let finished = router.pipe("broken\nalso broken\n").fails(1, "every record failed on both sides");
    assert!(finished.stdout.starts_with("failed on both sides: 2\n"), "{finished:?}");
    assert!(router.pipe("broken\n{}\n").succeeds().stdout.starts_with("failed on both sides: 1\n"));
}

#[test]
fn two_configs_are_compared_with_their_whole_chains() {
    let config = |limit| {
        format!(
            "modules:\n- {{use: 'builtin:map', config: {{set: {{n: value.n * 2}}}}}}\n\
             - {{use: 'builtin:switch', config: {{cases: [{{when: value.n > {limit}}}], otherwise: discard}}}}"
        )
    };
    let router = Router::new("diff old.yaml new.yaml").file("old.yaml", config(2)).file("new.yaml", config(4));

    let finished = router.pipe("{\"n\":1}\n{\"n\":2}\n{\"n\":3}\n");

    assert!(finished.status == Some(1) && finished.stdout.ends_with("1 of 3 records differ\n"), "{finished:?}");
    Router::new("diff old.yaml @filter").run().fails(2, "one side is a config");
}

#[test]
fn avro_is_compared_through_a_registry() {
    let brokers = &Broker::shared().address;
    let router = Router::new(&format!("diff builtin:map builtin:map --brokers {brokers} --from {}", avro_topic()))
        .with("--set format=avro --set-old set.a=2 --set-new set.a=1+1");

    assert_ne!(router.run().status, Some(0));
    let finished = router.with(&format!("--schema-registry {}", Registry::shared().url)).run().succeeds();
    assert_eq!(finished.stdout, "0 of 1 records differ\n");
}

#[test]
fn two_new_schemas_differ_although_neither_is_registered() {
    let (brokers, registry, source) = (&Broker::shared().address, &Registry::shared().url, avro_topic());
    let router = Router::new(&format!("diff builtin:rekey builtin:rekey --brokers {brokers} --from {source}"))
        .with(&format!("--to {source}-out --schema-registry {registry} --set format=avro --set-old fields.id=a"));

    assert!(router.with("--set-new fields.other=a").run().stdout.starts_with("different key: 1\n"));
    router.with("--set-new fields.id=a").run().succeeds();
}

#[test]
fn discarding_what_was_a_dead_letter_is_a_difference() {
    let config = "modules: [{use: 'builtin:map', config: {key: value.id}}]\n";
    let router = Router::new("diff old.yaml new.yaml")
        .file("old.yaml", format!("{config}dead_letter: {{topic: dead}}\noutput: {{stdout: {{format: records}}}}"))
        .file("new.yaml", format!("{config}on_error: discard"));

    let finished = router.pipe("{\"id\":1}\nbroken\n");

    assert!(finished.status == Some(1) && finished.stdout.starts_with("another `on_error`: 1\n"), "{finished:?}");
}
