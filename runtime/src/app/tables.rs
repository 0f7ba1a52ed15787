//! Fills a job's tables from their topics and files, and keeps them current.

use std::collections::BTreeSet;
use std::fs::File;
use std::path::Path;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use router_config::{Job, Limits, TableSource, TableSpec};
use router_core::{Batch, Metrics, Problem, Selection, Table, Tables, Text, Throttle, Topic};
use router_kafka::Logs;
use router_stdio::TableFile;
use tracing::{error, info, warn};

use super::watch::{self, Watch};
use crate::driver::{LogReader, Shared, Switches};
use crate::telemetry::{Health, Loading};

/// Half a file of records is a valid one, so it must rest for longer than a module.
const FILE_PATIENCE: Duration = Duration::from_millis(250);

/// They begin empty.
pub fn tables_of(job: &Job, metrics: &Metrics) -> Arc<Tables> {
    let tables = job.tables.iter().map(|spec| (spec.name.clone(), spec.settings.clone()));
    Arc::new(Tables::new(tables, job.limits.tables, metrics))
}

/// Fills the tables that are files.
pub fn read_files(job: &Job, tables: &Tables) -> Result<(), Problem> {
    for spec in &job.tables {
        if let TableSource::File(path) = &spec.source {
            read_file(tables, spec, path, &job.limits)?;
        }
    }
    Ok(())
}

fn read_file(tables: &Tables, spec: &TableSpec, path: &Path, limits: &Limits) -> Result<(), Problem> {
    let (table, began, name) = (tables.named(&spec.name)?, Instant::now(), path.to_string_lossy());
    let unreadable = |why: String| {
        Problem::invalid(format!("cannot read `{name}` for the table `{}`: {why}", table.name))
            .help("check the path, which is relative to the config")
    };
    // A pipe would wait for a writer, and give nothing when it is read again.
    if path.exists() && !path.is_file() {
        return Err(unreadable("it is not a regular file".to_owned()));
    }
    let file = File::open(path).map_err(|error| unreadable(error.to_string()))?;
    // As after an export that has failed, or has only begun.
    if file.metadata().is_ok_and(|metadata| metadata.len() == 0) {
        let problem = Problem::invalid(format!("`{name}`, the file of the table `{}`, is empty", table.name));
        return Err(problem.help("for a table with no keys, give it one blank line"));
    }
    let source = TableFile { name: &name, holds_json: spec.holds_json };
    tables.replace(table, |apply| router_stdio::read_table(file, source, limits, apply))?;
    table.metrics.load_seconds.set(began.elapsed().as_secs_f64());
    Ok(())
}

/// Tables that are loaded, and can be kept current.
pub struct Feed<'a> {
    job: &'a Job,
    tables: &'a Tables,
    /// `Some` if a table is a topic.
    reader: Option<LogReader>,
    files: Vec<(&'a TableSpec, &'a Path, Watch)>,
    topics: Vec<(&'a Table, &'a Topic)>,
    /// The topics that have been warned of.
    has_keyless: BTreeSet<Topic>,
}

impl<'a> Feed<'a> {
    /// Returns once each table has all that its source held when this was called, or the job is stopped.
    pub fn load(
        job: &'a Job,
        tables: &'a Tables,
        uses_batches: bool,
        health: &Health,
        switches: &Switches,
    ) -> Result<Self, Problem> {
        let (files, topics, has_keyless) = (Vec::new(), Vec::new(), BTreeSet::new());
        let mut feed = Self { job, tables, reader: None, files, topics, has_keyless };
        for spec in &job.tables {
            match &spec.source {
                TableSource::Topic(topic) => feed.topics.push((tables.named(&spec.name)?, topic)),
                TableSource::File(path) => {
                    let mut watch = Watch::default();
                    watch.follow([(path.clone(), FILE_PATIENCE)].into_iter());
                    feed.files.push((spec, path, watch));
                }
                TableSource::Case => {}
            }
        }
        let mut loading = Loading::begin(health, "loading the tables".to_owned());
        read_files(job, tables)?;
        feed.load_topics(uses_batches, &mut loading, switches)?;
        for spec in job.tables.iter().filter(|_| !switches.is_stopped()) {
            let metrics = &tables.named(&spec.name)?.metrics;
            let took = Duration::from_secs_f64(metrics.load_seconds.get());
            info!("loaded the table `{}` in {took:.1?}, with {} keys", Text(&spec.name), metrics.entries.get());
        }
        Ok(feed)
    }

