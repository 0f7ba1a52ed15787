//! One open connection to a broker: frames requests and answers, without waiting for either.

use std::collections::VecDeque;
use std::io::{self, ErrorKind, IoSlice, Read, Write};
use std::net::TcpStream;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;
use std::time::{Duration, Instant};

use openssl::ssl::SslStream;
use router_protocol::Ticket;
use router_protocol::messages::{Api, Frames, Request, Response, Versions};

use super::SocketSettings;

/// A broker may have closed a connection that was unused for this long.
const DOUBTFUL_IDLE: Duration = Duration::from_secs(1);

pub enum Stream {
    Plain(TcpStream),
    Tls(SslStream<TcpStream>),
}

impl Stream {
    pub fn socket(&self) -> &TcpStream {
        match self {
            Self::Plain(socket) => socket,
            Self::Tls(stream) => stream.get_ref(),
        }
    }

    /// Reads until the buffer has this length. It keeps what it has read when it would block.
    fn fill(&mut self, buffer: &mut Vec<u8>, length: usize) -> io::Result<()> {
        let missing = (length - buffer.len()) as u64;
        match self {
            Self::Plain(socket) => socket.take(missing).read_to_end(buffer)?,
            Self::Tls(stream) => stream.take(missing).read_to_end(buffer)?,
        };
        if buffer.len() < length { Err(io::Error::other("it has closed the connection")) } else { Ok(()) }
    }

    fn write(&mut self, slices: &[IoSlice<'_>]) -> io::Result<usize> {
        match self {
            Self::Plain(socket) => socket.write_vectored(slices),
            Self::Tls(stream) => stream.write_vectored(slices),
        }
    }
}

struct Sent {
    ticket: Ticket,
    api: Api,
    version: i16,
    correlation_id: i32,
    at: Instant,
    patience: Duration,
}

pub struct Heard {
    pub ticket: Ticket,
    pub response: Response,
    pub throttle: Duration,
    /// `Some` if the time that it took was mostly the network's.
    pub round_trip: Option<Duration>,
}

pub struct Connection {
    stream: Stream,
    settings: Arc<SocketSettings>,
    pub versions: Versions,
    pub round_trip: Duration,
    /// Its session is about to end, so it takes no more requests after then.
    pub retires_at: Option<Instant>,
    correlation_id: i32,
    unanswered: VecDeque<Sent>,
    outgoing: Frames,
    incoming: Vec<u8>,
    /// That of the answer in `incoming`, once it has come.
    incoming_length: Option<usize>,
    has_been_used: bool,
    last_progress: Instant,
    muted_until: Option<Instant>,
}

impl Connection {
    pub fn new(stream: Stream, settings: &Arc<SocketSettings>) -> Self {
        Self {
            stream,
            settings: Arc::clone(settings),
            versions: Versions::default(),
            round_trip: Duration::ZERO,
            retires_at: None,
            correlation_id: 0,
            unanswered: VecDeque::new(),
            outgoing: Frames::default(),
            incoming: Vec::new(),
            incoming_length: None,
            has_been_used: false,
            last_progress: Instant::now(),
            muted_until: None,
        }
    }

    pub fn socket(&self) -> &TcpStream {
        self.stream.socket()
    }

    /// Waits for the answer, as far as the socket's time-out lets it. It is for setting the connection up.
    pub fn ask(&mut self, request: Request) -> Result<Response, String> {
        let version = if request.api() == Api::ApiVersions { 0 } else { self.version_for(&request)? };
        self.begin(Ticket::default(), request, version, Instant::now())?;
        let heard = if self.flush()? { self.receive(Instant::now())? } else { None };
        heard.map(|heard| heard.response).ok_or_else(|| "it does not answer".to_owned())
    }

    fn version_for(&self, request: &Request) -> Result<i16, String> {
        let lacks =
            || format!("it is too old for the router's {:?} request; set `data_path: librdkafka`", request.api());
        self.versions.for_request(request).ok_or_else(lacks)
    }

    /// Takes requests from the front, for as long as each leaves at once.
    pub fn send(&mut self, unsent: &mut VecDeque<(Ticket, Request)>, now: Instant) -> Result<(), String> {
        self.muted_until.take_if(|until| now >= *until);
        while self.flush()?
            && self.muted_until.is_none()
            && !self.is_retired(now)
            && let Some((_, request)) = unsent.front()
        {
            let version = self.version_for(request)?;
            let Some((ticket, request)) = unsent.pop_front() else { break };
            self.has_been_used = true;
            self.begin(ticket, request, version, now)?;
        }
        Ok(())
    }

