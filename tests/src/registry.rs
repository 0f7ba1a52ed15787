//! A real schema registry, run by `scripts/registry`, and Confluent's Python serializers to use it with.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::sync::{LazyLock, Mutex};

use serde_json::{Value, json};

use crate::{Broker, Request, free_ports, root, serve_web};

pub struct Registry {
    pub url: String,
    /// It stops the registry when this process dies.
    _script: Option<Child>,
}

impl Registry {
    pub fn shared() -> &'static Self {
        static SHARED: LazyLock<Registry> = LazyLock::new(Registry::start);
        &SHARED
    }

    /// Another, with ids of its own.
    pub fn second() -> &'static Self {
        static SECOND: LazyLock<Registry> = LazyLock::new(Registry::start);
        &SECOND
    }

    fn start() -> Self {
        (0..3).find_map(|_| Self::try_start()).expect("the registry does not start")
    }

    fn try_start() -> Option<Self> {
        let [port] = free_ports();
        let mut script = Command::new(root().join("scripts/registry"))
            .args(["--until-eof", "--port", &port.to_string()])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .expect("scripts/registry runs");
        let mut line = String::new();
        BufReader::new(script.stdout.as_mut().expect("its stdout")).read_line(&mut line).expect("its first line");
        let Some((_, url)) = line.trim().rsplit_once(' ') else {
            script.wait().expect("its status");
            return None;
        };
        Some(Self { url: url.to_owned(), _script: Some(script) })
    }

    /// The same registry behind a proxy that gives each schema a GUID, which Apicurio's Confluent API lacks. As in
    /// Confluent's own, the answer for a GUID has no id.
    pub fn with_guids(&'static self) -> Self {
        const START: &str = "00000000-0000-4000-8000-";
        let url = serve_web(None, |request| {
            let path = request.path.replace(&format!("/schemas/guids/{START}"), "/schemas/ids/");
            let (status, body) = self.answer(&Request { path, ..request.clone() });
            let Ok(Value::Object(mut answer)) = serde_json::from_str(&body) else { return (status, body) };
            if request.path.contains(START) {
                answer.remove("id");
            } else if let Some(id) = answer.get("id").and_then(Value::as_u64) {
                answer.insert("guid".to_owned(), format!("{START}{id:012}").into());
            }
            (status, Value::Object(answer).to_string())
        });
        Self { url, _script: None }
    }

    /// Passes a request on, as a proxy in front of it would.
    pub fn answer(&self, request: &Request) -> (u16, String) {
        let agent: ureq::Agent = ureq::Agent::config_builder().http_status_as_error(false).proxy(None).build().into();
        let sent = ureq::http::Request::builder().method(&*request.method).uri(format!("{}{}", self.url, request.path));
        let sent = sent.header("Content-Type", "application/vnd.schemaregistry.v1+json").body(&request.body);
        let mut response = agent.run(sent.expect("a request")).expect("the registry answers");
        (response.status().as_u16(), response.body_mut().read_to_string().expect("a body"))
    }

    #[track_caller]
    pub fn call(&self, method: &str, path: &str, body: &str) -> Value {
        let (method, path, body) = (method.to_owned(), path.to_owned(), body.to_owned());
        let (status, body) = self.answer(&Request { method, path, body, ..Request::default() });
        assert_eq!(status, 200, "{body}");
        serde_json::from_str(&body).expect("JSON")
    }

    pub fn latest(&self, subject: &str) -> Value {
        let version = self.call("GET", &format!("/subjects/{subject}/versions/latest"), "");
        serde_json::from_str(version["schema"].as_str().expect("a schema")).expect("JSON")
    }

    /// `confluent_peer.py` says what an order holds.
    pub fn write(&self, broker: &Broker, topic: &str, order: &Value) {
        // Apicurio can answer 409 when two subjects are given the same new schema at once.
        static REGISTERING: Mutex<()> = Mutex::new(());
        let _alone = REGISTERING.lock();
        self.peer("write", broker, topic, order);
    }

    /// Reads with the serializers of the order that wrote its source.
    pub fn read(&self, broker: &Broker, topic: &str, order: &Value) -> Vec<Value> {
        let mut order = order.clone();
        order.as_object_mut().expect("an order").remove("values");
        self.peer("read", broker, topic, &order).lines().map(|line| serde_json::from_str(line).expect("JSON")).collect()
    }

    pub fn read_avro(&self, broker: &Broker, topic: &str) -> Vec<Value> {
        self.read(broker, topic, &json!({}))
    }

    fn peer(&self, command: &str, broker: &Broker, topic: &str, order: &Value) -> String {
        let mut peer = Command::new("python")
            .arg(root().join("tests/registry/confluent_peer.py"))
            .args([command, &broker.address, &self.url, topic])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .expect("scripts/test puts Python on the PATH");
        peer.stdin.take().expect("its stdin").write_all(order.to_string().as_bytes()).expect("it reads");
        let output = peer.wait_with_output().expect("its output");
        assert!(output.status.success(), "Confluent's client fails; its errors are above");
        String::from_utf8(output.stdout).expect("text")
    }
}
