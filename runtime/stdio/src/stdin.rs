//! The read port on stdin. A thread reads it, because a read cannot be interrupted.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::AsFd;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, TryRecvError};
use std::task::Waker;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use parking_lot::Mutex;
use router_config::{Format, Limits};
use router_core::{
    AssignedPartition, Batch, Event, Fetched, GroupEvent, Problem, ReadEvent, ReadRequest, Topic, TopicPartition,
};

use super::reader;

/// After a stop, a read that has waited this long is taken to have nothing more to give.
const QUIET: Duration = Duration::from_millis(100);

#[derive(Default)]
struct Reading {
    is_stopped: AtomicBool,
    waiting_since: Mutex<Option<Instant>>,
}

/// What is taken from a pipe cannot be put back, so after a stop it takes no more than the record in hand.
struct Stoppable(File, Arc<Reading>);

impl Read for Stoppable {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Self(file, reading) = self;
        let most = if reading.is_stopped.load(Ordering::Relaxed) { buffer.len().min(1) } else { buffer.len() };
        *reading.waiting_since.lock() = Some(Instant::now());
        let result = file.read(&mut buffer[..most]);
        *reading.waiting_since.lock() = None;
        result
    }
}

pub struct Stdin {
    batches: Receiver<Result<Batch, Problem>>,
    reading: Arc<Reading>,
    /// All of stdin is one partition, whatever its records say of themselves.
    partition: TopicPartition,
    is_assigned: bool,
    is_fetching: bool,
    has_ended: bool,
}

impl Stdin {
    pub fn new(format: Format, limits: &Limits, waker: &Waker) -> Result<Self> {
        let (sender, batches) = mpsc::sync_channel(2);
        let reading = Arc::<Reading>::default();
        let stdin = Stoppable(
            io::stdin().as_fd().try_clone_to_owned().context("stdin is closed")?.into(),
            Arc::clone(&reading),
        );
        let (limits, waker, shared) = (limits.clone(), waker.clone(), Arc::clone(&reading));
        let read = move || {
            // If the worker has gone, it has said why.
            let send = |item| {
                let _ = sender.send(item);
                waker.wake_by_ref();
            };
            let should_stop = || shared.is_stopped.load(Ordering::Relaxed);
            if let Err(problem) = reader::read(stdin, format, &limits, &should_stop, |batch| send(Ok(batch))) {
                send(Err(problem));
            }
            drop(sender);
            waker.wake();
        };
        thread::Builder::new().name("stdin".to_owned()).spawn(read).context("cannot start a thread")?;
        let partition = TopicPartition { topic: Topic::stdin(), partition: 0 };
        Ok(Self { batches, reading, partition, is_assigned: false, is_fetching: false, has_ended: false })
    }

    pub fn request(&mut self, request: &ReadRequest) {
        match request {
            ReadRequest::Fetch { .. } => self.is_fetching = true,
            ReadRequest::Stop => self.reading.is_stopped.store(true, Ordering::Relaxed),
            // With one partition, a worker that is full fetches no more, and that is pause enough.
            ReadRequest::Pause(_) | ReadRequest::Resume(_) | ReadRequest::Progress(_) => {}
        }
    }

    pub fn poll(&mut self, events: &mut Vec<Event>) {
        if !std::mem::replace(&mut self.is_assigned, true) {
            let assigned = AssignedPartition { partition: self.partition.clone(), start: None, committed: None };
            events.push(Event::Group(GroupEvent::Assigned(vec![assigned])));
        }
        let is_quiet = self.reading.waiting_since.lock().is_some_and(|since| since.elapsed() >= QUIET);
        // A read that was taken to be the last may yet return, and what it took from the pipe must be routed.
        while self.is_fetching || self.has_ended {
            let answer = match self.batches.try_recv() {
                Ok(Ok(batch)) => ReadEvent::Fetched(vec![(self.partition.clone(), Fetched::Records(batch))]),
                Ok(Err(problem)) => ReadEvent::Failed(problem),
                Err(_) if self.has_ended => return,
                Err(TryRecvError::Empty) if !(is_quiet && self.reading.is_stopped.load(Ordering::Relaxed)) => return,
                Err(_) => ReadEvent::Ended,
            };
            self.is_fetching = false;
            self.has_ended |= matches!(answer, ReadEvent::Ended);
            events.push(Event::Read(answer));
        }
    }
}
