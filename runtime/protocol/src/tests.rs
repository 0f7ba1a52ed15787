//! What the simulator does not judge: fairness, and the way out of a broker's endless fault.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use kafka_protocol::messages::InitProducerIdRequest;
use router_core::{PATIENCE, Prefetch, TopicPartition};
use router_records::{BatchBuilder, Codec, ProducerEpoch, Stamp};

use crate::leaders::{Leaders, SILENCE};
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

/// One record, with very many behind it.
fn far_behind(offset: i64) -> FetchedLog {
    FetchedLog { last_stable_offset: 1 << 40, ..log(offset..offset + 1) }
}

/// For the first partitions, in their order.
fn fetched(logs: impl IntoIterator<Item = FetchedLog>) -> Answer {
    fetched_for((0..).zip(logs))
}

fn fetched_for(logs: impl IntoIterator<Item = (i32, FetchedLog)>) -> Answer {
    let of_partition = |(number, log)| (TopicKey::Name(partition(number).topic), number, Ok(log));
    Ok(Response::Fetch(Ok(logs.into_iter().map(of_partition).collect())))
}

/// It has broker `b` in its rack.
struct Reader {
    /// That of each partition, where `a` is 0 and `b` is 1.
    leaders: Vec<i32>,
    fetcher: Fetcher,
    outbox: Outbox,
    now: Instant,
}

impl Reader {
    /// It reads two partitions that `a` leads.
    fn new() -> Self {
        Self::of(&[0, 0], 1)
    }

