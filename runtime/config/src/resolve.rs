//! Checks the keys of a config against each other, and fills in the defaults that depend on others.
//!
//! It reports to `Findings` and carries on, so the job that it returns is sound only if they are empty.

use std::path::Path;
use std::time::Duration;

use router_core::{Cluster, DeadLetter, Delivery, OnError, Problem, Topic};

use super::Invocation;
use super::file::{File, Format, Side};
use super::findings::Findings;
use super::job::{End, Input, Job, KafkaInput, Output};
use super::modules::ModuleSource;
use super::node::Node;

pub struct Resolver<'a> {
    pub invocation: &'a Invocation,
    pub root: &'a Node,
    pub module_folder: &'a Path,
    pub findings: &'a Findings,
}

fn parts(key: &str) -> Vec<&str> {
    key.split('.').collect()
}

impl Resolver<'_> {
    pub fn resolve(&self, file: File) -> Job {
        let (input, output) = self.ends(&file);
        let (tables, table_connection) = self.tables(&file, &output);
        let (routing, output_registries) = (self.routing(&file, &input, &output), self.output_registries(&file));
        let reads_kafka = matches!(input, Input::Kafka(_));
        let group = if let Input::Kafka(input) = &input { input.group.clone() } else { None };
        let dead_letter = file.dead_letter.map(|section| DeadLetter {
            topic: section.topic,
            cluster: if reads_kafka && section.cluster == Side::Input { Cluster::Input } else { Cluster::Output },
            omit_value: section.omit_value,
            group: group.filter(|_| self.invocation.rehearsal.is_none()),
        });
        // A look at a transactional job writes nothing and commits nothing.
        let is_look = self.invocation.output_format.is_some()
            && self.place_of("delivery").is_some_and(|place| !place.starts_with("--"));
        if file.instance_id.is_some_and(|id| id.len() > 200 || id.parse::<Topic>().is_err()) {
            self.report(
                "instance_id",
                "this is not an instance's name",
                "use 1 to 200 letters, digits, `.`, `_` or `-`",
            );
        }
        let mut job = Job {
            delivery: if is_look { Delivery::AtLeastOnce } else { file.delivery },
            data_path: file.data_path,
            modules: self.modules(file.modules),
            routing,
            output_registries,
            on_error: file.on_error.unwrap_or(if dead_letter.is_some() { OnError::DeadLetter } else { OnError::Stop }),
            // Stdin is one stream, whose order only one worker can keep.
            workers: file.workers.filter(|_| reads_kafka).map_or(1, |workers| workers.get().into()),
            drain_timeout: file.drain_timeout.map_or(Duration::from_secs(30), |period| period.0),
            reload: file.reload,
            limits: file.limits,
            schema_registry: file.schema_registry.map(|section| self.schema_registry("schema_registry", section)),
            admin: self.admin(file.admin),
            otlp: file.telemetry.otlp.map(|section| self.otlp(section)),
            config_digest: None,
            replayed: None,
            included_files: Vec::new(),
            tables,
            table_connection,
            dead_letter,
            input,
            output,
        };
        self.check(&job);
        if self.invocation.formats.is_given() && matches!(job.output, Output::Kafka(_)) {
            // A topic gets the records as they are.
            job.modules.pop();
        }
        // A built-in module that does not exist has been reported.
        job.modules.retain(|module| module.source != ModuleSource::Embedded(&[]));
        job
    }

    pub fn node(&self, key: &str) -> Option<&Node> {
        self.root.get(&parts(key))
    }

    pub fn place_of(&self, key: &str) -> Option<String> {
        self.root.place_of(&parts(key))
    }

    pub fn is_spoilt(&self, key: &str) -> bool {
        self.findings.touches(&parts(key))
    }

    pub fn report(&self, key: &str, message: &str, help: &str) {
        if !self.is_spoilt(key) {
            self.findings.report(Problem::invalid(message).at(self.place_of(key)).help(help));
        }
    }

    /// The key of each item that was read from this list.
    pub fn item_keys(&self, list: &str) -> Vec<String> {
        let indexes = self.node(list).into_iter().flat_map(Node::items);
        indexes.map(|(index, _)| format!("{list}.{index}")).collect()
    }

    fn check(&self, job: &Job) {
        if job.on_error == OnError::Keep {
            let help = "set `on_error: keep` on the module in the config, or use `stop`, `dead_letter` or `discard`";
            self.report("on_error", "`keep` is a policy for one module, not for the whole router", help);
        }
        let modules = self.item_keys("modules").into_iter().zip(&job.modules);
        let policies = modules.map(|(key, module)| (format!("{key}.on_error"), module.on_error));
        for (key, policy) in policies.chain([("on_error".to_owned(), Some(job.on_error))]) {
            if policy == Some(OnError::DeadLetter) && job.dead_letter.is_none() && !self.is_spoilt("dead_letter") {
                let help = "give `--dead-letter TOPIC`, or `dead_letter.topic`";
                self.report(&key, "`on_error` is `dead_letter`, but there is no dead-letter topic", help);
            }
        }
        let is_on_output = job.dead_letter.as_ref().is_some_and(|dead_letter| dead_letter.cluster == Cluster::Output);
        if is_on_output
            && job.output == Output::Stdout(Format::Lines)
            && !self.is_spoilt("output")
            && !self.is_spoilt("input")
        {
            let message = "dead letters would go to stdout, where `lines` cannot tell them from good records";
            self.report("dead_letter.topic", message, "add `--output-format records`");
        }
        if !(64 << 10..=256 << 20).contains(&job.limits.stack.0) {
            self.report("limits.stack", "`limits.stack` is out of range", "use 64KiB to 256MiB");
        }
        if !(0.0..=1.0).contains(&job.reload.max_error_rate) {
            self.report("reload.max_error_rate", "`max_error_rate` is out of range", "use 0 to 1, as in 0.5 for half");
        }
        self.check_outputs(job);
        self.check_delivery(job);
        self.check_formats(job);
        self.check_flags(job);
        for (key, problem) in job.refused_destinations() {
            if !self.is_spoilt("output.kafka.allow_loops") && !self.is_spoilt("output.kafka.allowed_topics") {
                self.findings.report(problem.at(self.place_of(&key)));
            }
        }
    }

    fn check_delivery(&self, job: &Job) {
        if job.delivery != Delivery::ExactlyOnce || self.is_spoilt("input") || self.is_spoilt("output") {
            return;
        }
        let (message, help) = match (job.kafka_input(), job.connections()[1]) {
            (Some(input), Some(output)) if input.connection.brokers != output.brokers => (
                "`exactly_once` cannot cross clusters: the offsets commit in the copies' transaction, which one cluster holds",
                "use `at_least_once`, or remove `output.kafka.brokers` if it is the same cluster",
            ),
            (Some(KafkaInput { group: None, .. }), Some(_)) => (
                "`exactly_once` needs a consumer group, whose offsets the transactions commit",
                "name one with `--group` or `input.kafka.group`",
            ),
            (Some(_), Some(_)) => return,
            _ => (
                "`exactly_once` needs Kafka at both ends, because a pipe takes no part in a transaction",
                "give `--from TOPIC` and `--to TOPIC`, or use `at_least_once`",
            ),
        };
        self.report("delivery", message, help);
    }

    /// Else every record would fail, and could become a dead letter.
    fn check_formats(&self, job: &Job) {
        let is_checked_elsewhere = self.invocation.formats.needs_registry() || self.is_spoilt("schema_registry");
        if job.has_registry() || self.invocation.rehearsal.is_some() || is_checked_elsewhere {
            return;
        }
        for module in self.item_keys("modules") {
            let text = |key: &str| self.node(&format!("{module}.{key}")).and_then(Node::text).unwrap_or_default();
            let needs_registry = match text("config.format") {
                "protobuf" => self.node(&format!("{module}.config.proto")).is_none(),
                format => matches!(format, "avro" | "registry"),
            };
            if needs_registry && text("use").starts_with("builtin:") {
                let help =
                    "add `schema_registry: {url: …}` or `--schema-registry URL`; Protobuf with no frame takes `proto`";
                self.report(&format!("{module}.config.format"), "this format needs a schema registry", help);
            }
        }
    }

    fn check_flags(&self, job: &Job) {
        let Invocation { end, brokers, config, output_format, formats, conditions, .. } = self.invocation;
        if formats.is_given() && conditions.is_empty() && matches!(job.output, Output::Kafka(_)) {
            let problem = Problem::invalid("`--format` is for `--where` and for printing, and this run has neither");
            self.findings
                .report(problem.help("to convert records, use `builtin:map` with `format` and `output_format`"));
        } else if formats.needs_registry() && job.schema_registry.is_none() && !self.is_spoilt("schema_registry") {
            let help = "add `--schema-registry URL`, or `--proto FILE` for Protobuf with no frame";
            self.findings.report(Problem::invalid("this format needs a schema registry").help(help));
        }
        let Input::Stdin(_) = job.input else { return };
        if let Some(End::At(_)) = end {
            self.findings.report(Problem::invalid("`--end` needs a Kafka input").help("add `--from TOPIC`"));
        }
        if matches!(job.output, Output::Stdout(_)) && brokers.is_some() && config.is_none() && output_format.is_none() {
            let problem = Problem::invalid("`--brokers` is given, but no topic");
            self.findings.report(problem.help("add `--from TOPIC` or `--to TOPIC`"));
        }
    }
}
