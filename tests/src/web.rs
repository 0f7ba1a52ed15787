//! A small HTTP server on loopback, to stand in front of the registry or in for an identity provider.

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::Arc;
use std::thread;

use openssl::ssl::SslAcceptor;

#[derive(Clone, Debug, Default)]
pub struct Request {
    pub method: String,
    pub path: String,
    /// With their names in lower case.
    pub headers: HashMap<String, String>,
    pub body: String,
    /// The same, where it is no text.
    pub bytes: Vec<u8>,
}

impl Request {
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", String::as_str)
    }
}

/// Serves until the process ends, and returns its URL.
pub fn serve_web(
    tls: Option<SslAcceptor>,
    answer: impl Fn(&Request) -> (u16, String) + Send + Sync + 'static,
) -> String {
    serve_web_with(tls, "", answer)
}

/// Every answer has these header lines.
pub fn serve_web_with(
    tls: Option<SslAcceptor>,
    lines: &'static str,
    answer: impl Fn(&Request) -> (u16, String) + Send + Sync + 'static,
) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").expect("a free port");
    let url = format!("http{}://{}", if tls.is_some() { "s" } else { "" }, listener.local_addr().expect("its address"));
    let answer = Arc::new(answer);
    thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let (tls, answer) = (tls.clone(), Arc::clone(&answer));
            // A client that hangs up or fails its handshake is what some tests are about.
            thread::spawn(move || match tls {
                Some(tls) => tls.accept(stream).map_or(Ok(()), |stream| exchange(stream, lines, &*answer)),
                None => exchange(stream, lines, &*answer),
            });
        }
    });
    url
}

fn exchange(stream: impl Read + Write, lines: &str, answer: &impl Fn(&Request) -> (u16, String)) -> io::Result<()> {
    let mut stream = BufReader::new(stream);
    let head: Vec<_> = stream.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let [method, path, _] = head.first().map_or("", String::as_str).split(' ').collect::<Vec<_>>()[..] else {
        return Ok(());
    };
    let headers = head.iter().filter_map(|line| line.split_once(": "));
    let headers = headers.map(|(name, value)| (name.to_lowercase(), value.to_owned())).collect();
    let mut request = Request { method: method.to_owned(), path: path.to_owned(), headers, ..Request::default() };
    let length = request.header("content-length").parse().unwrap_or(0);
    stream.by_ref().take(length).read_to_end(&mut request.bytes)?;
    request.body = String::from_utf8_lossy(&request.bytes).into_owned();
    let (status, body) = answer(&request);
    write!(
        stream.get_mut(),
        "HTTP/1.1 {status} -\r\n{lines}Content-Length: {}\r\nConnection: close\r\n\r\n{body}",
        body.len()
    )
}
