//! Lets a worker's thread sleep until one of its sockets is ready, or another thread has news for it.

use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Wake, Waker};
use std::time::Instant;

use router_kafka::Sockets;
use rustix::event::{PollFd, PollFlags, Timespec, poll};

struct Pipe {
    reader: PipeReader,
    writer: PipeWriter,
    /// The pipe has its one byte, or is about to.
    is_woken: AtomicBool,
}

impl Wake for Pipe {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        if !self.is_woken.swap(true, Ordering::AcqRel) {
            let _ = (&self.writer).write_all(&[0]);
        }
    }
}

pub struct Poller(Arc<Pipe>);

impl Poller {
    pub fn new() -> io::Result<Self> {
        let (reader, writer) = io::pipe()?;
        Ok(Self(Arc::new(Pipe { reader, writer, is_woken: AtomicBool::new(false) })))
    }

    pub fn waker(&self) -> Waker {
        Arc::clone(&self.0).into()
    }

    /// It may return early.
    pub fn wait(&self, Sockets { waiting, until }: Sockets<'_>) {
        let mut watched = vec![PollFd::new(&self.0.reader, PollFlags::IN)];
        for (socket, has_to_write) in waiting {
            let flags = if has_to_write { PollFlags::IN | PollFlags::OUT } else { PollFlags::IN };
            watched.push(PollFd::from_borrowed_fd(socket, flags));
        }
        let timeout = Timespec::try_from(until.saturating_duration_since(Instant::now())).ok();
        if poll(&mut watched, timeout.as_ref()).is_ok() && !watched[0].revents().is_empty() {
            let _ = (&self.0.reader).read(&mut [0]);
            self.0.is_woken.swap(false, Ordering::AcqRel);
        }
    }
}
