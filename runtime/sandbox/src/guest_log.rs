//! Turns what a module logs or prints into rate-limited log lines, and remembers its last words.
//!
//! A trap says only "unreachable". The cause is in what the module's runtime wrote just before.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use router_core::{Text, Throttle};
use tracing::{Level, debug, error, info, warn};

const MAX_LINE: usize = 4096;
const LAST_WORDS: usize = 2048;

#[derive(Clone, Copy)]
pub enum Stream {
    Stdout,
    Stderr,
}

/// It outlives a trapped instance, so that trapping does not reset the rate.
#[derive(Clone)]
pub struct GuestLog(Arc<Mutex<Lines>>);

struct Lines {
    module: Arc<str>,
    throttle: Throttle,
    /// The unfinished line of each stream.
    partial: [Vec<u8>; 2],
    last_words: Vec<u8>,
    transcript: Option<Arc<Mutex<Vec<String>>>>,
}

impl GuestLog {
    pub fn new(module: &Arc<str>, lines_per_second: u32, transcript: Option<Arc<Mutex<Vec<String>>>>) -> Self {
        Self(Arc::new(Mutex::new(Lines {
            module: Arc::clone(module),
            throttle: Throttle::new(lines_per_second, Duration::from_secs(1)),
            partial: Default::default(),
            last_words: Vec::new(),
            transcript,
        })))
    }

    pub fn log(&self, level: Level, text: &str) {
        let mut lines = self.0.lock();
        if level == Level::ERROR {
            lines.remember(text.as_bytes());
            lines.remember(b"\n");
        }
        lines.emit(level, text.as_bytes());
    }

    /// For the transcript alone.
    pub fn transcribe(&self, text: &str) {
        self.0.lock().transcribe(&text.as_bytes()[..text.floor_char_boundary(MAX_LINE)]);
    }

    pub fn write(&self, stream: Stream, bytes: &[u8]) {
        let mut lines = self.0.lock();
        if matches!(stream, Stream::Stderr) {
            lines.remember(bytes);
        }
        for piece in bytes.split_inclusive(|&byte| byte == b'\n') {
            let partial = &mut lines.partial[stream as usize];
            partial.extend(piece.iter().take(MAX_LINE - partial.len()));
            if piece.ends_with(b"\n") {
                lines.end_line(stream);
            }
        }
    }

    /// Ends a call. Returns the tail of its stderr and its error logs.
    pub fn end_call(&self) -> String {
        let mut lines = self.0.lock();
        lines.end_line(Stream::Stdout);
        lines.end_line(Stream::Stderr);
        String::from_utf8_lossy(&std::mem::take(&mut lines.last_words)).trim().to_owned()
    }
}

impl Lines {
    fn remember(&mut self, bytes: &[u8]) {
        self.last_words.extend(&bytes[bytes.len().saturating_sub(LAST_WORDS)..]);
        self.last_words.drain(..self.last_words.len().saturating_sub(LAST_WORDS));
    }

    fn end_line(&mut self, stream: Stream) {
        let line = std::mem::take(&mut self.partial[stream as usize]);
        if !line.trim_ascii_end().is_empty() {
            self.emit(if matches!(stream, Stream::Stderr) { Level::WARN } else { Level::INFO }, line.trim_ascii_end());
        }
    }

    fn transcribe(&self, text: &[u8]) {
        const MAX_TRANSCRIPT_LINES: usize = 10_000;
        if let Some(mut lines) =
            self.transcript.as_ref().map(|lines| lines.lock()).filter(|lines| lines.len() < MAX_TRANSCRIPT_LINES)
        {
            lines.push(String::from_utf8_lossy(text).into_owned());
        }
    }

    fn emit(&mut self, level: Level, text: &[u8]) {
        let text = &text[..text.len().min(MAX_LINE)];
        self.transcribe(text);
        if level == Level::DEBUG && !tracing::enabled!(target: "module", Level::DEBUG) {
            return;
        }
        let Some(dropped) = self.throttle.admit(Instant::now()) else { return };
        self.report_dropped(dropped);
        let text = String::from_utf8_lossy(text);
        let (module, text) = (&*self.module, Text(&text));
        match level {
            Level::ERROR => error!(target: "module", module, "{text}"),
            Level::WARN => warn!(target: "module", module, "{text}"),
            Level::INFO => info!(target: "module", module, "{text}"),
            _ => debug!(target: "module", module, "{text}"),
        }
    }

    fn report_dropped(&self, dropped: u64) {
        if dropped > 0 {
            warn!(module = &*self.module, "{dropped} log lines over `limits.log_rate` were dropped");
        }
    }
}

impl Drop for Lines {
    fn drop(&mut self) {
        let dropped = self.throttle.take_dropped();
        self.report_dropped(dropped);
    }
}
