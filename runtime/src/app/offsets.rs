//! `router offsets`: shows where a job's group stands, and moves it.

use std::collections::{BTreeMap, BTreeSet};
use std::str::FromStr;

use router_config::{Invocation, Job, KafkaInput, Start};
use router_core::{PartitionSpec, Position, Problem, Selection, StateEraser, Text, Topic, TopicPartition};
use router_kafka::{Logs, Member, Standing, StoredOffsets, erase_state};
use serde::Serialize;
use serde_json::json;
use tracing::warn;

use super::Ending;
use crate::driver::LogReader;
use crate::telemetry::{Column, Health, Loading, Table, counted, print, print_json};

/// What `--to` names.
#[derive(Clone)]
pub enum Target {
    Every(Start),
    One(Position),
}

impl FromStr for Target {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let every = Start::try_from(text.trim().to_lowercase()).map(Self::Every);
        every
            .or_else(|_| text.parse().map(Self::One))
            .map_err(|_| "write `earliest`, `latest`, a time like `2026-01-31T09:30:00Z`, or TOPIC:PARTITION:OFFSET")
    }
}

/// The job's input, and its group.
pub fn grouped_input(job: &Job) -> Result<(&KafkaInput, &str), Problem> {
    job.kafka_input().and_then(|input| Some((input, input.group.as_deref()?))).ok_or_else(|| {
        Problem::invalid("this job has no consumer group, so it stores no offsets")
            .help("give the config of a job that reads Kafka, with `input.kafka.group` if it has no default one")
    })
}

#[derive(Serialize)]
struct Row<'a> {
    topic: &'a Topic,
    partition: i32,
    first: i64,
    committed: Option<i64>,
    end: i64,
    lag: Option<i64>,
    owner: Option<&'a str>,
    host: Option<&'a str>,
}

fn shown(number: Option<i64>) -> String {
    number.map(|number| number.to_string()).unwrap_or_default()
}

pub fn show_offsets(invocation: &Invocation, is_json: bool) -> Result<Ending, Problem> {
    let job = invocation.resolve()?;
    let (input, group) = grouped_input(&job)?;
    let stored = StoredOffsets::read(input)?;
    let members = stored.members()?;
    let owners: BTreeMap<_, _> = members.iter().flat_map(|it| it.partitions.iter().map(move |key| (key, it))).collect();
    let rows = stored.partitions.iter().map(|(key, &Standing { first, end, committed, .. })| {
        let next = committed.or((input.start == Start::Earliest).then_some(first));
        let (owner, host) = owners.get(key).map(|it| (it.id.as_str(), it.host.as_str())).unzip();
        let lag = next.map(|next| (end - next).max(0));
        Row { topic: &key.topic, partition: key.partition, first, committed, end, lag, owner, host }
    });
    let rows: Vec<_> = rows.collect();
    let lag: i64 = rows.iter().filter_map(|row| row.lag).sum();
    for Row { topic, partition, first, committed, .. } in &rows {
        if let Some(committed) = committed.filter(|committed| committed < first) {
            warn!(
                "offsets {committed} to {} of `{topic}` partition {partition} were deleted before they were routed",
                first - 1
            );
        }
    }
    if is_json {
        print_json(&json!({"group": group, "members": members.len(), "lag": lag, "partitions": rows}));
        return Ok(Ending::Success);
    }
    let [partition, first, committed, end, behind] =
        ["PARTITION", "FIRST", "COMMITTED", "END", "LAG"].map(Column::Number);
    let columns =
        [Column::Text("TOPIC"), partition, first, committed, end, behind, Column::Text("HOST"), Column::Text("OWNER")];
    let cells = rows.iter().map(|it| {
        let [first, committed, end, lag] = [Some(it.first), it.committed, Some(it.end), it.lag].map(shown);
        let [host, owner] = [it.host, it.owner].map(|text| text.unwrap_or_default().to_owned());
        [it.topic.to_string(), it.partition.to_string(), first, committed, end, lag, host, owner]
    });
    let members = counted(members.len() as u64, "member", "members");
    print(&format!("{}\nThe group `{}` has {members}, and a lag of {lag}.\n", Table::new(columns, cells), Text(group)));
    Ok(Ending::Success)
}

