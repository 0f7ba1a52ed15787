//! `router diff`.

use wasm_router_tests::{Broker, Record, Router};

#[test]
fn modules_that_agree_exit_with_0() {
    let stdin = "a\n\"discard\"\n{\"fail\":\"x\"}\n{\"emit\":[[{\"key\":\"k\"}],[{\"topic\":\"t\"}]]}\n";
    assert_eq!(Router::new("diff @obedient @obedient_typed").pipe(stdin).succeeds().stdout, "0 of 4 records differ\n");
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
