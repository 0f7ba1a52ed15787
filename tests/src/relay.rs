//! Stands between a client and a broker on loopback. It counts the client's requests, and can delay them or leave
//! those for metadata unanswered.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, AtomicU16, AtomicU64, Ordering};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use crate::{free_ports, set};

const METADATA: [u8; 2] = [0, 3];
const DESCRIBE_CONFIGS: [u8; 2] = [0, 32];

#[derive(Default)]
pub struct Relay {
    pub address: String,
    broker_port: AtomicU16,
    drops_metadata: AtomicBool,
    round_trip_ms: AtomicU64,
    questions: AtomicU64,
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
                thread::spawn(move || relay.serve(&client));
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

    fn round_trip(&self) -> Duration {
        Duration::from_millis(self.round_trip_ms.load(Ordering::Relaxed))
    }

    fn serve(&self, client: &TcpStream) -> io::Result<()> {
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
                    { broker }.write_all(&request)?;
                }
                broker.shutdown(Shutdown::Both)
            });
            while let Ok(request) = read_request(client) {
                let is = |key: [u8; 2]| request[4..].starts_with(&key);
                self.questions.fetch_add((is(METADATA) || is(DESCRIBE_CONFIGS)).into(), Ordering::Relaxed);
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
