//! Makes librdkafka clients, and collects what they report through callbacks.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rdkafka::admin::AdminClient;
use rdkafka::client::Client;
use rdkafka::config::{FromClientConfigAndContext, RDKafkaLogLevel};
use rdkafka::consumer::{BaseConsumer, Consumer as _, ConsumerContext, RebalanceProtocol};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode};
use rdkafka::producer::{BaseProducer, DeliveryResult, ProducerContext};
use rdkafka::types::RDKafkaRespErr;
use rdkafka::{ClientConfig, ClientContext, TopicPartitionList};
use router_config::{Connection, Mechanism};
use router_core::{Problem, Text, Throttle, Topic, nearest};
use tracing::{debug, info, warn};

use super::tokens;

pub type Consumer = BaseConsumer<Inbox>;
pub type Producer = BaseProducer<Inbox>;

/// How long a cluster has to answer at start.
pub const PATIENCE: Duration = Duration::from_secs(8);

pub trait HasClient: Send + Sync {
    fn client(&self) -> &Client<Inbox>;
}

impl HasClient for Consumer {
    fn client(&self) -> &Client<Inbox> {
        rdkafka::consumer::Consumer::client(self)
    }
}

impl HasClient for Producer {
    fn client(&self) -> &Client<Inbox> {
        rdkafka::producer::Producer::client(self)
    }
}

impl HasClient for AdminClient<Inbox> {
    fn client(&self) -> &Client<Inbox> {
        self.inner()
    }
}

pub fn create<T>(connection: &Connection, config: &ClientConfig, inbox: Inbox) -> Result<Arc<T>, Problem>
where
    T: FromClientConfigAndContext<Inbox> + HasClient + 'static,
{
    let client = create_without_token(config, inbox)?;
    if let Some(sasl) = &connection.sasl
        && sasl.mechanism == Mechanism::OauthBearer
    {
        tokens::supply(sasl, &client)?;
    }
    Ok(client)
}

pub fn create_without_token<T: FromClientConfigAndContext<Inbox>>(
    config: &ClientConfig,
    inbox: Inbox,
) -> Result<Arc<T>, Problem> {
    config.create_with_context(inbox).map(Arc::new).map_err(|error| {
        let reason = match error {
            KafkaError::ClientCreation(reason) => reason,
            KafkaError::ClientConfig(_, _, name, _) => format!("`{name}` is not valid"),
            other => other.to_string(),
        };
        Problem::invalid(format!("librdkafka refuses its properties: {reason}")).help("correct `properties` or `-X`")
    })
}

pub enum Rebalance {
    Assign(TopicPartitionList),
    Revoke(TopicPartitionList),
}

impl Rebalance {
    /// The group waits until this is called.
    pub fn answer(&self, consumer: &Consumer) -> KafkaResult<()> {
        match (self, consumer.rebalance_protocol()) {
            (Self::Assign(partitions), RebalanceProtocol::Cooperative) => consumer.incremental_assign(partitions),
            (Self::Assign(partitions), _) => consumer.assign(partitions),
            (Self::Revoke(partitions), RebalanceProtocol::Cooperative) => consumer.incremental_unassign(partitions),
            (Self::Revoke(_), _) => consumer.unassign(),
        }
    }
}

pub struct Inbox {
    /// `None` for a client whose owner reports failures itself.
    warnings: Option<Mutex<Throttle>>,
    last_error: Mutex<Option<(RDKafkaErrorCode, String, Instant)>>,
    /// They are answered later, so that a worker can drain without leaving its loop.
    pub rebalances: Mutex<VecDeque<Rebalance>>,
    pub is_closing: AtomicBool,
    /// `Some` for a client whose log is read and not shown.
    recording: Option<Mutex<Vec<String>>>,
}

impl Inbox {
    pub fn quiet() -> Self {
        Self {
            warnings: None,
            last_error: Mutex::default(),
            rebalances: Mutex::default(),
            is_closing: AtomicBool::new(false),
            recording: None,
        }
    }

    pub fn recording() -> Self {
        Self { recording: Some(Mutex::default()), ..Self::quiet() }
    }

