//! The workload: JSON trades of about 250 bytes, of which half are on the NYSE.

use std::time::UNIX_EPOCH;

use wasm_router_tests::{Record, Writer};

use crate::encodings::Encoding;

pub const PARTITIONS: i32 = 12;

/// SplitMix64, so that every run has the same varied content.
fn random(seed: u64) -> u64 {
    let mixed = seed.wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let mixed = (mixed ^ (mixed >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    mixed ^ (mixed >> 31)
}

pub fn is_nyse(number: u64) -> bool {
    random(number * 8).is_multiple_of(2)
}

pub fn trade(number: u64) -> Record {
    let [a, b, c, d, e] = [1, 2, 3, 4, 5].map(|draw| random(number * 8 + draw));
    let pick = |choices: &[&'static str], draw: u64| choices[(draw % choices.len() as u64) as usize];
    let symbol: String =
        (0..4).map(|letter| char::from(b'A' + ((random(a % 500) >> (letter * 8)) % 26) as u8)).collect();
    let market = if is_nyse(number) { "nyse" } else { pick(&["nasdaq", "lse", "xetra"], b) };
    let (side, kind) = (pick(&["buy", "sell"], b >> 8), pick(&["limit", "market", "stop-limit", "iceberg"], b >> 16));
    let (price, cents, quantity, account) = (c % 2000, (c >> 16) % 100, (c >> 24) % 10_000, (c >> 40) % 100_000);
    let time = 1_700_000_000_000 + number as i64;
    let value = format!(
        r#"{{"trade_id":"{d:016x}{e:016x}","symbol":"{symbol}","side":"{side}","price":{price}.{cents:02},"quantity":{quantity},"marketid":"{market}","account":"institutional-account-{account:05}","order_type":"{kind}","executed_at":{time},"settlement":"regular-way-t1"}}"#
    );
    Record::new(value)
        .partition((number % PARTITIONS as u64) as i32)
        .at(time)
        .key(symbol)
        .header("trace-id", format!("{:016x}", d ^ e))
        .header("source", pick(&["gateway-east", "gateway-west"], b >> 24))
}

/// Which accounts the trades name.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Accounts {
    Few,
    /// Any of this many, which are also written as a table. The even ones are gold.
    InTable(u64),
    /// One trade in this many names a new one, and the others an earlier one of their partition.
    Repeated(u64),
}

pub const ACCOUNT: &str = "institutional-account-";

pub fn table_of(topic: &str) -> String {
    format!("{topic}.accounts")
}

fn account(number: u64) -> Record {
    let (tier, [name, limit]) = (["gold", "silver"][number as usize % 2], [1, 2].map(|draw| random(number * 8 + draw)));
    Record::new(format!(r#"{{"name":"{name:016x}","tier":"{tier}","limit":{}}}"#, limit % 1_000_000))
        .key(format!("{ACCOUNT}{number:08}"))
        .partition((number % PARTITIONS as u64) as i32)
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Workload {
    pub records: u64,
    pub partitions: i32,
    /// In milliseconds since 1970.
    pub written_at: i64,
    /// About how many bytes of notes each trade has besides.
    pub padding: usize,
    /// Each trade is a batch of its own.
    pub is_unbatched: bool,
    /// One trade in a hundred is older than the destination allows.
    pub has_stale: bool,
    /// Their timestamps are years old, so the router keeps one batch in flight for a partition.
    pub is_old: bool,
    pub encoding: Encoding,
    pub accounts: Accounts,
}

impl Workload {
    pub fn of(records: u64) -> Self {
        let written_at = UNIX_EPOCH.elapsed().expect("a clock").as_millis() as i64;
        Self {
            records,
            written_at,
            partitions: PARTITIONS,
            padding: 0,
            is_unbatched: false,
            has_stale: false,
            is_old: false,
            encoding: Encoding::Json,
            accounts: Accounts::Few,
        }
    }

    pub fn write(self, brokers: &str, topic: &str) {
        let settings: &[_] = if self.is_unbatched { &[("batch.num.messages", "1")] } else { &[] };
        let writer = Writer::new(brokers, settings);
        self.trades().for_each(|trade| writer.send(topic, &trade));
        if let Accounts::InTable(count) = self.accounts {
            let table = table_of(topic);
            (0..count).for_each(|number| writer.send(&table, &account(number)));
        }
        writer.flush();
    }

    pub fn is_stale(self, number: u64) -> bool {
        self.has_stale && random(number * 8 + 6).is_multiple_of(100)
    }

    pub fn trades(self) -> impl Iterator<Item = Record> {
        (0..self.records).map(move |number| self.trade(number))
    }

    fn account(self, number: u64) -> Option<u64> {
        let (draw, partitions) = (random(number * 8 + 7), self.partitions as u64);
        let (turn, partition) = (number / partitions, number % partitions);
        match self.accounts {
            Accounts::Few => None,
            Accounts::InTable(count) => Some(draw % count),
            Accounts::Repeated(times) if turn.is_multiple_of(times) => Some(turn / times * partitions + partition),
            Accounts::Repeated(times) => Some(draw % (turn / times + 1) * partitions + partition),
        }
    }

    fn trade(self, number: u64) -> Record {
        const WORDS: [&str; 8] = ["filled", "partly", "desk", "client", "order", "venue", "limit", "at"];
        let mut record = trade(number).partition((number % self.partitions as u64) as i32);
        if self.is_stale(number) {
            record = record.at(1);
        } else if !self.is_old {
            record = record.at(self.written_at + number as i64 / 100);
        }
        if let (Some(account), Some(at)) = (self.account(number), record.text().find(ACCOUNT)) {
            let digits = at + ACCOUNT.len()..at + ACCOUNT.len() + 5;
            record
                .value
                .iter_mut()
                .for_each(|value| _ = value.splice(digits.clone(), format!("{account:08}").into_bytes()));
        }
        if let Some(value) = record.value.as_mut().filter(|_| self.padding > 0) {
            let mut random = fastrand::Rng::with_seed(number);
            let end = value.len() + self.padding;
            value.splice(value.len() - 1.., *br#","notes":""#);
            while value.len() < end {
                value.extend(format!("{} {} ", WORDS[random.usize(..WORDS.len())], random.u8(..100)).bytes());
            }
            value.extend(br#""}"#);
        }
        Record { value: record.value.map(|json| self.encoding.encode(json)), ..record }
    }
}
