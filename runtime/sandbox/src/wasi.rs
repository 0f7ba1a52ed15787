//! The part of WASI that a module gets: clocks, random numbers, and output that becomes log lines.
//!
//! Files, sockets, arguments and variables are linked, so that language runtimes start, but are
//! empty or refused.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Instant;

use bytes::Bytes;
use tokio::io::AsyncWrite;
use wasmtime::component::{Linker, Resource};
use wasmtime::{Result, StoreContextMut};
use wasmtime_wasi::WasiCtx;
use wasmtime_wasi::cli::{IsTerminal, StdoutStream};
use wasmtime_wasi::clocks::WasiClocksView;
use wasmtime_wasi::p2::bindings::clocks::monotonic_clock::Host as _;
use wasmtime_wasi::p2::{DynPollable, OutputStream, Pollable, StreamResult};

use super::TestClock;
use super::engine::TICK;
use super::guest_log::{GuestLog, Stream};
use super::host::State;

const MONOTONIC_CLOCK: &str = "wasi:clocks/monotonic-clock@0.2.12";
const MAX_BYTES_PER_CALL: usize = 1 << 20;

pub fn provides(import: &str) -> bool {
    let packages = ["wasi:cli/", "wasi:clocks/", "wasi:filesystem/", "wasi:io/", "wasi:random/", "wasi:sockets/"];
    packages.iter().any(|package| import.starts_with(package)) && import.contains("@0.2.")
}

pub fn context(log: &GuestLog, clock: Option<&TestClock>) -> WasiCtx {
    let mut builder = WasiCtx::builder();
    if let Some(clock) = clock {
        builder.wall_clock(clock.clone());
    }
    builder
        .stdout(Output(log.clone(), Stream::Stdout))
        .stderr(Output(log.clone(), Stream::Stderr))
        .allow_tcp(false)
        .allow_udp(false)
        .allow_ip_name_lookup(false)
        .max_random_size(MAX_BYTES_PER_CALL as u64)
        .build()
}

pub fn add_to_linker(linker: &mut Linker<State>) -> Result<()> {
    wasmtime_wasi::p2::add_to_linker_sync(linker)?;

    // Nothing can interrupt a host call, so no timer may outlast the call that sets it.
    linker.allow_shadowing(true);
    let mut clock = linker.instance(MONOTONIC_CLOCK)?;
    clock.func_wrap("now", |mut store: StoreContextMut<'_, State>, ()| Ok((store.data_mut().clocks().now()?,)))?;
    clock.func_wrap("resolution", |mut store: StoreContextMut<'_, State>, ()| {
        Ok((store.data_mut().clocks().resolution()?,))
    })?;
    clock.func_wrap("subscribe-duration", |mut store: StoreContextMut<'_, State>, (nanoseconds,)| {
        timer(store.data_mut(), nanoseconds)
    })?;
    clock.func_wrap("subscribe-instant", |mut store: StoreContextMut<'_, State>, (instant,): (u64,)| {
        let nanoseconds = instant.saturating_sub(store.data_mut().clocks().now()?);
        timer(store.data_mut(), nanoseconds)
    })?;
    linker.allow_shadowing(false);
    Ok(())
}

fn timer(state: &mut State, nanoseconds: u64) -> Result<(Resource<DynPollable>,)> {
    let left = state.deadline.saturating_duration_since(Instant::now()) + TICK;
    Ok((state.clocks().subscribe_duration(nanoseconds.min(left.as_nanos() as u64))?,))
}

#[derive(Clone)]
struct Output(GuestLog, Stream);

impl IsTerminal for Output {
    fn is_terminal(&self) -> bool {
        false
    }
}

impl StdoutStream for Output {
    fn p2_stream(&self) -> Box<dyn OutputStream> {
        Box::new(self.clone())
    }

    fn async_stream(&self) -> Box<dyn AsyncWrite + Send + Sync> {
        Box::new(self.clone())
    }
}

#[wasmtime_wasi::async_trait]
impl Pollable for Output {
    async fn ready(&mut self) {}
}

impl OutputStream for Output {
    fn write(&mut self, bytes: Bytes) -> StreamResult<()> {
        self.0.write(self.1, &bytes);
        Ok(())
    }

    fn flush(&mut self) -> StreamResult<()> {
        Ok(())
    }

    fn check_write(&mut self) -> StreamResult<usize> {
        Ok(MAX_BYTES_PER_CALL)
    }
}

impl AsyncWrite for Output {
    fn poll_write(self: Pin<&mut Self>, _: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.0.write(self.1, bytes);
        Poll::Ready(Ok(bytes.len()))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}
