//! Writes to stderr. For a run, a thread does it, so that a reader who stops reading holds up no record.

use std::collections::VecDeque;
use std::io::{self, Write};
use std::sync::LazyLock;
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};
use prometheus_client::metrics::counter::Counter;
use tracing::warn;

use super::progress;

/// Lines that find this much waiting are dropped.
const MOST_BYTES: usize = 1 << 20;
/// How long an exit waits for stderr to take one more line.
const PATIENCE: Duration = Duration::from_secs(1);

pub static DROPPED_LINES: LazyLock<Counter> = LazyLock::new(Counter::default);

static QUEUE: Mutex<Queue> = Mutex::new(Queue { is_served: false, lines: VecDeque::new(), bytes: 0, unreported: 0 });
static QUEUED: Condvar = Condvar::new();
static WRITTEN: Condvar = Condvar::new();

struct Queue {
    is_served: bool,
    lines: VecDeque<Vec<u8>>,
    /// With those of the line that is being written.
    bytes: usize,
    /// Dropped since the log last said so.
    unreported: u64,
}

/// From now on, no writer waits.
pub fn stop_waiting_for_stderr() -> io::Result<()> {
    let mut queue = QUEUE.lock();
    if !queue.is_served {
        thread::Builder::new().name("stderr".to_owned()).spawn(serve)?;
        queue.is_served = true;
    }
    Ok(())
}

/// Waits for the queued lines while they are being read, but no longer than `limit`.
pub fn flush(limit: Duration) {
    let (mut queue, deadline) = (QUEUE.lock(), Instant::now() + limit);
    while queue.bytes > 0 || queue.unreported > 0 {
        let now = Instant::now();
        if now >= deadline || WRITTEN.wait_until(&mut queue, deadline.min(now + PATIENCE)).timed_out() {
            return;
        }
    }
}

/// For what ends the run, which must not be dropped.
pub fn write_last_words(text: &str) {
    write(text.as_bytes(), usize::MAX);
}

fn write(line: &[u8], most_bytes: usize) {
    let mut queue = QUEUE.lock();
    if !queue.is_served {
        drop(queue);
        write_now(line);
    } else if queue.bytes < most_bytes {
        queue.bytes += line.len();
        queue.lines.push_back(line.to_vec());
        QUEUED.notify_one();
    } else {
        queue.unreported += 1;
        DROPPED_LINES.inc();
    }
}

fn write_now(line: &[u8]) {
    // With stderr gone there is nobody left to tell.
    let _ = progress::suspend(|| io::stderr().write_all(line));
}

fn serve() {
    let mut queue = QUEUE.lock();
    loop {
        let dropped = queue.unreported;
        if dropped > 0 && queue.bytes < MOST_BYTES / 2 {
            parking_lot::MutexGuard::unlocked(&mut queue, || {
                warn!("{dropped} log lines were dropped, because stderr was not being read");
            });
            queue.unreported -= dropped;
        } else if let Some(line) = queue.lines.pop_front() {
            parking_lot::MutexGuard::unlocked(&mut queue, || write_now(&line));
            queue.bytes -= line.len();
            WRITTEN.notify_all();
        } else {
            QUEUED.wait(&mut queue);
        }
    }
}

/// The log's writer, which is given a whole line at a time.
pub struct Stderr;

impl Write for Stderr {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        write(line, MOST_BYTES);
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
