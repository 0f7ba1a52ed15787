//! Stdin as a source. A thread reads it, because a read cannot be interrupted.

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

use super::reader;
use crate::config::{Format, Limits};
use crate::flow::{Batch, Claim, Event, Input, Source};
use crate::problem::Problem;

/// After a stop, a read that has waited this long is taken to have nothing more to give.
const QUIET: Duration = Duration::from_millis(100);

#[derive(Default)]
struct Reading {
    is_stopped: AtomicBool,
    waiting_since: Mutex<Option<Instant>>,
}

/// What is taken from a pipe cannot be put back, so after a stop it takes no more than the record in hand.
struct Stdin(File, Arc<Reading>);

impl Read for Stdin {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Self(file, reading) = self;
        let most = if reading.is_stopped.load(Ordering::Relaxed) { buffer.len().min(1) } else { buffer.len() };
        *reading.waiting_since.lock() = Some(Instant::now());
        let result = file.read(&mut buffer[..most]);
        *reading.waiting_since.lock() = None;
        result
    }
}

pub struct StdinSource {
    batches: Receiver<Result<Batch, Problem>>,
    reading: Arc<Reading>,
    has_ended: bool,
}

impl StdinSource {
    pub fn new(format: Format, limits: &Limits, waker: &Waker) -> Result<Self> {
        let (sender, batches) = mpsc::sync_channel(2);
        let reading = Arc::<Reading>::default();
        let stdin =
            Stdin(io::stdin().as_fd().try_clone_to_owned().context("stdin is closed")?.into(), Arc::clone(&reading));
        let (limits, waker, shared) = (limits.clone(), waker.clone(), Arc::clone(&reading));
        let read = move || {
            // If the worker has gone, it has said why.
            let send = |item| {
                let _ = sender.send(item);
                waker.wake_by_ref();
            };
            let should_stop = || shared.is_stopped.load(Ordering::Relaxed);
            reader::read(stdin, format, &limits, &should_stop, |batch| send(Ok(batch)))
                .unwrap_or_else(|problem| send(Err(problem)));
            drop(sender);
            waker.wake();
        };
        thread::Builder::new().name("stdin".to_owned()).spawn(read).context("cannot start a thread")?;
        Ok(Self { batches, reading, has_ended: false })
    }
}

impl Source for StdinSource {
    fn poll(&mut self, _: &mut Vec<Event>) -> Result<()> {
        Ok(())
    }

    fn read(&mut self, inputs: &mut Vec<Input>) -> Result<()> {
        let is_quiet = self.reading.waiting_since.lock().is_some_and(|since| since.elapsed() >= QUIET);
        match self.batches.try_recv() {
            Ok(batch) => inputs.push(Input::Records(Claim(0), batch?)),
            Err(TryRecvError::Empty) => self.has_ended = is_quiet && self.reading.is_stopped.load(Ordering::Relaxed),
            Err(TryRecvError::Disconnected) => self.has_ended = true,
        }
        Ok(())
    }

    fn has_ended(&self) -> bool {
        self.has_ended
    }

    fn stop(&mut self) {
        self.reading.is_stopped.store(true, Ordering::Relaxed);
    }
}
