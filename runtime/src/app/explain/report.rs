//! What `router explain` has found for one record: as JSON, and laid out for a person.

use std::fmt;

use console::{Color, measure_text_width, style};
use router_core::{Batch, Failed, OnError, Outcome, Text, Topic, View};
use serde::{Serialize, Serializer};

use super::changes::Change;
use crate::app::aspects::shown;

#[derive(Serialize)]
pub struct Explanation {
    #[serde(skip)]
    title: String,
    topic: Topic,
    partition: i32,
    offset: i64,
    key: String,
    value: String,
    remarks: Vec<String>,
    steps: Vec<Step>,
    results: Vec<Ending>,
}

/// One call of one hook.
#[derive(Serialize)]
pub struct Step {
    pub hook: &'static str,
    pub module: String,
    #[serde(serialize_with = "by_name")]
    pub outcome: Outcome,
    /// What the module explained or logged.
    pub notes: Vec<String>,
    pub error: Option<String>,
    /// What has changed in each, if it made any.
    pub copies: Vec<Vec<Change>>,
}

fn by_name<S: Serializer>(outcome: &Outcome, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(outcome.name())
}

/// What would become of the record, or of one of its copies.
#[derive(Serialize)]
#[serde(tag = "result", rename_all = "snake_case")]
pub enum Ending {
    /// Without a topic it goes to stdout, and without a partition to one that is not known ahead.
    Written {
        topic: Option<Topic>,
        partition: Option<i32>,
        remark: Option<String>,
        key: String,
        value: String,
    },
    Discarded,
    Failed {
        cause: &'static str,
        error: String,
        on_error: &'static str,
        topic: Option<Topic>,
    },
}

impl Ending {
    pub fn of_copy(topic: Option<Topic>, partition: Option<i32>, remark: Option<String>, view: &View<'_>) -> Self {
        Self::Written { topic, partition, remark, key: shown(view.key()), value: shown(view.value()) }
    }

    pub fn of_failure(Failed { failure, policy, .. }: &Failed, stops: bool, dead_letters: Option<&Topic>) -> Self {
        let (on_error, topic) = match policy {
            OnError::DeadLetter if !stops => ("dead_letter", dead_letters.cloned()),
            OnError::Stop | OnError::DeadLetter => ("stop", None),
            OnError::Discard => ("discard", None),
            OnError::Keep => ("keep", None),
        };
        Self::Failed { cause: failure.cause.name(), error: failure.error.clone(), on_error, topic }
    }
}

impl Explanation {
    /// `batch` has one record.
    pub fn new(batch: &Batch, remarks: Vec<String>, steps: Vec<Step>, results: Vec<Ending>) -> Self {
        let (title, position, record) = (batch.describe(0), batch.position(0), batch.record(0));
        let (key, value) = (shown(record.key()), shown(record.value()));
        Self {
            title,
            topic: position.topic,
            partition: position.partition,
            offset: position.offset,
            key,
            value,
            remarks,
            steps,
            results,
        }
    }
}

impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}\n  key    {}\n  value  {}", style(&self.title).bold(), self.key, self.value)?;
        self.remarks.iter().try_for_each(|remark| writeln!(f, "  note   {}", Text(remark)))?;
        let name = |step: &Step| format!("{} {}", Text(&step.module), style(format!("({})", step.hook)).dim());
        let width = self.steps.iter().map(|step| measure_text_width(&name(step))).max().unwrap_or(0);
        writeln!(f)?;
        for step in &self.steps {
            writeln!(f, "  {}  {step}", console::pad_str(&name(step), width, console::Alignment::Left, None))?;
        }
        self.results.iter().try_for_each(|ending| writeln!(f, "  {} {ending}", style("=>").bold()))
    }
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let colour = match self.outcome {
            Outcome::Kept | Outcome::Changed => Color::Green,
            Outcome::Discarded => Color::Yellow,
            Outcome::DeadLettered | Outcome::Failed => Color::Red,
        };
        write!(f, "{}", style(self.outcome.name().replace('_', "-")).fg(colour))?;
        self.notes.iter().chain(&self.error).try_for_each(|line| write!(f, "\n      {}", Text(line)))?;
        for (number, changes) in (1..).zip(&self.copies) {
            let copy = if self.copies.len() > 1 { format!("copy {number}: ") } else { String::new() };
            if changes.is_empty() {
                write!(f, "\n      {copy}it stays as it was")?;
            }
            for Change { part, before, after } in changes {
                write!(f, "\n      {copy}{}: {before} {} {after}", Text(part), style("->").dim())?;
            }
        }
        Ok(())
    }
}

impl fmt::Display for Ending {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Written { topic: None, .. } => write!(f, "{} to stdout", style("written").green()),
            Self::Written { topic: Some(topic), partition, remark, .. } => {
                write!(f, "{} to `{topic}`", style("written").green())?;
                partition.iter().try_for_each(|partition| write!(f, " partition {partition}"))?;
                remark.iter().try_for_each(|remark| write!(f, ", {remark}"))
            }
            Self::Discarded => write!(f, "{}, so nothing is written", style("discarded").yellow()),
            Self::Failed { cause, error, on_error, topic } => {
                let fate = match (*on_error, topic) {
                    (_, Some(topic)) => format!("a dead letter in `{topic}`"),
                    ("stop", _) => "the router stops".to_owned(),
                    (other, _) => format!("`on_error` is `{other}`"),
                };
                write!(f, "{}, for {cause}: {}", style(fate).red(), Text(error))
            }
        }
    }
}
