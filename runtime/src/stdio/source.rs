//! Stdin as a source. A thread reads it, because a read cannot be interrupted.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, TryRecvError};
use std::task::Waker;
use std::thread;

use anyhow::{Context, Result};

use super::reader;
use crate::config::{Format, Limits};
use crate::flow::{Batch, Claim, Event, Input, Source};
use crate::problem::Problem;

pub struct StdinSource {
    batches: Receiver<Result<Batch, Problem>>,
    is_stopped: Arc<AtomicBool>,
    has_ended: bool,
}

impl StdinSource {
    pub fn new(format: Format, limits: &Limits, waker: &Waker) -> Result<Self> {
        let (sender, batches) = mpsc::sync_channel(2);
        let is_stopped = Arc::new(AtomicBool::new(false));
        let (limits, waker, stop) = (limits.clone(), waker.clone(), Arc::clone(&is_stopped));
        let read = move || {
            let result = reader::read(io::stdin().lock(), format, &limits, |batch| {
                let is_heard = sender.send(Ok(batch)).is_ok();
                waker.wake_by_ref();
                is_heard && !stop.load(Ordering::Relaxed)
            });
            let _ = result.map_err(|problem| sender.send(Err(problem)));
            drop(sender);
            waker.wake();
        };
        thread::Builder::new().name("stdin".to_owned()).spawn(read).context("cannot start a thread")?;
        Ok(Self { batches, is_stopped, has_ended: false })
    }
}

impl Source for StdinSource {
    fn poll(&mut self, _: &mut Vec<Event>) -> Result<()> {
        Ok(())
    }

    fn read(&mut self, inputs: &mut Vec<Input>) -> Result<()> {
        match self.batches.try_recv() {
            Ok(batch) => inputs.push(Input::Records(Claim(0), batch?)),
            Err(TryRecvError::Empty) => self.has_ended = self.is_stopped.load(Ordering::Relaxed),
            Err(TryRecvError::Disconnected) => self.has_ended = true,
        }
        Ok(())
    }

    fn has_ended(&self) -> bool {
        self.has_ended
    }

    fn stop(&mut self) {
        self.is_stopped.store(true, Ordering::Relaxed);
    }
}
