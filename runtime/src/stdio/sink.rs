//! Stdout as a sink. A thread writes it, so that a slow reader does not keep a worker from its group.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, ErrorKind, Write as _};
use std::os::fd::AsFd;
use std::sync::mpsc::{self, Receiver, Sender};
use std::task::Waker;
use std::thread;
use std::time::Instant;

use anyhow::{Context, Result, bail};

use super::write_record;
use crate::config::Format;
use crate::flow::{Outcome, Receipt, Sink, Target, Topic, Write};
use crate::problem::Problem;

const CHUNK_BYTES: usize = 256 << 10;
const CHUNKS_OUT: usize = 2;

type Queued = (Option<Topic>, Option<i32>, Write);

pub struct StdoutSink {
    format: Format,
    queue: VecDeque<Queued>,
    /// The copies in each chunk that the thread has not finished.
    out: VecDeque<Vec<Queued>>,
    chunks: Sender<Vec<u8>>,
    results: Receiver<io::Result<()>>,
}

impl StdoutSink {
    pub fn new(format: Format, waker: &Waker) -> Result<Self> {
        let ((chunks, given), (done, results)) = (mpsc::channel::<Vec<u8>>(), mpsc::channel());
        let waker = waker.clone();
        // `io::stdout` takes a descriptor that is not open for writing as one that has written everything.
        let mut file = File::from(io::stdout().as_fd().try_clone_to_owned().context("stdout is closed")?);
        let write = move || {
            for chunk in given {
                let lock = io::stdout().lock();
                let result = file.write_all(&chunk);
                drop(lock);
                let has_failed = result.is_err();
                let _ = done.send(result);
                waker.wake_by_ref();
                if has_failed {
                    return;
                }
            }
        };
        thread::Builder::new().name("stdout".to_owned()).spawn(write).context("cannot start a thread")?;
        Ok(Self { format, queue: VecDeque::new(), out: VecDeque::new(), chunks, results })
    }
}

impl Sink for StdoutSink {
    fn send(&mut self, target: Target<'_>, write: Write) {
        self.queue.push_back((target.topic.cloned(), target.partition, write));
    }

    fn flush(&mut self, _: Instant, _: bool) -> Result<Option<Instant>> {
        while self.out.len() < CHUNKS_OUT && !self.queue.is_empty() {
            let (mut chunk, mut count) = (Vec::new(), 0);
            while let Some((topic, partition, write)) = self.queue.get(count).filter(|_| chunk.len() < CHUNK_BYTES) {
                match self.format {
                    Format::Lines => chunk.extend_from_slice(write.view().value().unwrap_or_default()),
                    Format::Records => {
                        write_record(
                            &mut chunk,
                            topic.as_ref().unwrap_or(&write.held.batch.origin().topic),
                            *partition,
                            &write.view(),
                        );
                    }
                }
                chunk.push(b'\n');
                count += 1;
            }
            self.out.push_back(self.queue.drain(..count).collect());
            // If the thread has gone, its error is waiting in `results`.
            let _ = self.chunks.send(chunk);
        }
        Ok(None)
    }

    fn poll(&mut self, outcomes: &mut Vec<Outcome>) -> Result<()> {
        for result in self.results.try_iter() {
            match result {
                Ok(()) => {}
                Err(error) if error.kind() == ErrorKind::BrokenPipe => {
                    outcomes.push(Outcome::Closed);
                    break;
                }
                Err(error) => bail!(
                    Problem::failed(format!("cannot write to stdout: {error}")).help("check where it is redirected")
                ),
            }
            for (topic, partition, write) in self.out.pop_front().unwrap_or_default() {
                match outcomes.last_mut() {
                    Some(Outcome::Written { topic: last, partition: of_last, writes })
                        if (&*last, *of_last) == (&topic, partition) =>
                    {
                        writes.push((write, Receipt::default()));
                    }
                    _ => {
                        outcomes.push(Outcome::Written { topic, partition, writes: vec![(write, Receipt::default())] })
                    }
                }
            }
        }
        Ok(())
    }

    fn abandon(&mut self, doomed: &dyn Fn(&Write) -> bool) {
        self.queue.retain(|(.., write)| !doomed(write));
    }
}
