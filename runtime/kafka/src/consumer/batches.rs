//! The router's own fetcher, on its connections. librdkafka stays in the group, with every partition paused.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::task::Waker;
use std::time::Instant;

use anyhow::Result;
use router_config::KafkaInput;
use router_core::{EncodedBatch, Fetched, Metrics, Problem, TopicPartition};
use router_protocol::{Fetcher, News};

use super::fetch_state::{FetchState, Interruption};
use crate::client_settings;
use crate::network::{Network, Sockets};

pub struct BatchFetcher {
    pub fetcher: Fetcher,
    network: Network,
}

impl BatchFetcher {
    pub fn new(input: &KafkaInput, allowance: usize, metrics: &Arc<Metrics>, waker: &Waker) -> Result<Self, Problem> {
        let (cluster, fetching) =
            (client_settings::cluster(&input.connection), client_settings::fetching(input, allowance));
        Ok(Self {
            fetcher: Fetcher::new(cluster, fetching, Instant::now()),
            network: Network::new(client_settings::dialer(&input.connection)?, "input", metrics, waker),
        })
    }

    pub fn receive(&mut self) {
        self.network.receive(&mut self.fetcher, Instant::now());
    }

    pub fn send(&mut self) {
        self.fetcher.round_trip = self.network.round_trip();
        self.network.send(&mut self.fetcher, Instant::now());
    }

    pub fn watch<'a>(&'a self, sockets: &mut Sockets<'a>) {
        self.network.watch(sockets);
    }

    /// What is in `fetched` when this fails was read before the error, and is good.
    pub fn read(
        &mut self,
        mut wanted_bytes: usize,
        assigned: &mut BTreeMap<TopicPartition, FetchState>,
        fetched: &mut Vec<(TopicPartition, Fetched)>,
        interruptions: &mut Vec<Interruption>,
    ) -> Result<()> {
        while (wanted_bytes > 0 || fetched.is_empty())
            && let Some((partition, news)) = self.fetcher.take(wanted_bytes)
        {
            wanted_bytes = wanted_bytes.saturating_sub(news.iter().map(News::size).sum());
            if let Some(state) = assigned.get_mut(&partition) {
                state.take_news(&partition, news, fetched, interruptions)?;
            }
        }
        Ok(())
    }
}

impl FetchState {
    fn take_news(
        &mut self,
        partition: &TopicPartition,
        all: Vec<News>,
        fetched: &mut Vec<(TopicPartition, Fetched)>,
        interruptions: &mut Vec<Interruption>,
    ) -> Result<(), Problem> {
        let (origin, end) = (self.origin(partition), self.end.unwrap_or(i64::MAX));
        for news in all {
            match news {
                _ if !self.is_reading => break,
                News::Restarted(offset) => fetched.push((partition.clone(), self.restart(offset))),
                News::OutOfRange(offset) => {
                    self.is_reading = false;
                    interruptions.push(Interruption::OutOfRange(partition.clone(), offset));
                }
                News::Failed(problem) => return Err(problem),
                _ if self.is_at_end() => {}
                News::Batch(mut batch) => {
                    self.next = Some(batch.next_offset().min(end));
                    batch.clip(0..end);
                    let batch = EncodedBatch::new(origin.clone(), batch.detached());
                    match fetched.last_mut() {
                        Some((of, Fetched::Encoded(batches))) if of == partition => batches.push(batch),
                        _ => fetched.push((partition.clone(), Fetched::Encoded(vec![batch]))),
                    }
                }
                News::Reached(offset) => {
                    fetched.push((partition.clone(), Fetched::Reached(*self.next.insert(offset.min(end)))));
                }
            }
            if self.is_reading && self.is_at_end() {
                self.is_reading = false;
                fetched.extend(self.next.map(|next| (partition.clone(), Fetched::Reached(next))));
                interruptions.push(Interruption::AtEnd(partition.clone()));
            }
        }
        Ok(())
    }
}