    fn load_topics(
        &mut self,
        uses_batches: bool,
        loading: &mut Loading<'_>,
        switches: &Switches,
    ) -> Result<(), Problem> {
        let Some(connection) = &self.job.table_connection else { return Ok(()) };
        let names: BTreeSet<_> = self.topics.iter().map(|(_, topic)| (*topic).clone()).collect();
        let logs = Logs::find(connection, Selection::Topics(names.into_iter().collect()));
        let logs = logs.map_err(|it| Problem { message: format!("cannot load the tables: {}", it.message), ..it })?;
        let (began, mut unfinished) = (Instant::now(), self.topics.clone());
        self.reader = Some(LogReader::new(logs, self.job.limits.batch_size, uses_batches)?);
        while let Some(reader) = self.reader.as_ref().filter(|_| !unfinished.is_empty() && !switches.is_stopped()) {
            reader.report(loading);
            unfinished.retain(|(table, topic)| {
                table.metrics.load_seconds.set(began.elapsed().as_secs_f64());
                reader.behind().any(|partition| partition.topic == **topic)
            });
            if !unfinished.is_empty() {
                self.poll_topics()?;
            }
        }
        Ok(())
    }

    fn poll_topics(&mut self) -> Result<(), Problem> {
        let Some(reader) = &mut self.reader else {
            thread::sleep(watch::INTERVAL);
            return Ok(());
        };
        reader.poll(|partition, batch| {
            if let Some(index) = first_keyless(batch).filter(|_| self.has_keyless.insert(partition.topic.clone())) {
                warn!("a table leaves out records without a key, such as {}", batch.describe(index));
            }
            let mut fed = self.topics.iter().filter(|(_, topic)| **topic == partition.topic);
            fed.try_for_each(|(table, _)| self.tables.update(table, batch))
        })
    }

    /// Returns when the run stops. After an error, the tables are no longer current.
    pub fn follow(&mut self, shared: &Shared) -> Result<(), Problem> {
        let mut warnings = Throttle::new(1, Duration::from_secs(30));
        while !shared.switches.is_stopped() {
            self.poll_topics()?;
            let trouble = self.reader.as_ref().and_then(LogReader::trouble);
            let trouble = trouble.map(|why| format!("the tables are not being updated: {why}"));
            if let Some(trouble) = trouble.as_ref().filter(|_| warnings.admit(Instant::now()).is_some()) {
                warn!("{}", Text(trouble));
            }
            shared.health.note("tables", trouble);
            for (spec, path, watch) in &mut self.files {
                if self.job.reload.watch && watch.has_changed(Instant::now()) {
                    let (name, table) = (Text(&spec.name), self.tables.named(&spec.name)?);
                    match read_file(self.tables, spec, path, &self.job.limits) {
                        Ok(()) => info!("read the table `{name}` again, with {} keys", table.metrics.entries.get()),
                        Err(problem) => error!("the table `{name}` stays as it was: {}", Text(&problem.one_line())),
                    }
                }
            }
        }
        Ok(())
    }
}

impl Drop for Feed<'_> {
    fn drop(&mut self) {
        if let Some(reader) = self.reader.take() {
            reader.close();
        }
    }
}

fn first_keyless(batch: &Batch) -> Option<u32> {
    (0..batch.len()).find(|index| batch.record(*index).key().is_none())
}
