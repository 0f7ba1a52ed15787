//! Chooses between the router's own client and librdkafka for a job's records, and says why.

use router_config::{Compression, Connection, DataPath, Job};
use router_core::Problem;
use router_protocol::messages::Api;

use super::client_settings;

#[derive(Clone, Debug)]
pub struct ChosenPath {
    pub uses_batches: bool,
    pub cause: String,
}

impl ChosenPath {
    /// By the job alone. It connects to nothing.
    pub fn of(job: &Job) -> Result<Self, Problem> {
        let of_input = job.kafka_input().and_then(|input| client_settings::unhonoured(&input.connection, None));
        let of_output =
            job.kafka_outputs().find_map(|(.., it)| client_settings::unhonoured(&it.connection, Some(it.compression)));
        match (job.data_path, of_input.or(of_output)) {
            (DataPath::Librdkafka, _) => {
                Self::fall_back(job, Problem::invalid("the job asks for it").help("use `auto`"))
            }
            (_, Some(property)) => {
                let problem = Problem::invalid(format!("only librdkafka honours the property `{}`", property.name));
                Self::fall_back(job, problem.help("remove the property").at(property.place.clone()))
            }
            (DataPath::Batches, None) => Ok(Self { uses_batches: true, cause: "the job asks for it".to_owned() }),
            (DataPath::Auto, None) => Ok(Self { uses_batches: true, cause: "it is the default".to_owned() }),
        }
    }

    /// Asks the job's clusters, which are known to be up, whether they are new enough.
    pub fn confirm(self, job: &Job) -> Result<Self, Problem> {
        let input = job.kafka_input().map(|input| &input.connection);
        let outputs = job.kafka_outputs().map(|(.., output)| &output.connection).filter(|it| Some(*it) != input);
        for connection in input.into_iter().chain(outputs).filter(|_| self.uses_batches) {
            if let Err(problem) = check_versions(connection) {
                return Self::fall_back(job, problem);
            }
        }
        Ok(self)
    }

    fn fall_back(job: &Job, problem: Problem) -> Result<Self, Problem> {
        let preserves = job.kafka_outputs().any(|(.., output)| output.compression == Compression::Preserve);
        let (what, other) = match (job.data_path, preserves) {
            (DataPath::Batches, _) => ("`data_path: batches` is not possible", "use `data_path: auto`"),
            (_, true) => ("`compression: preserve` does not work with librdkafka", "name a codec"),
            _ => return Ok(Self { uses_batches: false, cause: problem.message }),
        };
        let help = format!("{}, or {other}", problem.help.as_deref().unwrap_or_default());
        Err(Problem { message: format!("{what}: {}", problem.message), ..problem }.help(help))
    }

    pub fn name(&self) -> &'static str {
        if self.uses_batches { "batches" } else { "librdkafka" }
    }
}

fn check_versions(connection: &Connection) -> Result<(), Problem> {
    const NEEDED: [Api; 5] = [Api::Metadata, Api::ListOffsets, Api::Fetch, Api::Produce, Api::InitProducerId];
    const TRIES: usize = 3;
    let (dialer, brokers) = (client_settings::dialer(connection)?, &connection.brokers);
    let mut why = String::new();
    let addresses = client_settings::cluster(connection).bootstrap;
    for address in addresses.iter().cycle().take(TRIES * addresses.len()) {
        match dialer.dial(address).map(|connection| connection.versions) {
            Ok(versions) if NEEDED.iter().all(|&api| versions.of(api).is_some()) => return Ok(()),
            Ok(_) => {
                let problem = Problem::failed(format!("the brokers at `{brokers}` are older than Kafka 2.5"));
                return Err(problem.help("upgrade them"));
            }
            Err(error) => why = error,
        }
    }
    Err(Problem::failed(format!("only librdkafka can connect to `{brokers}`: {why}"))
        .help("check the security settings"))
}
