//! The write port on stdout. A thread writes it, so that a slow reader does not keep a worker from its group.

use std::fs::File;
use std::io::{self, ErrorKind, Write as _};
use std::os::fd::AsFd;
use std::sync::mpsc::{self, Receiver, Sender};
use std::task::Waker;
use std::thread;

use anyhow::{Context, Result};
use router_config::Format;
use router_core::{Destination, Event, Problem, Receipt, Routing, WriteEvent, WriteRequest};

use super::write_record;

pub struct Stdout {
    format: Format,
    routing: Routing,
    /// Each with the number of copies in it.
    chunks: Sender<(Vec<u8>, usize)>,
    results: Receiver<io::Result<usize>>,
}

impl Stdout {
    pub fn new(format: Format, routing: &Routing, waker: &Waker) -> Result<Self> {
        let ((chunks, given), (done, results)) = (mpsc::channel::<(Vec<u8>, usize)>(), mpsc::channel());
        let waker = waker.clone();
        // `io::stdout` takes a descriptor that is not open for writing as one that has written everything.
        let mut file = File::from(io::stdout().as_fd().try_clone_to_owned().context("stdout is closed")?);
        let write = move || {
            for (chunk, count) in given {
                let lock = io::stdout().lock();
                let result = file.write_all(&chunk);
                drop(lock);
                let has_failed = result.is_err();
                let _ = done.send(result.map(|()| count));
                waker.wake_by_ref();
                if has_failed {
                    return;
                }
            }
        };
        thread::Builder::new().name("stdout".to_owned()).spawn(write).context("cannot start a thread")?;
        Ok(Self { format, routing: routing.clone(), chunks, results })
    }

    pub fn request(&mut self, request: WriteRequest) {
        let WriteRequest::Produce { runs, .. } = request else { return };
        let (mut chunk, mut count) = (Vec::new(), 0);
        for run in &runs {
            for draft in run.drafts() {
                let view = draft.view(run.batch());
                match self.format {
                    Format::Lines => chunk.extend_from_slice(view.value().unwrap_or_default()),
                    Format::Records => {
                        let (topic, partition) = self.routing.label(run.batch().origin(), &view);
                        write_record(&mut chunk, &topic, partition, &view);
                    }
                }
                chunk.push(b'\n');
                count += 1;
            }
        }
        // If the thread has gone, its error is waiting in `results`.
        let _ = self.chunks.send((chunk, count));
    }

    pub fn poll(&mut self, events: &mut Vec<Event>) {
        for result in self.results.try_iter() {
            events.push(Event::Write(match result {
                Ok(count) => {
                    let receipts = vec![Receipt { count, ..Receipt::default() }];
                    WriteEvent::Produced { destination: Destination::Stream, receipts, error: None }
                }
                Err(error) if error.kind() == ErrorKind::BrokenPipe => WriteEvent::Closed,
                Err(error) => WriteEvent::Failed(
                    Problem::failed(format!("cannot write to stdout: {error}")).help("check where it is redirected"),
                ),
            }));
        }
    }
}
