//! What the simulator does not judge: fairness, and the way out of a broker's endless fault.

use std::time::{Duration, Instant};

use kafka_protocol::messages::InitProducerIdRequest;
use router_core::{PATIENCE, TopicPartition};
use router_records::{BatchBuilder, Codec, ProducerEpoch, Stamp};

use crate::leaders::Leaders;
use crate::messages::{FetchedLog, Leader, Request, Response, TopicKey, TopicLeaders};
use crate::{Answer, Backoff, Client, ClusterSettings, FetchSettings, Fetcher, Outbox, Ticket, Unanswered};

#[expect(clippy::disallowed_methods, reason = "there is no other way to make an `Instant`")]
fn some_instant() -> Instant {
    Instant::now()
}

fn cluster() -> ClusterSettings {
    let backoff = Backoff { first: Duration::from_millis(100), longest: Duration::from_secs(1) };
    ClusterSettings { bootstrap: vec!["a".into(), "b".into()], refresh_interval: Duration::from_secs(900), backoff }
}

fn partition(partition: i32) -> TopicPartition {
    TopicPartition { topic: "t".parse().unwrap(), partition }
}

fn log(offsets: std::ops::Range<i64>) -> FetchedLog {
    let (mut builder, mut records) = (BatchBuilder::default(), Vec::new());
    for offset in offsets {
        builder.push(None, None, None, []);
        let stamp = Stamp { producer: ProducerEpoch { id: 1, epoch: 0 }, sequence: 0, is_transactional: false };
        let batch = builder.finish(Codec::None, None).unwrap().stamped(stamp);
        records.extend(offset.to_be_bytes().iter().chain(&batch.to_vec()[8..]));
    }
    FetchedLog { records: records.into(), ..FetchedLog::default() }
}

fn fetched(logs: impl IntoIterator<Item = FetchedLog>) -> Answer {
    let of_partition = |(log, number)| (TopicKey::Name(partition(number).topic), number, Ok(log));
    Ok(Response::Fetch(Ok(logs.into_iter().zip(0..).map(of_partition).collect())))
}

/// It reads two partitions that broker `a` leads, and has `b` in its rack.
struct Reader {
    fetcher: Fetcher,
    outbox: Outbox,
    now: Instant,
}

impl Reader {
    fn new() -> Self {
        let settings = FetchSettings {
            rack: "near".to_owned(),
            min_bytes: 1,
            max_wait: Duration::ZERO,
            idle_wait: Duration::ZERO,
            max_bytes: None,
            partition_max_bytes: None,
            allowance: 1 << 20,
            replica_lease: Duration::from_secs(300),
            skips: false,
        };
        let now = some_instant();
        let mut fetcher = Fetcher::new(cluster(), settings, now);
        (0..2).for_each(|number| fetcher.start(&partition(number), Some(0), None, now));
        Self { fetcher, outbox: Outbox::default(), now }
    }

    /// Answers the next fetch, and returns its broker and its rack.
    fn answer(&mut self, answer: Answer) -> String {
        loop {
            self.now += Duration::from_millis(10);
            self.fetcher.proceed(&mut self.outbox, self.now);
            match self.outbox.requests.pop() {
                Some((ticket, link, Request::Fetch(request))) => {
                    self.fetcher.hear(ticket, answer, self.now);
                    return format!("{} {}", link.address, request.rack_id);
                }
                Some((ticket, ..)) => self.describe(ticket),
                None => {}
            }
        }
    }

    fn describe(&mut self, ticket: Ticket) {
        let partitions = (0..2).map(|number| (number, Leader { broker: 0, epoch: 0 })).collect();
        let topics = vec![(partition(0).topic, Ok(TopicLeaders { id: None, partitions }))];
        let brokers = [(0, "a".into()), (1, "b".into())].into();
        self.fetcher.hear(ticket, Ok(Response::Metadata { brokers, topics }), self.now);
    }
}

#[test]
fn a_partition_with_a_backlog_takes_turns_with_one_that_has_little() {
    let mut reader = Reader::new();
    reader.answer(fetched([log(0..3), log(0..1)]));

    let turns = std::iter::from_fn(|| reader.fetcher.take(1)).map(|(name, _)| name.partition);

    assert_eq!(turns.collect::<Vec<_>>(), [0, 1, 0, 0]);
}

#[test]
fn fetches_from_a_distant_broker_overlap_only_while_each_has_a_backlog() {
    let behind = || FetchedLog { last_stable_offset: 9, ..log(0..1) };
    let next_fetches = |milliseconds, logs: [FetchedLog; 2]| {
        let mut reader = Reader::new();
        reader.fetcher.round_trip = Duration::from_millis(milliseconds);
        reader.answer(fetched(logs));
        reader.fetcher.proceed(&mut reader.outbox, reader.now);
        let requests = std::mem::take(&mut reader.outbox.requests);
        let shapes = requests.iter().map(|(_, _, request)| match request {
            Request::Fetch(fetch) => (fetch.topics.iter().flat_map(|it| &it.partitions).count(), fetch.max_bytes >> 10),
            _ => panic!("it is no fetch"),
        });
        (shapes.collect::<Vec<_>>(), requests[0].0, reader)
    };

    assert_eq!(next_fetches(0, [behind(), behind()]).0, [(2, 512)]);
    assert_eq!(next_fetches(100, [behind(), log(0..1)]).0, [(2, 1024)]);
    for (last_stable_offset, is_asked_again) in [(9, true), (2, false)] {
        let (shapes, first, Reader { mut fetcher, mut outbox, now }) = next_fetches(100, [behind(), behind()]);
        assert_eq!(shapes, [(1, 512); 2]);
        fetcher.hear(first, fetched([FetchedLog { last_stable_offset, ..log(1..2) }]), now);
        fetcher.proceed(&mut outbox, now);
        assert_eq!(!outbox.requests.is_empty(), is_asked_again);
    }
}

#[test]
fn after_a_follower_has_failed_the_leader_is_not_told_the_rack() {
    let mut reader = Reader::new();
    let redirection = || FetchedLog { preferred_replica: Some(1), ..FetchedLog::default() };
    let refusal = Err(Unanswered { why: "refused".to_owned(), was_sent: false });

    let asked = [fetched([redirection(), redirection()]), refusal, fetched([])].map(|answer| reader.answer(answer));

    assert_eq!(asked, ["a near", "b near", "a "]);
}

#[test]
fn answers_that_never_hold_a_whole_batch_are_an_outage_and_not_a_busy_loop() {
    let mut reader = Reader::new();
    let cut = || FetchedLog { records: log(0..1).records.slice(..30), ..FetchedLog::default() };
    let started = reader.now;

    for _ in 0..20 {
        reader.answer(fetched([cut(), cut()]));
    }

    assert!(reader.now > started + PATIENCE);
    assert!(reader.fetcher.trouble(reader.now).unwrap().contains("no whole batch"));
}

#[test]
fn two_questions_that_fail_together_lead_to_the_next_broker_and_not_past_it() {
    let (mut leaders, mut outbox) = (Leaders::new(cluster(), some_instant()), Outbox::default());
    let mut ask = |it: &mut Leaders| it.ask_any(Request::InitProducerId(InitProducerIdRequest::default()), &mut outbox);

    let tickets = [ask(&mut leaders), ask(&mut leaders)];
    tickets.into_iter().for_each(|ticket| leaders.try_another_broker(ticket));
    ask(&mut leaders);

    assert_eq!(outbox.requests.iter().map(|(_, link, _)| &*link.address).collect::<Vec<_>>(), ["a", "a", "b"]);
}
