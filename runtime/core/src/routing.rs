//! Where copies may go, and in what form: the rules of each output.

use std::borrow::Cow;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::{
    Batch, Cause, Choice, Cluster, Draft, Failure, Fingerprint, HeaderFilter, Origin, OutputTopic, Partitioner,
    Patterns, Problem, Selection, Topic, View,
};

/// The rules of `output`, which hold those of `outputs`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Routing {
    /// `Some` for one of `outputs`.
    pub name: Option<String>,
    pub topic: Option<OutputTopic>,
    /// A copy without a topic fails.
    pub needs_topic: bool,
    pub partitioner: Partitioner,
    pub headers: HeaderFilter,
    pub allowed_topics: Option<Patterns>,
    pub allow_loops: bool,
    pub unknown_topic: UnknownTopic,
    /// What the router reads on the cluster that it writes to.
    pub sources: Option<Selection>,
    /// By `Cluster::Named`.
    pub named: Vec<Routing>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum UnknownTopic {
    #[default]
    Fail,
    Fallback,
    Create,
}

impl Routing {
    /// What metrics call the output that has no name.
    pub const DEFAULT_NAME: &str = "default";

    /// Its own first, in the order of `Cluster::output_index`.
    pub fn outputs(&self) -> impl Iterator<Item = (Cluster, &Self)> {
        let named = self.named.iter().zip(0..).map(|(named, index)| (Cluster::Named(index), named));
        [(Cluster::Output, self)].into_iter().chain(named)
    }

    /// The output that a destination is in.
    #[inline]
    pub fn output_of(&self, topic: &Topic) -> (Cluster, &Self) {
        if self.named.is_empty() {
            return (Cluster::Output, self);
        }
        let name = topic.output();
        self.outputs().find(|(_, output)| output.name.as_deref() == name).unwrap_or((Cluster::Output, self))
    }

    /// The rules for a copy with this topic, if a module has named one.
    #[inline]
    pub fn of(&self, named: Option<&Topic>) -> &Self {
        named.map_or(self, |topic| self.output_of(topic).1)
    }

    /// That of its section in the config.
    pub fn key(&self) -> String {
        self.name.as_ref().map_or("output.kafka".to_owned(), |name| format!("outputs.{name}"))
    }

    /// This output's own topic, for records from that one.
    #[inline]
    pub fn topic_for<'a>(&'a self, source: &'a Topic) -> Option<Cow<'a, Topic>> {
        let topic = self.topic.as_ref()?.for_source(source)?;
        Some(if self.name.is_some() { Cow::Owned(topic.qualified(self.name.as_deref())) } else { topic })
    }

    /// Whether a topic gets more partitions when a copy's own is missing.
    pub fn grows_topics(&self) -> bool {
        self.unknown_topic == UnknownTopic::Create && self.partitioner == Partitioner::Preserve
    }

    /// Refuses a destination that is not allowed, or that would feed the router its own output.
    pub fn check(&self, topic: &Topic) -> Result<(), Problem> {
        let (output, own_name) = (self.of(Some(topic)), topic.unqualified());
        if ["__consumer_offsets", "__transaction_state", "__share_group_state"].contains(&own_name.as_str()) {
            return Err(Problem::invalid(format!("the topic `{topic}` is Kafka's own")).help("write to another"));
        }
        if own_name.holds_state() {
            return Err(
                Problem::invalid(format!("the topic `{topic}` is for a router's state")).help("write to another")
            );
        }
        if output.allowed_topics.as_ref().is_some_and(|allowed| !allowed.matches(own_name.as_str())) {
            return Err(Problem::invalid(format!("the topic `{topic}` is not allowed as a destination"))
                .help(format!("add it to `{}.allowed_topics`", output.key())));
        }
        match &output.sources {
            Some(sources) => output.check_loop(sources, topic),
            None => Ok(()),
        }
    }

    /// `check`, for a copy.
    pub fn admit(&self, topic: &Topic) -> Result<(), Failure> {
        self.check(topic).map_err(|problem| Failure::new(Cause::TopicNotAllowed, &problem.one_line(), Some(topic)))
    }

    pub fn check_loop(&self, sources: &Selection, topic: &Topic) -> Result<(), Problem> {
        if self.allow_loops || !sources.includes(&topic.unqualified()) {
            return Ok(());
        }
        Err(Problem::invalid(format!("the router reads `{topic}`, so writing to it would make a loop"))
            .help(format!("write to another topic, narrow the input, or set `{}.allow_loops: true`", self.key())))
    }

    /// The topic of a copy, or else the one that it was read from.
    pub fn headed_for<'a>(&'a self, origin: &'a Origin, named: Option<&'a Topic>) -> Cow<'a, Topic> {
        named.map(Cow::Borrowed).or_else(|| self.topic_for(&origin.topic)).unwrap_or(Cow::Borrowed(&origin.topic))
    }

    /// What a stream is told of a copy: its topic, and its partition if that needs no partition count.
    pub fn label<'a>(&'a self, origin: &'a Origin, view: &View<'a>) -> (Cow<'a, Topic>, Option<i32>) {
        let topic = self.headed_for(origin, view.topic());
        match self.of(view.topic()).partitioner.choose(origin, view) {
            Choice::Exactly(partition) => (topic, Some(partition)),
            Choice::Spread(_) => (topic, None),
        }
    }

    /// The copy with only the headers that its output lets out.
    #[inline]
    pub fn filter_headers(&self, draft: &Draft, batch: &Batch) -> Draft {
        self.of(draft.topic()).headers.applied_to(draft, batch)
    }

    pub(crate) fn fingerprint(&self, draft: &Draft, batch: &Batch) -> Fingerprint {
        Fingerprint::of(&self.headed_for(batch.origin(), draft.topic()), &draft.view(batch))
    }

    /// The topic of a copy, or why it has none that it could be written to. A stream needs none. `own` is what
    /// `topic_for` gives.
    #[inline]
    pub fn topic_of<'a>(&self, view: &View<'a>, own: Option<&'a Topic>) -> Result<Option<&'a Topic>, Failure> {
        let topic = view.topic().or(own);
        if topic.is_none() && self.needs_topic {
            let error = match self.topic {
                Some(_) => "`output.kafka.topic` makes a name of more than 249 characters for this source; shorten it",
                None => "no module named a topic, and the output has none; give `--to` or `output.kafka.topic`",
            };
            return Err(Failure::new(Cause::NoDestination, error, None));
        }
        Ok(topic)
    }
}
