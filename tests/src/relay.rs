//! Stands between a client and a broker on loopback. It counts what passes, and can delay requests, leave those for
//! metadata unanswered, and cut or stall connections.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, AtomicU16, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, Weak, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use crate::{free_ports, set};

const PRODUCE: [u8; 2] = [0, 0];
const FETCH: [u8; 2] = [0, 1];
const END_TRANSACTION: [u8; 2] = [0, 26];
const METADATA: [u8; 2] = [0, 3];
const DESCRIBE_CONFIGS: [u8; 2] = [0, 32];
const SASL_AUTHENTICATE: [u8; 2] = [0, 36];

#[derive(Default)]
pub struct Relay {
    pub address: String,
    broker_port: AtomicU16,
    drops_metadata: AtomicBool,
    round_trip_ms: AtomicU64,
    questions: AtomicU64,
    fetches: AtomicU64,
    logins: Mutex<String>,
    /// The clients' ends, each with whether it has carried records or ended a transaction.
    connections: Mutex<Vec<Weak<(TcpStream, AtomicBool)>>>,
    stalled_until: Mutex<Option<Instant>>,
}

impl Relay {
    /// It serves until the process ends.
    pub fn start() -> Arc<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").expect("a free port");
        let relay =
            Arc::new(Self { address: listener.local_addr().expect("its address").to_string(), ..Self::default() });
        let shared = Arc::clone(&relay);
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let relay = Arc::clone(&shared);
                thread::spawn(move || relay.serve(&Arc::new((client, AtomicBool::new(false)))));
            }
        });
        relay
    }

    /// The arguments that give a broker one more listener, behind this relay.
    pub fn listener_beside(&self, listeners: &str) -> Vec<String> {
        let ([port], plain) = (free_ports(), listeners.split(',').next().expect("a listener"));
        self.broker_port.store(port, Ordering::Relaxed);
        set(&[
            &format!("listeners={listeners},RELAYED://127.0.0.1:{port}"),
            &format!("advertised.listeners={plain},RELAYED://{}", self.address),
            "listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,RELAYED:PLAINTEXT",
        ])
    }

    pub fn drop_metadata(&self, drops: bool) {
        self.drops_metadata.store(drops, Ordering::Relaxed);
    }

    /// Every request, and every new connection, takes this much longer.
    pub fn set_round_trip(&self, time: Duration) {
        self.round_trip_ms.store(time.as_millis() as u64, Ordering::Relaxed);
    }

    /// How many requests have asked about topics or their settings.
    pub fn questions(&self) -> u64 {
        self.questions.load(Ordering::Relaxed)
    }

    pub fn fetches(&self) -> u64 {
        self.fetches.load(Ordering::Relaxed)
    }

    /// Every request to log in, as text. It has the client's id and, under PLAIN, its password.
    pub fn logins(&self) -> String {
        self.logins.lock().expect("the logins").clone()
    }

    /// A client hears no more of its requests, and those that are under way still reach the broker.
    pub fn cut(&self) -> usize {
        self.cut_if(|_| true)
    }

    /// The same, but it spares the group's connections.
    pub fn cut_data_connections(&self) -> usize {
        self.cut_if(|carries_data| carries_data)
    }

    fn cut_if(&self, is_chosen: impl Fn(bool) -> bool) -> usize {
        let mut connections = self.connections.lock().expect("the connections");
        connections.retain(|connection| connection.strong_count() > 0);
        let chosen = connections.iter().filter_map(Weak::upgrade).filter(|it| is_chosen(it.1.load(Ordering::Relaxed)));
        chosen.filter(|connection| connection.0.shutdown(Shutdown::Both).is_ok()).count()
    }

    /// Holds every request back until then, also if its client has given up meanwhile.
    pub fn stall(&self, until: Instant) {
        *self.stalled_until.lock().expect("the stall") = Some(until);
    }

    fn is_stalled(&self) -> bool {
        self.stalled_until.lock().expect("the stall").is_some_and(|until| Instant::now() < until)
    }

    fn round_trip(&self) -> Duration {
        Duration::from_millis(self.round_trip_ms.load(Ordering::Relaxed))
    }

    fn serve(&self, connection: &Arc<(TcpStream, AtomicBool)>) -> io::Result<()> {
        let (client, carries_data) = &**connection;
        self.connections.lock().expect("the connections").push(Arc::downgrade(connection));
        thread::sleep(self.round_trip());
        let broker = &TcpStream::connect(("127.0.0.1", self.broker_port.load(Ordering::Relaxed)))?;
        client.set_nodelay(true)?;
        broker.set_nodelay(true)?;
        let (under_way, arriving) = mpsc::channel::<(Instant, Vec<u8>)>();
        thread::scope(|scope| {
            scope.spawn(|| (io::copy(&mut { broker }, &mut { client }), client.shutdown(Shutdown::Both)));
            scope.spawn(move || {
                for (arrival, request) in arriving {
                    thread::sleep(arrival.saturating_duration_since(Instant::now()));
                    while self.is_stalled() {
                        thread::sleep(Duration::from_millis(5));
                    }
                    { broker }.write_all(&request)?;
                }
                broker.shutdown(Shutdown::Both)
            });
            while let Ok(request) = read_request(client) {
                let is = |key: [u8; 2]| request[4..].starts_with(&key);
                self.questions.fetch_add((is(METADATA) || is(DESCRIBE_CONFIGS)).into(), Ordering::Relaxed);
                self.fetches.fetch_add(is(FETCH).into(), Ordering::Relaxed);
                if is(SASL_AUTHENTICATE) {
                    self.logins.lock().expect("the logins").push_str(&String::from_utf8_lossy(&request));
                }
                carries_data.fetch_or(is(PRODUCE) || is(FETCH) || is(END_TRANSACTION), Ordering::Relaxed);
                if !(is(METADATA) && self.drops_metadata.load(Ordering::Relaxed)) {
                    let _ = under_way.send((Instant::now() + self.round_trip(), request));
                }
            }
            drop(under_way);
        });
        Ok(())
    }
}

/// With its length.
fn read_request(mut client: &TcpStream) -> io::Result<Vec<u8>> {
    let mut length = [0; 4];
    client.read_exact(&mut length)?;
    let mut request = length.to_vec();
    request.resize(4 + u32::from_be_bytes(length) as usize, 0);
    client.read_exact(&mut request[4..])?;
    Ok(request)
}