    pub fn take_recording(&self) -> Vec<String> {
        self.recording.as_ref().map(|lines| std::mem::take(&mut *lines.lock())).unwrap_or_default()
    }

    pub fn warning() -> Self {
        Self { warnings: Some(Mutex::new(Throttle::new(3, Duration::from_secs(30)))), ..Self::quiet() }
    }

    /// The latest error, if it is recent enough to explain a failure.
    pub fn last_error(&self) -> Option<(RDKafkaErrorCode, String)> {
        let (code, reason, at) = self.last_error.lock().clone()?;
        (at.elapsed() < Duration::from_secs(60)).then_some((code, reason))
    }

    /// librdkafka's time-outs say nothing; the connection's error says why.
    pub fn explain(&self, error: &KafkaError) -> String {
        use RDKafkaErrorCode::{AllBrokersDown, BrokerTransportFailure, OperationTimedOut, WaitingForCoordinator};
        match (error.rdkafka_error_code(), self.last_error()) {
            (
                Some(AllBrokersDown | BrokerTransportFailure | OperationTimedOut | WaitingForCoordinator),
                Some((_, why)),
            ) => why,
            (Some(code), _) => code.to_string(),
            (None, _) => error.to_string(),
        }
    }

    fn warn(&self, text: &str) {
        match self.warnings.as_ref().and_then(|throttle| throttle.lock().admit(Instant::now())) {
            Some(_) => warn!(target: "librdkafka", "{}", Text(text)),
            None => debug!(target: "librdkafka", "{}", Text(text)),
        }
    }

    /// `level` is syslog's.
    pub fn log_line(&self, level: i32, facility: &str, text: &str) {
        let text = text.split_once("]: ").map_or(text, |(_thread, text)| text);
        match facility {
            _ if let Some(lines) = &self.recording => lines.lock().push(text.to_owned()),
            // These come only when the `debug` property asks for them.
            _ if level > RDKafkaLogLevel::Warning as i32 => info!(target: "librdkafka", "{facility} {}", Text(text)),
            // The first is repeated as an error, the second is about properties for the other client,
            // and the third is an abort, which is routine.
            "FAIL" | "CONFWARN" | "TXNERR" => debug!(target: "librdkafka", "{}", Text(text)),
            // Records are being skipped, which must never go unseen.
            "OFFSET" => warn!(target: "librdkafka", "{}", Text(text)),
            _ => self.warn(text),
        }
    }
}

impl ClientContext for Inbox {
    fn log(&self, level: RDKafkaLogLevel, facility: &str, text: &str) {
        self.log_line(level as i32, facility, text);
    }

    fn error(&self, error: KafkaError, reason: &str) {
        // Under TLS 1.3, a client's certificate is refused only after the handshake, as a lost connection.
        let code = if reason.contains("SSL alert") { Some(RDKafkaErrorCode::SSL) } else { error.rdkafka_error_code() };
        let code = code.unwrap_or(RDKafkaErrorCode::Unknown);
        if code != RDKafkaErrorCode::AllBrokersDown {
            // A refusal explains the lost connections that follow it.
            let is_refusal = |code| matches!(code, RDKafkaErrorCode::Authentication | RDKafkaErrorCode::SSL);
            let mut last = self.last_error.lock();
            if is_refusal(code)
                || !last.as_ref().is_some_and(|(last, _, at)| is_refusal(*last) && at.elapsed() < PATIENCE)
            {
                *last = Some((code, reason.to_owned(), Instant::now()));
            }
            self.warn(reason);
        }
    }

    fn stats_raw(&self, statistics: &[u8]) {
        info!(target: "librdkafka", "{}", Text(&String::from_utf8_lossy(statistics)));
    }
}

impl ProducerContext for Inbox {
    type DeliveryOpaque = usize;

