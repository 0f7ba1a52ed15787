//! Numbered records, and a thread that keeps writing them.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant, UNIX_EPOCH};

use crate::{Broker, Record, Writer};

/// The router sends batches with old timestamps one at a time, which would leave its pipelining untested.
static START_MS: LazyLock<i64> = LazyLock::new(|| UNIX_EPOCH.elapsed().expect("a clock").as_millis() as i64);

/// Record `number` of a stream that deals its records out over `partitions`. All of it follows from the number.
pub fn numbered(number: u64, partitions: i32) -> Record {
    let padding = "x".repeat((number * 7 % 90) as usize);
    Record::new(format!(r#"{{"number":{number},"marketid":"nyse","padding":"{padding}"}}"#))
        .partition((number % partitions as u64) as i32)
        .at(*START_MS + (number % 1_000_000) as i64)
        .key(format!("key-{number}"))
        .header("number", number.to_string())
        .header("binary", (number * 0x9e37_79b9).to_le_bytes())
}

pub struct Feeder {
    stop: Arc<AtomicBool>,
    thread: Option<JoinHandle<u64>>,
}

impl Feeder {
    /// It writes in batches, since a request for each record would keep the broker busier than the router.
    pub fn start(broker: &Broker, topic: &str, per_second: u64) -> Self {
        Self::start_lingering(broker, topic, per_second, "20")
    }

    pub fn start_lingering(broker: &Broker, topic: &str, per_second: u64, linger_ms: &str) -> Self {
        let writer = Writer::new(&broker.address, &[("linger.ms", linger_ms)]);
        let partitions = broker.partition_count(topic);
        let stop = Arc::new(AtomicBool::new(false));
        let (stopped, topic) = (Arc::clone(&stop), topic.to_owned());
        let thread = thread::spawn(move || {
            let (started, mut written) = (Instant::now(), 0);
            while !stopped.load(Ordering::Relaxed) {
                if written < started.elapsed().as_millis() as u64 * per_second / 1000 {
                    writer.send(&topic, &numbered(written, partitions));
                    writer.poll();
                    written += 1;
                } else {
                    thread::sleep(Duration::from_millis(2));
                }
            }
            writer.flush();
            written
        });
        Self { stop, thread: Some(thread) }
    }

    /// Returns how many records it wrote.
    pub fn finish(mut self) -> u64 {
        self.stop.store(true, Ordering::Relaxed);
        self.thread.take().expect("its thread").join().expect("every record is written")
    }
}

impl Drop for Feeder {
    fn drop(&mut self) {
        self.stop.store(true, Ordering::Relaxed);
    }
}