    fn of(leaders: &[i32], min_bytes: usize) -> Self {
        let settings = FetchSettings {
            rack: "near".to_owned(),
            min_bytes,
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
        (0..leaders.len() as i32).for_each(|number| fetcher.start(&partition(number), Some(0), None, now));
        Self { leaders: leaders.to_vec(), fetcher, outbox: Outbox::default(), now }
    }

    /// The fetches that leave now, each with the partitions that it names.
    fn fetches(&mut self) -> Vec<(Ticket, Vec<i32>)> {
        self.fetcher.proceed(&mut self.outbox, self.now);
        if let [(ticket, _, Request::Metadata(_))] = self.outbox.requests[..] {
            self.outbox.requests.clear();
            self.describe(ticket);
            return self.fetches();
        }
        let named = |(ticket, _, request)| match request {
            Request::Fetch(fetch) => (ticket, fetch.topics[0].partitions.iter().map(|it| it.partition).collect()),
            _ => panic!("it is no fetch"),
        };
        self.outbox.requests.drain(..).map(named).collect()
    }

    fn hear(&mut self, ticket: Ticket, logs: impl IntoIterator<Item = (i32, FetchedLog)>) {
        self.fetcher.hear(ticket, fetched_for(logs), self.now);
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
        let partitions = || (0..).zip(self.leaders.iter().map(|&broker| Leader { broker, epoch: 0 })).collect();
        let of_topic = |name: &str| (name.parse().unwrap(), Ok(TopicLeaders { id: None, partitions: partitions() }));
        let topics = vec![of_topic("t"), of_topic("u")];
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
fn for_scattered_copies_a_partition_gives_all_that_it_had_when_its_turn_began_and_no_more() {
    let mut reader = Reader::new();
    reader.fetcher.prefetch = Prefetch { bytes: 2 << 20, is_scattered: true };
    reader.answer(fetched([log(0..3), log(0..1)]));

    let first = reader.fetcher.take(1);
    reader.answer(fetched([log(3..5)]));
    let turns = first.into_iter().chain(std::iter::from_fn(|| reader.fetcher.take(1))).map(|(name, _)| name.partition);

    assert_eq!(turns.collect::<Vec<_>>(), [0, 0, 0, 1, 0, 0]);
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
        let (shapes, first, Reader { mut fetcher, mut outbox, now, .. }) = next_fetches(100, [behind(), behind()]);
        assert_eq!(shapes, [(1, 512); 2]);
        fetcher.hear(first, fetched([FetchedLog { last_stable_offset, ..log(1..2) }]), now);
        fetcher.proceed(&mut outbox, now);
        assert_eq!(!outbox.requests.is_empty(), is_asked_again);
    }
}

#[test]
fn fetches_do_not_overlap_if_a_broker_may_hold_back_one_that_has_records() {
    let mut reader = Reader::of(&[0, 0], 2);
    reader.fetcher.round_trip = Duration::from_millis(100);
    reader.answer(fetched([0, 1].map(|_| FetchedLog { last_stable_offset: 9, ..log(0..1) })));

    assert_eq!(reader.fetches().len(), 1);
}

#[test]
fn a_distant_broker_whose_fetch_goes_alone_does_not_crowd_out_one_whose_fetches_overlap() {
    let mut reader = Reader::of(&[0, 0, 1], 1);
    reader.fetcher.round_trip = Duration::from_millis(100);
    let (mut next, mut unanswered) = ([0; 3], VecDeque::from(reader.fetches()));

    for _ in 0..60 {
        let (ticket, named) = unanswered.pop_front().unwrap();
        let logs = named.into_iter().map(|number| {
            let from = next[number as usize];
            next[number as usize] += 1000;
            (number, FetchedLog { last_stable_offset: from + 1009, ..log(from..from + 1000) })
        });
        reader.hear(ticket, logs);
        while unanswered.is_empty() {
            reader.fetcher.take(16 << 10).unwrap();
            unanswered.extend(reader.fetches());
        }
    }

    assert!(next.iter().all(|&next| next >= 15_000), "{next:?}");
}

#[test]
fn a_fetch_names_only_the_partitions_that_its_answer_has_room_for_and_they_take_turns() {
    let mut reader = Reader::of(&[0; 4], 1);
    reader.answer(fetched([log(0..0), far_behind(0), far_behind(0), far_behind(0)]));

    let named = [1, 1, 1, 2].map(|offset| {
        let [(ticket, named)] = &reader.fetches()[..] else { panic!("there is not one fetch") };
        reader.hear(*ticket, [(named[1], far_behind(offset))]);
        named.clone()
    });

    assert_eq!(named, [[0, 1], [0, 2], [0, 3], [0, 1]]);
}

#[test]
fn a_backlog_that_is_not_there_keeps_the_other_partitions_out_only_once() {
    let mut reader = Reader::new();
    reader.answer(fetched([far_behind(0), log(0..1)]));

    let named = [(); 3].map(|()| {
        let [(ticket, named)] = &reader.fetches()[..] else { panic!("there is not one fetch") };
        reader.hear(*ticket, [(0, FetchedLog { records: log(0..0).records, ..far_behind(0) })]);
        named.clone()
    });

    assert_eq!(named, [&[0][..], &[0, 1], &[0, 1]]);
}

#[test]
fn partitions_with_a_backlog_are_all_found_well_by_the_first_answer_after_an_outage() {
    let mut reader = Reader::new();
    reader.answer(fetched([far_behind(0), far_behind(0)]));
    let [(unanswered, _)] = reader.fetches()[..] else { panic!("there is not one fetch") };
    let leaders = std::mem::take(&mut reader.leaders);

    reader.now += 2 * SILENCE;
    assert_eq!(reader.fetches(), []);
    reader.hear(unanswered, [(0, far_behind(1))]);
    reader.leaders = leaders;
    reader.answer(fetched([log(0..0), far_behind(1)]));

    assert_eq!(reader.fetcher.trouble(reader.now + 2 * PATIENCE), None);
}

#[test]
fn a_silent_broker_is_doubted_for_the_topics_that_its_fetch_has_left_out_too() {
    let mut reader = Reader::new();
    assert_eq!(reader.fetches().len(), 1);
    let other = TopicPartition { topic: "u".parse().unwrap(), partition: 0 };
    reader.fetcher.start(&other, Some(0), None, reader.now);
    reader.fetcher.proceed(&mut reader.outbox, reader.now);
    let (ticket, ..) = reader.outbox.requests.pop().unwrap();
    reader.describe(ticket);

    reader.fetcher.proceed(&mut reader.outbox, reader.now + 2 * SILENCE);

    let [(_, _, Request::Metadata(request))] = &reader.outbox.requests[..] else { panic!("it asks no leaders") };
    assert_eq!(request.topics.as_ref().unwrap().len(), 2);
}

#[test]
fn a_silent_broker_is_doubted_after_the_partitions_of_its_fetch_are_paused() {
    let mut reader = Reader::new();
    reader.answer(fetched([far_behind(0), far_behind(0)]));
    let [(_, ref named)] = reader.fetches()[..] else { panic!("there is not one fetch") };
    assert_eq!(named, &[0]);
    reader.fetcher.pause(&partition(0));

    reader.fetcher.proceed(&mut reader.outbox, reader.now + 2 * SILENCE);

    assert!(matches!(reader.outbox.requests[..], [(_, _, Request::Metadata(_))]));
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
