//! `router diff`: gives two modules, or two configs, the same records, and compares what each would write.

use std::sync::Arc;
use std::time::Instant;

use router_config::{Invocation, Job, Start};
use router_core::{Metrics, Problem};
use router_sandbox::Sandboxes;

use super::Ending;
use super::clusters::Clusters;
use super::disagreement::{Disagreements, Fate};
use super::loader::Loader;
use super::rehearsal::Rehearsal;
use crate::driver::{Poller, Reader};
use crate::telemetry::{ProgressBar, print};

/// A job with its modules, started.
struct Version {
    job: Job,
    clusters: Clusters,
    loader: Loader,
    rehearsal: Rehearsal,
}

impl Version {
    fn start(invocation: &Invocation, sandboxes: &Sandboxes) -> Result<Self, Problem> {
        let metrics = &Arc::new(Metrics::new(0));
        let mut job = Job { workers: 1, dead_letter: None, ..invocation.resolve()? };
        if let router_config::Input::Kafka(input) = &mut job.input {
            // The group belongs to the real job, and from `latest` there would be nothing to compare.
            input.group = None;
            input.start = if input.start == Start::Latest { Start::Earliest } else { input.start };
        }
        let clusters = Clusters::open(&job)?;
        let loader = Loader::new(&job, clusters.services(&job, metrics), sandboxes)?;
        let rehearsal = Rehearsal::start(&job, &loader, |instance| Box::new(instance))?;
        Ok(Self { job, clusters, loader, rehearsal })
    }
}

/// The records are those of the new side's input.
pub fn diff([old, new]: &[Invocation; 2], samples: usize) -> Result<Ending, Problem> {
    let (metrics, sandboxes) = (Arc::new(Metrics::new(0)), Sandboxes::open());
    let (mut old, mut new) = (Version::start(old, &sandboxes)?, Version::start(new, &sandboxes)?);
    new.clusters.connect(&mut new.job)?;

    let mut found = Disagreements::new(samples);
    let deepest = if old.job.limits.stack.0 > new.job.limits.stack.0 { &old.loader } else { &new.loader };
    deepest.on_guest_stack(|| {
        let poller = Poller::new().map_err(Problem::failed)?;
        let input = new.clusters.input(&new.job, 0, false, &metrics, &poller.waker());
        let reader =
            Reader::new(input.map_err(|error| Problem::from_error(&error))?, poller, new.job.limits.batch_size);
        let bar = new.clusters.input_topics.as_ref().map(|topics| (topics, ProgressBar::show()));
        let result = reader.read_to_end(|partition, batch| {
            if let Some((topics, bar)) = &bar {
                bar.set(topics.progress());
            }
            let mut was = old.rehearsal.begin(&old.job, partition, batch);
            let mut is = new.rehearsal.begin(&new.job, partition, batch);
            for record in 0..batch.len() {
                let old = Fate::of(batch, was.part_with(record)?, record, &old.job.routing);
                found.add(batch, record, &old, &Fate::of(batch, is.part_with(record)?, record, &new.job.routing));
            }
            Ok(())
        });
        old.rehearsal.chain.close(Instant::now());
        new.rehearsal.chain.close(Instant::now());
        result
    })??;
    if found.compared() == 0 {
        return Err(Problem::failed("there were no records to compare")
            .help("give some on stdin, or a topic range that has some"));
    }
    print(&found.report());
    if found.failed_on_both_sides() == found.compared() {
        return Err(Problem::failed("every record failed on both sides, so nothing was compared")
            .help("mend the cause above; Avro, for one, needs `--schema-registry URL`"));
    }
    Ok(if found.is_empty() { Ending::Success } else { Ending::Failure })
}
