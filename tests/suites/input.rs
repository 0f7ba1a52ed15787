//! Which records are read: topics, patterns and partitions, and where reading starts and ends.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use wasm_router_tests::{Broker, Record, Router, Writer, until};

fn look(kafka: &Broker) -> Router {
    Router::new(&format!("run --brokers {}", kafka.address))
}

#[test]
fn a_compacted_source_with_holes_is_routed_to_its_end() {
    let kafka = Broker::shared();
    let settings = [("cleanup.policy", "compact"), ("segment.ms", "1"), ("min.cleanable.dirty.ratio", "0")];
    let (source, copy) = (kafka.topic_with("compacted", 1, &settings), kafka.topic("copy", 1));
    // Only closed segments are compacted, and a later timestamp closes one.
    for (index, (key, value)) in (0..).zip([("a", "0"), ("b", "1"), ("b", "2"), ("c", "3")]) {
        kafka.write(&source, [Record::new(value).key(key).at(1_700_000_000_000 + index * 1000)]);
    }
    until("compaction", || kafka.read_texts(&source) == ["0", "2", "3"]);

    Router::between(kafka, &source, &copy).run_to_end();

    assert_eq!((kafka.read(&copy), kafka.lag(&source, &source)), (kafka.read(&source), 0));
}

#[test]
fn a_transactional_source_that_ends_in_a_marker_reaches_no_lag() {
    let kafka = Broker::shared();
    let (source, copy) = (kafka.topic("transactional", 1), kafka.topic("copy", 1));
    let writer = Writer::new(&kafka.address, &[("transactional.id", &source)]);
    writer.write_transactions(
        &source,
        &[(Record::new("a"), true), (Record::new("aborted"), false), (Record::new("b"), true)],
    );
    until("the last marker", || kafka.ends(&source) == [6]);

    Router::between(kafka, &source, &copy).run_to_end();
    assert_eq!((kafka.read_texts(&copy), kafka.lag(&source, &source)), (vec!["a".to_owned(), "b".to_owned()], 0));

    let running = Router::between(kafka, &source, &copy).serve();
    Writer::new(&kafka.address, &[("transactional.id", &source)])
        .write_transactions(&source, &[(Record::new("aborted"), false)]);
    until("the commit to pass the marker", || kafka.committed(&source, &source) == [Some(8)]);
    running.stop().counts([0, 0, 0, 0]);
}

#[test]
fn a_replay_between_two_times_moves_no_group() {
    const TEN_O_CLOCK: i64 = 1_767_261_600_000;
    let kafka = Broker::shared();
    let (source, copy) = (kafka.topic("timed", 2), kafka.topic("copy", 2));
    let at = |minutes: i64, text: &str| Record::new(text).at(TEN_O_CLOCK + minutes * 60_000);
    kafka.write(
        &source,
        [at(-1, "09:59"), at(30, "10:30"), at(60, "11:00"), at(61, "11:01"), at(-5, "09:55").partition(1)],
    );

    let replay = look(kafka)
        .with(&format!("--from {source} --to {copy} --start 2026-01-01T10:00:00Z --end 2026-01-01T12:00:00+01:00"));
    replay.run().succeeds().logs("no offset is stored");

    assert_eq!(kafka.read_texts(&copy), ["10:30"]);
    assert_eq!(look(kafka).with(&format!("--from {source}")).run_to_end().lines().len(), 5);
    assert!(!kafka.groups().iter().any(|group| group.starts_with("wasm-router.unused") || group.contains(&source)));
}

#[test]
fn an_end_in_the_future_is_waited_for() {
    let kafka = Broker::shared();
    let source = kafka.topic("future", 1);
    let end = (SystemTime::now() + Duration::from_secs(3)).duration_since(UNIX_EPOCH).unwrap().as_millis() as i64;
    kafka.write(&source, [Record::new("before").at(end - 1)]);

    let time = jiff::Timestamp::from_millisecond(end).unwrap();
    let finished = look(kafka).with(&format!("--from {source} --end {time}")).run().succeeds();

    assert!(jiff::Timestamp::now() >= time);
    assert_eq!(finished.lines(), ["before"]);
}

#[test]
fn latest_is_fixed_by_the_first_run_and_a_stored_offset_wins_over_it() {
    let kafka = Broker::shared();
    let (source, copy) = (kafka.topic("late", 1), kafka.topic("copy", 1));
    let router = Router::between(kafka, &source, &copy).with("--start latest");
    kafka.write(&source, [Record::new("old")]);
    router.run_to_end().counts([0, 0, 0, 0]);

    kafka.write(&source, [Record::new("while it was down")]);
    router.run_to_end();

    assert_eq!(kafka.read_texts(&copy), ["while it was down"]);
}

#[test]
fn a_pattern_matches_whole_names_and_picks_up_new_topics() {
    let kafka = Broker::shared();
    let (prefix, copy) = (kafka.name("shop"), kafka.topic("copy", 1));
    let fill = |name: &str| {
        kafka.create(name, 1, &[]);
        kafka.write(name, [Record::new(name)]);
    };
    [format!("{prefix}.eu"), format!("{prefix}.eu2"), format!("old.{prefix}.eu")].iter().for_each(|name| fill(name));

    let config = format!("input: {{kafka: {{topic_pattern: '{prefix}\\.[a-z]+', group: {prefix}}}}}");
    let running = look(kafka).with(&format!("--to {copy}")).config(&config).serve();
    kafka.await_records(&copy, 1);
    fill(&format!("{prefix}.us"));
    kafka.await_records(&copy, 2);
    running.stop();

    assert_eq!(kafka.read_texts(&copy), [format!("{prefix}.eu"), format!("{prefix}.us")]);
}

