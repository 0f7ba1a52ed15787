//! The progress bar of a run that has an end. It shows only on a terminal.

use indicatif::ProgressStyle;
use parking_lot::Mutex;

static SHOWN: Mutex<Option<indicatif::ProgressBar>> = Mutex::new(None);

pub struct ProgressBar(indicatif::ProgressBar);

impl ProgressBar {
    pub fn show() -> Self {
        let bar = indicatif::ProgressBar::no_length();
        if let Ok(style) = ProgressStyle::with_template("{wide_bar} {human_pos}/{human_len} offsets, {eta} left") {
            bar.set_style(style);
        }
        // Even a hidden bar is locked while it is suspended, which a full pipe would make for ever.
        *SHOWN.lock() = (!bar.is_hidden()).then(|| bar.clone());
        Self(bar)
    }

    pub fn set(&self, (done, total): (u64, u64)) {
        self.0.set_length(total);
        self.0.set_position(done);
    }
}

impl Drop for ProgressBar {
    fn drop(&mut self) {
        SHOWN.lock().take();
        self.0.finish_and_clear();
    }
}

/// Runs `print` with the bar off the screen.
pub fn suspend<T>(print: impl FnOnce() -> T) -> T {
    let bar = SHOWN.lock().clone();
    match bar {
        Some(bar) => bar.suspend(print),
        None => print(),
    }
}
