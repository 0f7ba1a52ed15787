//! What an operator, or a failure, tells all the threads of a job.

use std::sync::atomic::{AtomicBool, Ordering};
use std::task::Waker;

use parking_lot::Mutex;

#[derive(Default)]
pub struct Switches {
    is_stopped: AtomicBool,
    is_paused: AtomicBool,
    wants_restart: AtomicBool,
    wakers: Mutex<Vec<Waker>>,
}

impl Switches {
    pub fn wake_on_change(&self, waker: Waker) {
        self.wakers.lock().push(waker);
    }

    /// Returns whether that has changed it.
    fn set(&self, switch: &AtomicBool, to: bool) -> bool {
        let is_new = switch.swap(to, Ordering::SeqCst) != to;
        if is_new {
            self.wakers.lock().iter().for_each(Waker::wake_by_ref);
        }
        is_new
    }

    pub fn stop(&self) {
        self.set(&self.is_stopped, true);
    }

    pub fn is_stopped(&self) -> bool {
        self.is_stopped.load(Ordering::SeqCst)
    }

    /// Stops a job of a folder, so that it starts again with its new config.
    pub fn restart(&self) {
        self.wants_restart.store(true, Ordering::SeqCst);
        self.stop();
    }

    pub fn wants_restart(&self) -> bool {
        self.wants_restart.load(Ordering::SeqCst)
    }

    /// Returns whether that has changed it.
    pub fn set_paused(&self, is_paused: bool) -> bool {
        self.set(&self.is_paused, is_paused)
    }

    pub fn is_paused(&self) -> bool {
        self.is_paused.load(Ordering::SeqCst)
    }
}
