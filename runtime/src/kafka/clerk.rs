//! A thread for the calls that wait on a coordinator, one at a time, so that a worker need not.

use std::sync::mpsc::{self, Receiver, Sender};
use std::task::Waker;
use std::thread;
use std::time::Instant;

type Errand<T> = Box<dyn FnOnce() -> Option<T> + Send>;

pub struct Clerk<T> {
    errands: Sender<Errand<T>>,
    done: Receiver<T>,
    /// When the errand that is running was given.
    busy_since: Option<Instant>,
}

impl<T: Send + 'static> Clerk<T> {
    pub fn start(name: &str, waker: &Waker) -> std::io::Result<Self> {
        let ((errands, given), (results, done)) = (mpsc::channel::<Errand<T>>(), mpsc::channel());
        let waker = waker.clone();
        thread::Builder::new().name(name.to_owned()).spawn(move || {
            for result in given.into_iter().filter_map(|errand| errand()) {
                let _ = results.send(result);
                waker.wake_by_ref();
            }
        })?;
        Ok(Self { errands, done, busy_since: None })
    }

    pub fn busy_since(&self) -> Option<Instant> {
        self.busy_since
    }

    /// Only when it is not busy.
    pub fn give(&mut self, errand: impl FnOnce() -> T + Send + 'static) {
        self.busy_since = self.errands.send(Box::new(|| Some(errand()))).ok().map(|()| Instant::now());
    }

    pub fn take(&mut self) -> Option<T> {
        self.done.try_recv().ok().inspect(|_| self.busy_since = None)
    }

    /// Waits for the errand that is running, and then for `last`, but not past the deadline.
    pub fn dismiss(&mut self, deadline: Instant, last: impl FnOnce() + Send + 'static) {
        let errands = std::mem::replace(&mut self.errands, mpsc::channel().0);
        let _ = errands.send(Box::new(|| {
            last();
            None
        }));
        drop(errands);
        while self.done.recv_timeout(deadline.saturating_duration_since(Instant::now())).is_ok() {}
    }
}