    /// The producer reads its reports by the batch. Only those of a producer that is closing come here.
    fn delivery(&self, _: &DeliveryResult<'_>, _: usize) {}
}

impl ConsumerContext for Inbox {
    fn rebalance(&self, consumer: &Consumer, kind: RDKafkaRespErr, partitions: &mut TopicPartitionList) {
        let rebalance = match kind {
            RDKafkaRespErr::RD_KAFKA_RESP_ERR__ASSIGN_PARTITIONS => Rebalance::Assign(partitions.clone()),
            _ => Rebalance::Revoke(partitions.clone()),
        };
        if self.is_closing.load(Ordering::Relaxed) {
            // The consumer is going away, whatever the answer.
            let _ = rebalance.answer(consumer);
        } else {
            self.rebalances.lock().push_back(rebalance);
        }
    }
}

/// Waits for a cluster's first answer, and returns its id. `poll` serves the client's errors.
pub fn reach(client: &Client<Inbox>, connection: &Connection, poll: impl Fn()) -> Result<Option<String>, Problem> {
    let deadline = Instant::now() + PATIENCE;
    let mut wait = Duration::from_millis(250);
    loop {
        // This waits for metadata without asking for that of every topic.
        if let Some(id) = client.fetch_cluster_id(wait) {
            return Ok(Some(id));
        }
        let Err(error) = client.fetch_metadata(None, wait) else { return Ok(client.fetch_cluster_id(wait)) };
        poll();
        let (brokers, why) = (&connection.brokers, client.context().explain(&error));
        let (what, help) = match client.context().last_error().map(|(code, _)| code) {
            Some(RDKafkaErrorCode::Authentication) => ("refuses the credentials", "check the settings under `sasl`"),
            Some(RDKafkaErrorCode::SSL) if why.contains("certificate verify failed") => (
                "has a certificate that is not trusted",
                "give its authority's certificate as `tls.ca`, and use an address that the certificate names",
            ),
            Some(RDKafkaErrorCode::SSL) if why.contains("alert") => {
                ("refuses the TLS handshake", "give a `tls.cert` and a `tls.key` that it trusts")
            }
            _ => {
                wait = (wait * 2).min(deadline.saturating_duration_since(Instant::now()) / 2);
                if wait >= Duration::from_millis(100) {
                    continue;
                }
                return Err(Problem::failed(format!("cannot reach Kafka at `{brokers}`: {why}"))
                    .help("check the address and the security settings, and that a broker is running there"));
            }
        };
        return Err(Problem::failed(format!("Kafka at `{brokers}` {what}: {why}")).help(help));
    }
}

/// The demo's broker names a controller that does not exist, so an admin request to it only times out.
pub fn has_admin_api(client: &Client<Inbox>) -> bool {
    !client.fetch_cluster_id(Duration::ZERO).is_some_and(|id| id.starts_with("mockCluster"))
}

/// For a question that a sound cluster would have answered.
pub fn unanswered(message: impl std::fmt::Display) -> Problem {
    Problem::failed(message).help("check the cluster's health")
}

/// Why a topic cannot be used, if the broker's answer is final.
pub fn absence(topic: &Topic, error: RDKafkaErrorCode) -> Option<Problem> {
    match error {
        RDKafkaErrorCode::UnknownTopicOrPartition | RDKafkaErrorCode::UnknownTopic | RDKafkaErrorCode::InvalidTopic => {
            Some(Problem::failed(format!("the topic `{topic}` does not exist")))
        }
        RDKafkaErrorCode::TopicAuthorizationFailed => Some(
            Problem::failed(format!("the cluster's ACLs refuse the topic `{topic}`"))
                .help("allow this principal to describe it, and to read or write it"),
        ),
        _ => None,
    }
}

/// Gives a missing topic its remedy, with the likeliest of the cluster's topics.
pub fn suggest(client: &Client<Inbox>, topic: &Topic, problem: Problem, remedy: &str) -> Problem {
    if problem.help.is_some() {
        return problem;
    }
    let metadata = client.fetch_metadata(None, Duration::from_secs(2)).ok();
    let names = metadata.iter().flat_map(|metadata| metadata.topics()).map(|other| other.name());
    let is_close = |name: &&str| *name != topic.as_str() && strsim::damerau_levenshtein(name, topic.as_str()) <= 2;
    match nearest(topic.as_str(), names.filter(is_close)) {
        Some(near) => problem.help(format!("did you mean `{near}`? If not, {remedy}")),
        None => problem.help(remedy),
    }
}
