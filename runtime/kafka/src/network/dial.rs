//! Makes a connection that is ready for requests: connects, shakes hands, learns the versions and authenticates.
//!
//! Each step waits, so it runs away from the worker's thread.

use std::io;
use std::net::{SocketAddr, TcpStream, ToSocketAddrs};
use std::sync::Arc;
use std::time::{Duration, Instant};

use kafka_protocol::messages::ApiVersionsRequest;
use openssl::ssl::SslConnector;
use openssl::x509::verify::X509CheckFlags;
use router_config::Sasl;
use router_core::Problem;
use router_protocol::Backoff;
use router_protocol::messages::{Request, Response, explain};
use router_security::Certificates;
use socket2::{Domain, Socket, Type};

use super::connection::{Connection, Stream};
use super::sasl;

/// How much of a session's lifetime a connection is used for.
const SESSION_SHARE: f64 = 0.85;

pub struct SocketSettings {
    pub client_id: String,
    /// How long a broker may be silent, beyond the time that a request allows it.
    pub timeout: Duration,
    /// The same for a request that a broker answers at once. Another broker may be able to.
    pub quick_timeout: Duration,
    pub setup_timeout: Duration,
    pub idle: Duration,
    pub reconnect: Backoff,
    pub largest_answer: usize,
    pub send_buffer: Option<usize>,
    pub receive_buffer: Option<usize>,
    pub keeps_alive: bool,
    pub has_no_delay: bool,
    /// `None` takes both.
    pub family: Option<Domain>,
    pub verifies_hostname: bool,
}

pub struct Dialer {
    pub(super) settings: Arc<SocketSettings>,
    tls: Option<SslConnector>,
    sasl: Option<Arc<Sasl>>,
}

impl Dialer {
    pub fn new(connection: &router_config::Connection, settings: SocketSettings) -> Result<Self, Problem> {
        let tls = connection.tls.as_deref().map(|tls| Certificates::read(tls)?.connector()).transpose()?;
        Ok(Self { settings: Arc::new(settings), tls, sasl: connection.sasl.clone() })
    }

    /// No error shows a secret.
    pub fn dial(&self, address: &str) -> Result<Connection, String> {
        let socket = self.connect(address).map_err(|error| error.to_string())?;
        let stream = match &self.tls {
            None => Stream::Plain(socket),
            Some(connector) => {
                let host = address.rsplit_once(':').map_or(address, |(host, _)| host).trim_matches(['[', ']']);
                let tls = connector.configure().map(|tls| tls.verify_hostname(self.settings.verifies_hostname));
                // As in Kafka's other clients, a name may end in a dot, and a wildcard may be part of a label.
                let tls = tls.and_then(|tls| tls.into_ssl(host.trim_end_matches('.')));
                let mut tls = tls.map_err(|error| error.to_string())?;
                tls.param_mut().set_hostflags(X509CheckFlags::empty());
                Stream::Tls(tls.connect(socket).map_err(|error| error.to_string())?)
            }
        };
        let (mut connection, asked) = (Connection::new(stream, &self.settings), Instant::now());
        connection.versions = match connection.ask(Request::ApiVersions(ApiVersionsRequest::default()))? {
            Response::ApiVersions(versions) => versions.map_err(explain)?,
            _ => return Err("it does not give its versions".to_owned()),
        };
        connection.round_trip = asked.elapsed();
        if let Some(settings) = &self.sasl {
            let lifetime = sasl::authenticate(&mut connection, settings)?;
            connection.retires_at = lifetime.and_then(|lifetime| asked.checked_add(lifetime.mul_f64(SESSION_SHARE)));
        }
        connection.socket().set_nonblocking(true).map_err(|error| error.to_string())?;
        Ok(connection)
    }

    /// Tries each address that the name has.
    fn connect(&self, address: &str) -> io::Result<TcpStream> {
        let mut result = Err(io::Error::other("its name has no address of the family in `broker.address.family`"));
        for address in address.to_socket_addrs()? {
            if result.is_err() && self.settings.family.is_none_or(|family| family == Domain::for_address(address)) {
                result = self.connect_to(address);
            }
        }
        result
    }

    fn connect_to(&self, address: SocketAddr) -> io::Result<TcpStream> {
        let (settings, socket) = (&self.settings, Socket::new(Domain::for_address(address), Type::STREAM, None)?);
        socket.set_keepalive(settings.keeps_alive)?;
        socket.set_tcp_nodelay(settings.has_no_delay)?;
        if let Some(bytes) = settings.send_buffer {
            socket.set_send_buffer_size(bytes)?;
        }
        if let Some(bytes) = settings.receive_buffer {
            socket.set_recv_buffer_size(bytes)?;
        }
        socket.connect_timeout(&address.into(), settings.setup_timeout)?;
        socket.set_read_timeout(Some(settings.setup_timeout))?;
        socket.set_write_timeout(Some(settings.setup_timeout))?;
        Ok(socket.into())
    }
}