#[test]
fn explicit_partitions_start_at_their_offsets_and_store_under_a_group() {
    let kafka = Broker::shared();
    let source = kafka.topic("explicit", 3);
    kafka.write(&source, (0..9).map(|number| Record::new(number.to_string()).partition(number / 3)));
    let partitions =
        format!("partitions: [{{topic: {source}, partition: 0, offset: 2}}, {{topic: {source}, partition: 2}}]");
    let router = look(kafka).config(&format!("input: {{kafka: {{{partitions}}}}}\noutput: {{stdout: {{}}}}"));
    let sorted = |router: Router| {
        let mut lines: Vec<_> = router.run_to_end().stdout.lines().map(str::to_owned).collect();
        lines.sort();
        lines.concat()
    };

    assert_eq!(sorted(router.clone()), "2678");
    assert_eq!(sorted(router.with("-X group.instance.id=a -X group.protocol=consumer")), "2678");
    assert_eq!(sorted(router.with(&format!("--group {source}"))), "2678");
    assert_eq!(kafka.committed(&source, &source), [Some(3), None, Some(3)]);
    assert_eq!(sorted(router.with(&format!("--group {source}"))), "");
}

#[test]
fn an_offset_out_of_range_stops_the_router_unless_it_may_skip() {
    let kafka = Broker::shared();
    for (stored, complaint) in [(1, "offsets 1 to 2 of"), (99, "ends at offset 5, before offset 99")] {
        let (source, copy) = (kafka.topic("trimmed", 1), kafka.topic("copy", 1));
        kafka.write(&source, (0..5).map(|number| Record::new(number.to_string())));
        kafka.commit(&source, &source, stored);
        kafka.delete_records_before(&source, 3);
        let router = Router::between(kafka, &source, &copy);

        router.run().fails(1, complaint);
        assert_eq!(kafka.committed(&source, &source), [Some(stored)]);

        router.config("input: {kafka: {out_of_range: skip}}").run_to_end().logs("WARN");
        assert_eq!(
            (kafka.read_texts(&copy).concat(), kafka.committed(&source, &source)),
            ("34".to_owned(), vec![Some(5)])
        );
    }
}

#[test]
fn a_damaged_batch_stops_the_router_before_it() {
    let kafka = Broker::start();
    let (source, copy) = (kafka.topic("damaged", 1), kafka.topic("copy", 1));
    let writer = Writer::new(&kafka.address, &[("compression.type", "none")]);
    for value in ["good", "intact", "later"] {
        writer.send(&source, &Record::new(value));
        writer.flush();
    }
    let segment = kafka.segment(&source, 0);
    let at = std::fs::read(&segment).unwrap().windows(6).position(|bytes| bytes == b"intact").unwrap();
    std::os::unix::fs::FileExt::write_all_at(
        &std::fs::File::options().write(true).open(segment).unwrap(),
        b"broken",
        at as u64,
    )
    .unwrap();

    Router::between(&kafka, &source, &copy).run().fails(1, "CRC");

    assert_eq!(
        (kafka.read_texts(&copy).concat(), kafka.committed(&source, &source)),
        ("good".to_owned(), vec![Some(1)])
    );
}

#[test]
fn a_look_with_a_live_jobs_config_leaves_its_group_alone() {
    let kafka = Broker::shared();
    let (source, copy) = (kafka.topic("live", 1), kafka.topic("copy", 1));
    kafka.write(&source, [Record::new("v")]);
    let job = look(kafka)
        .with(&format!("--from {source} --to {copy}"))
        .config(&format!("input: {{kafka: {{group: {source}}}}}"));

    assert_eq!(job.with("--output-format lines").run_to_end().stdout, "v\n");

    job.run_to_end().counts([1, 1, 0, 0]);
    job.with("--start 2020-01-01T00:00:00Z").run_to_end().logs("stored offsets, which win over the start time");
}

#[test]
fn a_source_that_is_deleted_and_made_again_loses_nothing() {
    let kafka = Broker::shared();
    let (source, copy) = (kafka.topic("remade", 1), kafka.topic("copy", 1));
    let numbers = |range: std::ops::Range<u32>| range.map(|number| number.to_string());
    kafka.write(&source, numbers(0..50).map(Record::new));
    let router = Router::between(kafka, &source, &copy);
    let running = router.serve();
    until("the lag to reach 0", || kafka.lag(&source, &source) == 0);

    // Frozen, it cannot notice the moment at which the topic is missing or short.
    running.signal("STOP");
    kafka.delete(&source);
    kafka.create(&source, 1, &[]);
    kafka.write(&source, numbers(100..180).map(Record::new));
    running.signal("CONT");

    running.wait().fails(1, "was deleted and made again");
    router.run_to_end();
    let copied = kafka.read_texts(&copy);
    assert!(numbers(100..180).all(|number| copied.contains(&number)), "{copied:?}");
}

#[test]
fn latest_does_not_apply_to_a_topic_that_comes_back() {
    let kafka = Broker::shared();
    let (source, copy) = (kafka.topic("returning", 1), kafka.topic("copy", 1));
    let other = format!("{source}.stays");
    kafka.create(&other, 1, &[]);
    kafka.write(&source, vec![Record::new("old"); 5]);
    let config = format!("input: {{kafka: {{topic_pattern: '{source}(.stays)?', group: {source}, start: latest}}}}");
    let running = look(kafka).with(&format!("--to {copy}")).config(&config).serve();
    until("the start to be committed", || kafka.committed(&source, &source) == [Some(5)]);

    kafka.delete(&source);
    running.await_log(&format!("gave up `{source}`"));
    kafka.create(&source, 1, &[]);
    kafka.write(&source, vec![Record::new("new"); 8]);

    assert_eq!(kafka.await_records(&copy, 8).len(), 8);
}
