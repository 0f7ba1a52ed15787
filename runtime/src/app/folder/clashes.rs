//! What keeps jobs from running side by side. Two addresses are one cluster here only if they share a broker's.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use router_config::{Job, KafkaInput};
use router_core::{OutputTopic, Problem, Topic};

pub struct Neighbour {
    pub name: String,
    pub job: Job,
    /// The topics that its modules say they write to.
    pub declared: BTreeSet<Topic>,
}

pub fn require_kafka(job: &Job) -> Result<(), Problem> {
    match job.connections() {
        [Some(_), Some(_)] => Ok(()),
        _ => Err(Problem::invalid("a job of a folder needs Kafka at both ends, since all share stdin and stdout")
            .help("give it `input.kafka` and `output.kafka`, or move the file away if it is no job")),
    }
}

pub fn same_name(name: &str) -> Problem {
    Problem::invalid(format!("two files make a job named `{name}`")).help("rename one")
}

pub fn shared_group((first, one): (&str, &KafkaInput), (second, other): (&str, &KafkaInput)) -> Option<Problem> {
    let group =
        one.group.as_ref().filter(|_| one.group == other.group && one.connection.shares_broker(&other.connection))?;
    let message =
        format!("`{first}` and `{second}` share the group `{group}`, so each could miss records that the other takes");
    Some(Problem::invalid(message).help("give each its own `input.kafka.group`"))
}

pub fn clashes(jobs: &[Neighbour]) -> Vec<Problem> {
    let mut problems = Vec::new();
    for (index, one) in jobs.iter().enumerate() {
        for other in &jobs[index + 1..] {
            problems.extend((one.name == other.name).then(|| same_name(&one.name)));
            let inputs = one.job.kafka_input().zip(other.job.kafka_input());
            problems.extend(inputs.and_then(|(a, b)| shared_group((&one.name, a), (&other.name, b))));
        }
    }
    problems.extend(loops(jobs));
    problems
}

/// A topic that `from` writes and `to` reads.
fn link(from: &Neighbour, to: &Neighbour) -> Option<Topic> {
    let (job, input) = (&from.job, to.job.kafka_input()?);
    let own = own_topics(job, input);
    let cluster_of = |topic: &Topic| {
        let (cluster, _) = job.routing.output_of(topic);
        job.kafka_outputs().find(|(it, ..)| *it == cluster).map(|(.., output)| &output.connection)
    };
    let copies = own.iter().chain(&from.declared).map(|topic| (topic, cluster_of(topic)));
    let letters = job.dead_letter.iter().map(|it| (&it.topic, job.dead_letter_connection()));
    let mut written =
        copies.chain(letters).filter(|(_, cluster)| cluster.is_some_and(|it| it.shares_broker(&input.connection)));
    written.find(|(topic, _)| input.selection.includes(&topic.unqualified())).map(|(topic, _)| topic.clone())
}

/// Those that its `output.kafka.topic` makes, as far as the two configs name them.
fn own_topics(job: &Job, reader: &KafkaInput) -> Vec<Topic> {
    let Some(input) = job.kafka_input() else { return Vec::new() };
    if let Some(fixed) = job.routing.topic.as_ref().and_then(OutputTopic::fixed) {
        return vec![fixed.clone()];
    }
    let named = input.selection.topics().into_iter().chain(reader.selection.topics());
    let sources = named.filter(|topic| input.selection.includes(topic));
    sources.filter_map(|source| Some(job.routing.topic_for(&source)?.into_owned())).collect()
}

/// A job is named in one at most. One that has `allow_loops` takes part in none.
fn loops(jobs: &[Neighbour]) -> Vec<Problem> {
    let jobs: Vec<_> = jobs.iter().filter(|it| !it.job.routing.allow_loops).collect();
    let links_of = |from: usize| {
        let others = (0..jobs.len()).filter(|to| *to != from);
        others.filter_map(|to| Some((to, link(jobs[from], jobs[to])?))).collect::<Vec<_>>()
    };
    let links: Vec<_> = (0..jobs.len()).map(links_of).collect();
    let (mut problems, mut named) = (Vec::new(), BTreeSet::new());
    for start in 0..jobs.len() {
        let Some(way) = way_back(&links, start).filter(|_| !named.contains(&start)) else { continue };
        named.extend(way.iter().map(|(job, _)| *job));
        let steps: Vec<_> = way.iter().map(|(job, topic)| format!("`{}` writes `{topic}`", jobs[*job].name)).collect();
        let message =
            format!("records can go round for ever: {}, which `{}` reads", steps.join(", then "), jobs[start].name);
        problems.push(
            Problem::invalid(message)
                .help("if the modules end it, set `output.kafka.allow_loops: true` in one of them"),
        );
    }
    problems
}

/// The shortest way from a job to itself: each job on it, with the topic that leads on.
fn way_back(links: &[Vec<(usize, Topic)>], start: usize) -> Option<Vec<(usize, &Topic)>> {
    let (mut came_from, mut waiting) = (BTreeMap::new(), VecDeque::from([start]));
    while let Some(from) = waiting.pop_front() {
        for &(to, ref topic) in &links[from] {
            came_from.entry(to).or_insert_with(|| {
                waiting.push_back(to);
                (from, topic)
            });
        }
    }
    let mut way = vec![*came_from.get(&start)?];
    while way[0].0 != start {
        way.insert(0, came_from[&way[0].0]);
    }
    Some(way)
}
