//! Stands between a client and a broker on loopback, and can leave the client's Metadata requests unanswered.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU16, Ordering};
use std::thread;

const METADATA: [u8; 2] = [0, 3];

#[derive(Default)]
pub struct Relay {
    pub address: String,
    broker_port: AtomicU16,
    drops_metadata: AtomicBool,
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

    pub fn lead_to(&self, broker_port: u16) {
        self.broker_port.store(broker_port, Ordering::Relaxed);
    }

    pub fn drop_metadata(&self, drops: bool) {
        self.drops_metadata.store(drops, Ordering::Relaxed);
    }

    fn serve(&self, client: &TcpStream) -> io::Result<()> {
        let broker = TcpStream::connect(("127.0.0.1", self.broker_port.load(Ordering::Relaxed)))?;
        thread::scope(|scope| {
            scope.spawn(|| (io::copy(&mut &broker, &mut { client }), client.shutdown(Shutdown::Both)));
            while self.pass_request(client, &broker).is_ok() {}
            broker.shutdown(Shutdown::Both)
        })
    }

    fn pass_request(&self, mut client: &TcpStream, mut broker: &TcpStream) -> io::Result<()> {
        let mut length = [0; 4];
        client.read_exact(&mut length)?;
        let mut request = vec![0; u32::from_be_bytes(length) as usize];
        client.read_exact(&mut request)?;
        if request.starts_with(&METADATA) && self.drops_metadata.load(Ordering::Relaxed) {
            return Ok(());
        }
        broker.write_all(&[&length[..], &request].concat())
    }
}