pub fn reset_offsets(
    invocation: &Invocation,
    targets: &[Target],
    executes: bool,
    is_json: bool,
) -> Result<Ending, Problem> {
    let job = invocation.resolve()?;
    let (input, group) = grouped_input(&job)?;
    let stored = StoredOffsets::read(input)?;
    let (plan, members) = (plan(&stored, targets)?, stored.members()?);
    let logs = state_logs(&stored, &plan)?;
    let state_topics: BTreeSet<_> = logs.iter().map(|log| log.topic.as_str()).collect();
    let from = |to: &Position| stored.partitions[&to.topic_partition()].committed;
    if !is_json {
        let [partition, old, new, change] = ["PARTITION", "FROM", "TO", "CHANGE"].map(Column::Number);
        let cells = plan.iter().map(|to| {
            let change = from(to).map(|from| format!("{:+}", to.offset - from)).unwrap_or_default();
            [to.topic.to_string(), to.partition.to_string(), shown(from(to)), to.offset.to_string(), change]
        });
        print(&format!("{}\n", Table::new([Column::Text("TOPIC"), partition, old, new, change], cells)));
        for topic in &state_topics {
            print(&format!("This also clears the modules' state for these partitions, in `{topic}`.\n"));
        }
    }
    if !input.joins_group() {
        warn!("this job joins no group, so nothing shows whether it is running; stop it, or it will undo the reset");
    }
    // The offsets come first, because only their commit proves that no member has come since.
    if !members.is_empty() || (executes && !stored.commit(&plan, &BTreeMap::new())?) {
        return Err(has_members(group, &members));
    }
    let cleared = if executes { clear_state(&job, input, &logs)? } else { 0 };

    if is_json {
        let moves = plan
            .iter()
            .map(|to| json!({"topic": to.topic, "partition": to.partition, "from": from(to), "to": to.offset}));
        let moves: Vec<_> = moves.collect();
        print_json(&json!({"group": group, "executed": executes, "partitions": moves, "state_topics": state_topics}));
    } else if executes {
        let state = format!(", and {} of its state cleared", counted(cleared as u64, "entry", "entries"));
        print(&format!("The group `{}` is moved{}.\n", Text(group), if logs.is_empty() { "" } else { &state }));
    } else {
        print("Nothing has changed. Add `--execute` to do this.\n");
    }
    Ok(Ending::Success)
}

fn has_members(group: &str, members: &[Member]) -> Problem {
    let hosts: BTreeSet<_> = members.iter().map(|member| member.host.as_str()).collect();
    let hosts = hosts.into_iter().map(|host| format!(", on {host}")).collect::<String>();
    Problem::failed(format!("the group `{group}` has members{hosts}, so nothing has changed")).help(
        "stop the job's routers, since a pause keeps them in it; one that crashed or has an `instance_id` stays for `session.timeout.ms`",
    )
}

fn plan(stored: &StoredOffsets, targets: &[Target]) -> Result<Vec<Position>, Problem> {
    let mut plan = BTreeMap::new();
    let every = |choose: fn(&Standing) -> i64| stored.partitions.iter().map(move |(key, it)| (key.clone(), choose(it)));
    for target in targets {
        match target {
            Target::Every(Start::Earliest) => plan.extend(every(|it| it.first)),
            Target::Every(Start::Latest) => plan.extend(every(|it| it.end)),
            Target::Every(Start::At(time)) => plan.extend(stored.at_time(*time)?),
            Target::One(position) => {
                let key = position.topic_partition();
                let Some(Standing { first, end, .. }) = stored.partitions.get(&key) else {
                    return Err(
                        Problem::invalid(format!("the job does not read {key}")).help("see `router offsets show`")
                    );
                };
                if !(first..=end).contains(&&position.offset) {
                    return Err(
                        Problem::invalid(format!("{position} is out of range")).help(format!("give {first} to {end}"))
                    );
                }
                plan.insert(key, position.offset);
            }
        }
    }
    Ok(plan.iter().map(|(key, offset)| key.at(*offset)).collect())
}

/// The partitions that hold the state of those that move.
fn state_logs(stored: &StoredOffsets, plan: &[Position]) -> Result<Vec<TopicPartition>, Problem> {
    let mut logs = Vec::new();
    for moves in plan.chunk_by(|a, b| a.topic == b.topic) {
        if let Some((topic, count)) = stored.state_topic(&moves[0].topic)? {
            let partitions = moves.iter().map(|it| it.partition).filter(|partition| (*partition as u32) < count);
            logs.extend(partitions.map(|partition| TopicPartition { topic: topic.clone(), partition }));
        }
    }
    Ok(logs)
}

/// Returns how many entries there were.
fn clear_state(job: &Job, input: &KafkaInput, logs: &[TopicPartition]) -> Result<usize, Problem> {
    let clear = || {
        let specs =
            logs.iter().map(|it| PartitionSpec { topic: it.topic.clone(), partition: it.partition, offset: None });
        let found = Logs::find(&input.connection, Selection::Partitions(specs.collect()))?;
        let mut reader = LogReader::new(found, job.limits.batch_size, false)?;
        let (mut erasers, health) = (BTreeMap::<_, StateEraser>::new(), Health::new(0));
        let mut loading = Loading::begin(&health, "reading the state".to_owned());
        while reader.behind().next().is_some() {
            reader.poll(|log, batch| erasers.entry(log.clone()).or_default().read(batch))?;
            reader.report(&mut loading);
        }
        reader.close();
        let entries = erasers.values().map(StateEraser::entries).sum();
        let batches: Vec<_> = erasers.into_iter().flat_map(|(log, eraser)| eraser.into_batches(log)).collect();
        erase_state(input, &batches).map(|()| entries)
    };
    if logs.is_empty() {
        return Ok(0);
    }
    clear().map_err(|problem: Problem| {
        Problem::failed(format!("the offsets are moved, but the state is not cleared: {}", problem.one_line()))
            .help("run this command again before you start the job")
    })
}
