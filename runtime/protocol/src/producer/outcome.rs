//! What each of a broker's answers to a batch means.

use router_core::{CommitError, Problem, Rejection, Topic};

use super::sequencer::Outcome;
use super::transactions::refusal;
use crate::messages::{Appended, Refused, ResponseError, explain};

/// By what it bears on.
pub enum Meaning {
    /// With the reason, if it is an outage.
    Batch(Outcome, Option<String>),
    Transaction(CommitError),
    /// No retry will mend it.
    Producer(Problem),
}

pub fn meaning(topic: &Topic, answer: Result<Appended, Refused>, is_transactional: bool) -> Meaning {
    use ResponseError::*;
    let Refused { error, records } = match answer {
        Ok(appended) => return Meaning::Batch(Outcome::Written(appended), None),
        Err(refused) => refused,
    };
    let why = explain(error);
    let rejection = |too_large| {
        let blame = |own: &str| format!("the broker refused it: {}", if own.is_empty() { &why } else { own });
        let culprits = records.iter().map(|(index, own)| (*index, blame(own))).collect();
        Rejection { why: blame(""), too_large, culprits, spares_transaction: true }
    };
    let refused = |help| Meaning::Producer(Problem::failed(format!("`{topic}` refuses every write: {why}")).help(help));
    let outcome = match error {
        DuplicateSequenceNumber => Outcome::Written(Appended::default()),
        MessageTooLarge | RecordListTooLarge => Outcome::Rejected(rejection(true)),
        InvalidRecord | InvalidTimestamp => Outcome::Rejected(rejection(false)),
        CorruptMessage => Outcome::Corrupt(rejection(false)),
        OutOfOrderSequenceNumber | UnknownProducerId => Outcome::OutOfOrder,
        InvalidProducerEpoch if !is_transactional => Outcome::OutOfOrder,
        InvalidProducerEpoch | ProducerFenced | InvalidTxnState | InvalidProducerIdMapping if is_transactional => {
            return Meaning::Transaction(CommitError::Fenced(why));
        }
        TransactionAbortable if is_transactional => return Meaning::Transaction(CommitError::Abort(why)),
        TransactionalIdAuthorizationFailed if is_transactional => return Meaning::Transaction(refusal(error)),
        UnsupportedCompressionType => {
            return refused("set `output.kafka.compression` to a codec that the broker takes, or `none`");
        }
        UnsupportedForMessageFormat | UnsupportedVersion => {
            return refused("the router needs the message format of Kafka 0.11 or later");
        }
        // A leader that waits for its followers can answer with many an error after it has appended the batch.
        _ => return Meaning::Batch(Outcome::Failed { may_have_landed: true }, Some(why)),
    };
    Meaning::Batch(outcome, None)
}
