//! A thread for calls that wait on a broker, one at a time, so that a worker need not.

use std::sync::mpsc::{self, Receiver, Sender};
use std::task::Waker;
use std::thread;
use std::time::Instant;

use anyhow::{Context, Result};

type Call<T> = Box<dyn FnOnce() -> Option<T> + Send>;

pub struct CallThread<T> {
    calls: Sender<Call<T>>,
    answers: Receiver<T>,
    /// When the call that is running was made.
    busy_since: Option<Instant>,
}

impl<T: Send + 'static> CallThread<T> {
    /// Each answer wakes `waker`.
    pub fn start(name: &str, waker: &Waker) -> Result<Self> {
        let ((calls, given), (done, answers)) = (mpsc::channel::<Call<T>>(), mpsc::channel());
        let waker = waker.clone();
        let serve = move || {
            for call in given {
                if let Some(answer) = call() {
                    let _ = done.send(answer);
                    waker.wake_by_ref();
                }
            }
        };
        thread::Builder::new()
            .name(name.to_owned())
            .spawn(router_core::in_this_span(serve))
            .context("cannot start a thread")?;
        Ok(Self { calls, answers, busy_since: None })
    }

    pub fn busy_since(&self) -> Option<Instant> {
        self.busy_since
    }

    pub fn is_busy(&self) -> bool {
        self.busy_since.is_some()
    }

    /// Only when it is not busy.
    pub fn call(&mut self, call: impl FnOnce() -> T + Send + 'static) {
        if self.calls.send(Box::new(|| Some(call()))).is_ok() {
            self.busy_since = Some(Instant::now());
        }
    }

    pub fn take_answer(&mut self) -> Option<T> {
        let answer = self.answers.try_recv().ok()?;
        self.busy_since = None;
        Some(answer)
    }

    /// Waits for the call that is running, and then for `last`, but not past the deadline.
    pub fn close(self, deadline: Instant, last: impl FnOnce() + Send + 'static) {
        let _ = self.calls.send(Box::new(|| {
            last();
            None
        }));
        drop(self.calls);
        while self.answers.recv_timeout(deadline.saturating_duration_since(Instant::now())).is_ok() {}
    }
}
