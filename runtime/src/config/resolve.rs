//! Checks the keys of a config against each other, and fills in the defaults that depend on others.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;
use std::time::Duration;

use super::file::{
    Cluster, Delivery, File, Format, KafkaInputSection, KafkaOutputSection, ModuleSection, UnknownTopic,
};
use super::job::{
    Connection, DeadLetter, End, Input, Job, KafkaInput, ModuleSource, ModuleSpec, Output, Property, Routing, Selection,
};
use super::node::Node;
use super::{Invocation, Start};
use crate::flow::OnError;
use crate::problem::Problem;

pub struct Resolver<'a> {
    pub invocation: &'a Invocation,
    pub root: &'a Node,
    pub module_folder: &'a Path,
}

impl Resolver<'_> {
    pub fn resolve(&self, file: File) -> Result<Job, Problem> {
        let Delivery::AtLeastOnce = file.delivery;
        let (input, output) = self.ends(&file)?;
        let section = file.output.kafka.unwrap_or_default();
        let sources = match (&input, &output) {
            (Input::Kafka(input), Output::Kafka { connection, .. })
                if input.connection.brokers == connection.brokers =>
            {
                Some(input.selection.clone())
            }
            _ => None,
        };
        let reads_kafka = matches!(input, Input::Kafka(_));
        let dead_letter = file.dead_letter.map(|section| DeadLetter {
            topic: section.topic,
            cluster: if reads_kafka { section.cluster } else { Cluster::Output },
            omit_value: section.omit_value,
        });
        let job = Job {
            modules: self.modules(file.modules)?,
            routing: Routing {
                topic: section.topic,
                partitioner: section.partitioner,
                headers: section.headers,
                allowed_topics: section.allowed_topics,
                allow_loops: section.allow_loops,
                unknown_topic: section.unknown_topic,
                sources,
            },
            on_error: file.on_error.unwrap_or(if dead_letter.is_some() { OnError::DeadLetter } else { OnError::Stop }),
            // Stdin is one stream, whose order only one worker can keep.
            workers: file.workers.filter(|_| reads_kafka).map_or(1, |workers| workers.get().into()),
            drain_timeout: file.drain_timeout.map_or(Duration::from_secs(30), |period| period.0),
            reload: file.reload,
            limits: file.limits,
            admin: file.admin.map(|admin| admin.listen),
            dead_letter,
            input,
            output,
        };
        self.check(&job)?;
        Ok(job)
    }

    fn problem(&self, key: &str, message: &str, help: &str) -> Problem {
        Problem::invalid(message).at(self.root.place_of(&key.split('.').collect::<Vec<_>>())).help(help)
    }

    fn ends(&self, file: &File) -> Result<(Input, Output), Problem> {
        let (input, output) = (file.input.kafka.as_ref(), file.output.kafka.as_ref());
        if input.is_some() && file.input.stdin.is_some() {
            return Err(self.problem("input.stdin", "`input` has both `kafka` and `stdin`", "keep one of them"));
        }
        if output.is_some() && file.output.stdout.is_some() {
            return Err(self.problem("output.stdout", "`output` has both `kafka` and `stdout`", "keep one of them"));
        }

        // `--partitioner` and `--brokers` alone do not ask for Kafka.
        let asks_for_kafka = output.is_some_and(|output| output.topic.is_some())
            || self.root.get(&["output", "kafka"]).is_some_and(|node| !node.place.starts_with("--"))
            || input.is_some_and(|input| input.group.is_some());
        let stdout = self.invocation.output_format.or(file.output.stdout.as_ref().map(|stream| stream.format));
        let stdout = stdout.or((!asks_for_kafka).then_some(Format::Lines));

        let job_input = match (input, self.invocation.input_format) {
            (Some(section), None) => Input::Kafka(self.kafka_input(section, output, stdout.is_some())?),
            (_, format) => {
                Input::Stdin(format.or(file.input.stdin.as_ref().map(|stream| stream.format)).unwrap_or_default())
            }
        };
        let job_output = match stdout {
            Some(format) => Output::Stdout(format),
            None => Output::Kafka {
                connection: self.output_connection(input, output)?,
                compression: output.map(|output| output.compression).unwrap_or_default(),
            },
        };
        Ok((job_input, job_output))
    }

    fn kafka_input(
        &self,
        section: &KafkaInputSection,
        output: Option<&KafkaOutputSection>,
        to_stdout: bool,
    ) -> Result<KafkaInput, Problem> {
        let selection = self.selection(section)?;
        let end = self.invocation.end;
        if matches!((section.start, end), (Start::At(start), Some(End::At(end))) if start >= end) {
            return Err(self.problem("input.kafka.start", "the start is not before `--end`", "give an earlier start"));
        }
        let is_look_or_replay = to_stdout || matches!(end, Some(End::At(_))) || matches!(section.start, Start::At(_));
        let group = match (&section.group, &selection, output.and_then(|output| output.topic.as_ref())) {
            (Some(group), ..) if group.is_empty() || group.len() > 255 || group.contains(char::is_control) => {
                let help = "use 1 to 255 characters, and no control characters";
                return Err(self.problem("input.kafka.group", "this is not a group's name", help));
            }
            (Some(group), ..) => Some(group.clone()),
            (None, Selection::Partitions(_), _) => None,
            _ if is_look_or_replay => None,
            (None, Selection::Topics(topics), Some(to)) if topics.len() == 1 => {
                Some(format!("wasm-router.{}.{to}", topics[0]))
            }
            _ => {
                let message = "this job needs a consumer group, which remembers how far it has read";
                return Err(self.problem("input.kafka", message, "name one with `--group` or `input.kafka.group`"));
            }
        };
        Ok(KafkaInput {
            connection: self.connection("input", section.brokers.as_deref(), &[("input", &section.properties)])?,
            commit_interval: section.commit_interval.map_or(Duration::from_secs(1), |period| period.0),
            start: section.start,
            out_of_range: section.out_of_range,
            selection,
            group,
            end,
        })
    }

    fn selection(&self, section: &KafkaInputSection) -> Result<Selection, Problem> {
        match (&section.topics, &section.topic_pattern, &section.partitions) {
            (Some(topics), None, None) if !topics.is_empty() => {
                let mut seen = HashSet::new();
                Ok(Selection::Topics(topics.iter().filter(|topic| seen.insert(*topic)).cloned().collect()))
            }
            (None, Some(pattern), None) => Ok(Selection::Pattern(pattern.clone())),
            (None, None, Some(partitions)) if !partitions.is_empty() => {
                let mut seen = HashSet::new();
                for (index, spec) in partitions.iter().enumerate() {
                    let key = format!("input.kafka.partitions.{index}");
                    if spec.partition < 0 || spec.offset.is_some_and(|offset| offset < 0) {
                        let help = "count from 0, and leave `offset` out to use `start`";
                        return Err(self.problem(&key, "a partition or an offset is negative", help));
                    }
                    if !seen.insert((&spec.topic, spec.partition)) {
                        let message = format!("`{}` partition {} is listed twice", spec.topic, spec.partition);
                        return Err(self.problem(&key, &message, "remove one"));
                    }
                }
                Ok(Selection::Partitions(partitions.clone()))
            }
            (Some(_), Some(_), _) | (Some(_), _, Some(_)) | (_, Some(_), Some(_)) => {
                let message = "`topics`, `topic_pattern` and `partitions` exclude each other";
                Err(self.problem("input.kafka", message, "keep one of them"))
            }
            _ => {
                let help = "give `--from TOPIC`, or `topics`, `topic_pattern` or `partitions` under `input.kafka`";
                Err(self.problem("input.kafka", "the Kafka input has no topic to read", help))
            }
        }
    }

    fn output_connection(
        &self,
        input: Option<&KafkaInputSection>,
        output: Option<&KafkaOutputSection>,
    ) -> Result<Connection, Problem> {
        let own_brokers = output.and_then(|output| output.brokers.as_deref());
        let inherited = input.filter(|_| own_brokers.is_none());
        let layers =
            [inherited.map(|input| ("input", &input.properties)), output.map(|output| ("output", &output.properties))];
        let layers: Vec<_> = layers.into_iter().flatten().collect();
        match inherited {
            Some(input) => self.connection("input", input.brokers.as_deref(), &layers),
            None => self.connection("output", own_brokers, &layers),
        }
    }

    fn connection(
        &self,
        side: &str,
        brokers: Option<&[String]>,
        layers: &[(&str, &BTreeMap<String, String>)],
    ) -> Result<Connection, Problem> {
        let key = format!("{side}.kafka.brokers");
        let brokers = brokers.unwrap_or_default().iter().flat_map(|list| list.split(',')).map(str::trim);
        let brokers: Vec<_> = brokers.filter(|broker| !broker.is_empty()).collect();
        let help = format!("give `--brokers HOST:PORT`, or `{key}`");
        if brokers.is_empty() {
            return Err(self.problem(&key, &format!("the Kafka {side} has no brokers"), &help));
        }
        // An address is logged, so one that could hold a password is refused unseen.
        if brokers.iter().any(|broker| broker.contains(|c: char| c == '@' || c.is_whitespace() || c.is_control())) {
            return Err(self.problem(&key, "a broker's address has a space or an `@`", &help));
        }

        let from_file = layers.iter().flat_map(|(side, properties)| {
            properties
                .iter()
                .map(|(name, value)| (name, value, self.root.place_of(&[side, "kafka", "properties", name])))
        });
        let from_flags = self.invocation.properties.iter().map(|(name, value)| (name, value, Some("-X".to_owned())));
        let properties = from_file.chain(from_flags);
        Ok(Connection {
            brokers: brokers.join(","),
            properties: properties
                .map(|(name, value, place)| Property { name: name.clone(), value: value.clone(), place })
                .collect(),
            embedded: false,
        })
    }

    fn modules(&self, sections: Vec<ModuleSection>) -> Result<Vec<ModuleSpec>, Problem> {
        let mut names = HashSet::new();
        for (index, name) in
            sections.iter().enumerate().filter_map(|(index, section)| Some((index, section.name.clone()?)))
        {
            let key = format!("modules.{index}.name");
            if name.is_empty() || name.len() > 100 || name.contains(char::is_control) {
                return Err(self.problem(&key, "this is not a module's name", "use 1 to 100 printable characters"));
            }
            if !names.insert(name.clone()) {
                return Err(self.problem(&key, &format!("two modules are named `{name}`"), "rename one"));
            }
        }
        let specs = sections.into_iter().map(|section| {
            let path = self.module_folder.join(&section.source);
            let name = section.name.unwrap_or_else(|| {
                let stem = path.file_stem().unwrap_or_default().to_string_lossy().replace(char::is_control, "_");
                let mut candidates = [stem.clone()].into_iter().chain((2..).map(|number| format!("{stem}-{number}")));
                candidates.find(|name| names.insert(name.clone())).unwrap_or_default()
            });
            ModuleSpec {
                name: name.into(),
                source: ModuleSource::File(path),
                config: section
                    .config
                    .map(|json| json.0)
                    .filter(|json| json != "null")
                    .unwrap_or_else(|| "{}".to_owned()),
                on_error: section.on_error,
                limits: section.limits,
            }
        });
        Ok(specs.collect())
    }

    fn check(&self, job: &Job) -> Result<(), Problem> {
        if job.on_error == OnError::Keep {
            let help = "set `on_error: keep` on the module in the config, or use `stop`, `dead_letter` or `discard`";
            return Err(self.problem("on_error", "`keep` is a policy for one module, not for the whole router", help));
        }
        let module = job.modules.iter().position(|module| module.on_error == Some(OnError::DeadLetter));
        let key = module.map(|index| format!("modules.{index}.on_error"));
        let key = key.or((job.on_error == OnError::DeadLetter).then(|| "on_error".to_owned()));
        if let (Some(key), None) = (key, &job.dead_letter) {
            let help = "give `--dead-letter TOPIC`, or `dead_letter.topic`";
            return Err(self.problem(&key, "`on_error` is `dead_letter`, but there is no dead-letter topic", help));
        }
        let is_on_output = job.dead_letter.as_ref().is_some_and(|dead_letter| dead_letter.cluster == Cluster::Output);
        if is_on_output && job.output == Output::Stdout(Format::Lines) {
            let message = "dead letters would go to stdout, where `lines` cannot tell them from good records";
            return Err(self.problem("dead_letter.topic", message, "add `--output-format records`"));
        }
        if job.routing.unknown_topic == UnknownTopic::Fallback && job.routing.topic.is_none() {
            let message = "`unknown_topic` is `fallback`, but there is no topic to fall back to";
            return Err(self.problem("output.kafka.unknown_topic", message, "set `output.kafka.topic`"));
        }
        if let (Input::Stdin(_), Some(End::At(_))) = (&job.input, self.invocation.end) {
            return Err(Problem::invalid("`--end` needs a Kafka input").help("add `--from TOPIC`"));
        }
        if let (Input::Stdin(_), Output::Stdout(_), Some(_)) = (&job.input, &job.output, &self.invocation.brokers)
            && self.invocation.config.is_none()
            && self.invocation.output_format.is_none()
        {
            return Err(
                Problem::invalid("`--brokers` is given, but no topic").help("add `--from TOPIC` or `--to TOPIC`")
            );
        }
        if !(64 << 10..=256 << 20).contains(&job.limits.stack.0) {
            return Err(self.problem("limits.stack", "`limits.stack` is out of range", "use 64KiB to 256MiB"));
        }
        job.check_destinations().map_err(|problem| {
            let in_output = job.routing.topic.as_ref().is_some_and(|topic| job.routing.check(topic).is_err());
            problem.at(self.root.place_of(if in_output {
                &["output", "kafka", "topic"]
            } else {
                &["dead_letter", "topic"]
            }))
        })
    }
}
