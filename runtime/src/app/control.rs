//! The thread that hears signals and serves the admin routes.

use std::sync::Arc;
use std::{io, thread};

use parking_lot::Mutex;
use router_core::Problem;
use tokio::runtime::{Builder, Handle};
use tokio::signal::unix::{Signal, SignalKind, signal};
use tracing::{info, warn};

use super::crash::exit;
use crate::telemetry;

/// What signals are for: one job, or a folder of them. No method may wait.
pub trait Listener: Send + Sync {
    fn stop(&self);

    fn reload(&self);

    fn log_totals(&self);
}

type Attached = Arc<Mutex<Option<Arc<dyn Listener>>>>;

pub struct Control {
    pub runtime: Handle,
    listener: Attached,
}

impl Control {
    pub fn start() -> Result<Self, Problem> {
        Self::try_start().map_err(|error| Problem::failed(format!("cannot listen for signals: {error}")))
    }

    fn try_start() -> io::Result<Self> {
        telemetry::stop_waiting_for_stderr()?;
        let runtime = Builder::new_current_thread().enable_all().build()?;
        let control = Self { runtime: runtime.handle().clone(), listener: Attached::default() };
        let signals = {
            let _inside = runtime.enter();
            [signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?, signal(SignalKind::hangup())?]
        };
        let listener = Arc::clone(&control.listener);
        thread::Builder::new()
            .name("control".to_owned())
            .spawn(move || runtime.block_on(listen(signals, &listener)))?;
        Ok(control)
    }

    /// Until this is called nothing is in flight, so a signal just ends the process.
    pub fn attach(&self, listener: Arc<dyn Listener>) {
        *self.listener.lock() = Some(listener);
    }

    pub fn detach(&self) {
        self.listener.lock().take();
    }
}

async fn listen([mut interrupt, mut terminate, mut hangup]: [Signal; 3], attached: &Attached) {
    let mut is_second = false;
    loop {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
            _ = hangup.recv() => {
                if let Some(listener) = &*attached.lock() { listener.reload(); }
                continue;
            }
        }
        let Some(listener) = attached.lock().clone() else { exit(0) };
        if std::mem::replace(&mut is_second, true) {
            warn!("exiting at once; what was in flight may be written twice");
            listener.log_totals();
            exit(1);
        }
        info!("finishing what is in flight; a second signal exits at once");
        listener.stop();
    }
}