    fn begin(&mut self, ticket: Ticket, request: Request, version: i16, now: Instant) -> Result<(), String> {
        let patience = match &request {
            Request::Fetch(fetch) => Duration::from_millis(fetch.max_wait_ms.max(0) as u64) + self.settings.timeout,
            Request::Produce(produce) => produce.timeout + self.settings.quick_timeout,
            _ => self.settings.quick_timeout,
        };
        if self.unanswered.is_empty() {
            self.last_progress = now;
        }
        self.correlation_id = self.correlation_id.wrapping_add(1) & i32::MAX;
        let (api, correlation_id) = (request.api(), self.correlation_id);
        self.unanswered.push_back(Sent { ticket, api, version, correlation_id, at: now, patience });
        let encoded = request.encode(version, correlation_id, &self.settings.client_id, &mut self.outgoing);
        encoded.map_err(|error| format!("a request for it cannot be encoded: {error}"))
    }

    /// Returns whether all has been written.
    fn flush(&mut self) -> Result<bool, String> {
        while !self.outgoing.is_empty() {
            match self.stream.write(&self.outgoing.slices()) {
                Ok(0) => return Err("it has closed the connection".to_owned()),
                Ok(count) => self.outgoing.advance(count),
                Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(false),
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => return Err(error.to_string()),
            }
            if self.unanswered.len() == 1 {
                self.last_progress = self.last_progress.max(Instant::now());
            }
        }
        Ok(true)
    }

    /// The next answer, if all of it has come.
    pub fn receive(&mut self, now: Instant) -> Result<Option<Heard>, String> {
        let Some(&Sent { api, version, correlation_id, at, patience, ticket }) = self.unanswered.front() else {
            return Ok(None);
        };
        let before = (self.incoming_length, self.incoming.len());
        let read = self.read_frame();
        if before != (self.incoming_length, self.incoming.len()) || read.is_ok() {
            self.last_progress = self.last_progress.max(now);
        }
        let frame = match read {
            Ok(frame) => frame,
            Err(error) if error.kind() != ErrorKind::WouldBlock => return Err(error.to_string()),
            Err(_) if now > self.last_progress + patience => {
                return Err(format!("it does not answer within {patience:?}"));
            }
            Err(_) => return Ok(None),
        };
        let decoded = Response::decode(api, version, frame.into()).filter(|(answered, ..)| *answered == correlation_id);
        let (_, response, throttle) = decoded.ok_or_else(|| format!("its answer to a {api:?} request is damaged"))?;
        self.unanswered.pop_front();
        if !throttle.is_zero() {
            // The broker reads nothing of the connection for that long.
            (self.muted_until, self.last_progress) = (Some(now + throttle), now + throttle);
        }
        let round_trip = (api == Api::Metadata).then(|| now.saturating_duration_since(at));
        Ok(Some(Heard { ticket, response, throttle, round_trip }))
    }

    fn read_frame(&mut self) -> io::Result<Vec<u8>> {
        let length = match self.incoming_length {
            Some(length) => length,
            None => {
                self.stream.fill(&mut self.incoming, size_of::<u32>())?;
                let length = self.incoming.drain(..).fold(0, |length, byte| length << 8 | usize::from(byte));
                let most = self.settings.largest_answer;
                if length > most {
                    let why =
                        format!("it sends an answer of {length} bytes, over `receive.message.max.bytes` ({most})");
                    return Err(io::Error::other(why));
                }
                self.incoming.reserve_exact(length);
                *self.incoming_length.insert(length)
            }
        };
        self.stream.fill(&mut self.incoming, length)?;
        self.incoming_length = None;
        Ok(std::mem::take(&mut self.incoming))
    }

    /// It is used at least once, however short its session is.
    fn is_retired(&self, now: Instant) -> bool {
        self.has_been_used && self.retires_at.is_some_and(|at| now >= at)
    }

    /// Whether it should be closed, which then loses nothing.
    pub fn is_spent(&mut self, now: Instant) -> bool {
        if !self.unanswered.is_empty() {
            return false;
        }
        let idle = now.saturating_duration_since(self.last_progress);
        let is_silent = |read: io::Result<()>| read.is_err_and(|error| error.kind() == ErrorKind::WouldBlock);
        self.is_retired(now)
            || idle > self.settings.idle
            || (idle > DOUBTFUL_IDLE && !is_silent(self.stream.fill(&mut Vec::new(), 1)))
    }

    pub fn muted_until(&self) -> Option<Instant> {
        self.muted_until
    }

    /// Its socket while an answer is due, and whether it has something to write.
    pub fn interest(&self) -> Option<(BorrowedFd<'_>, bool)> {
        (!self.unanswered.is_empty()).then(|| (self.socket().as_fd(), !self.outgoing.is_empty()))
    }

    pub fn into_unanswered(self) -> Vec<Ticket> {
        self.unanswered.iter().map(|sent| sent.ticket).collect()
    }
}
