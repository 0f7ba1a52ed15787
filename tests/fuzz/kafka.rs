//! What must hold of the decoders of a broker's answers and batches, whatever their input.

use bytes::Bytes;
use router_protocol::messages::{Api, Response};
use router_records::{BatchBuilder, Codec, ProducerEpoch, RecordBatch, RecordReader, Records, Stamp};

const LIMIT: usize = 1 << 20;
const STAMP: Stamp = Stamp { producer: ProducerEpoch { id: 1, epoch: 0 }, sequence: 0, is_transactional: false };

/// A flexible answer to a fetch, with an aborted transaction and a diverging epoch.
pub const ANSWER: &[u8] = b"\0\0\0\x01\0\0\0\0\0\0\0\0\0\0\0\x02\x02t\x02\0\0\0\x03\0\0\
    \0\0\0\0\0\0\0\x09\0\0\0\0\0\0\0\x09\0\0\0\0\0\0\0\0\x02\0\0\0\0\0\0\0\x07\0\0\0\0\0\0\0\x02\0\
    \xff\xff\xff\xff\x04abc\x01\0\x0d\0\0\0\x01\0\0\0\0\0\0\0\x05\0\0\0";

/// The input is taken for every version of every answer. What is read of it stays in proportion to its size.
pub fn answers(input: &[u8]) -> bool {
    let mut is_accepted = false;
    for (&api, version) in Api::ALL.iter().flat_map(|api| api.versions().map(move |version| (api, version))) {
        if let Some((_, response, _)) = Response::decode(api, version, Bytes::copy_from_slice(input)) {
            assert!(format!("{response:?}").len() <= 200 + 100 * input.len());
            is_accepted |= matches!(response, Response::Fetch(Ok(logs)) if !logs.is_empty());
        }
    }
    is_accepted
}

/// A batch of two records, of which one has a header. `record_batch` gives it its length and its CRC.
pub const BATCH: &[u8] = b"\0\0\0\0\0\0\0\x05....\0\0\0\x01\x02....\0\0\0\0\0\x01\
    \0\0\0\0\0\0\0\x64\0\0\0\0\0\0\0\x65\0\0\0\0\0\0\0\x01\0\0\0\0\0\0\0\0\0\x02\
    \x10\0\0\0\x02k\x02v\0\x14\0\x02\x02\x01\x01\x02\x02h\x02x";

/// Whatever is read of a batch stays within the limit, and reads the same once it is built again in any codec.
pub fn record_batch(input: &[u8]) -> bool {
    let Some(records) = read(with_length_and_crc(input), LIMIT).filter(|records| !records.is_empty()) else {
        return false;
    };
    assert!(records.bytes() <= 8 * LIMIT);
    let (all, mut builder) = (0..records.len(), BatchBuilder::default());
    all.clone().for_each(|index| builder.copy(records.get(index).timestamp, &records.get(index)));
    let built = builder.finish(Codec::ALL[input.len() % Codec::ALL.len()], None).expect("it compresses").stamped(STAMP);
    let again = read(built.to_vec().into(), usize::MAX).expect("what was built can be read");
    for (first, second) in all.map(|index| (records.get(index), again.get(index))) {
        assert_eq!((first.timestamp, first.key(), first.value()), (second.timestamp, second.key(), second.value()));
        assert!(first.headers().eq(second.headers()));
    }
    true
}

fn read(mut log: Bytes, limit: usize) -> Option<Records> {
    let (batch, mut records) = (RecordBatch::split_from(&mut log).ok()??, Records::default());
    let mut reader = RecordReader::new(&batch, limit).ok()?;
    while !reader.is_finished() {
        reader.read_into(&mut records, 0).ok()?;
    }
    Some(records)
}

/// A fuzzer would never find them by itself.
fn with_length_and_crc(input: &[u8]) -> Bytes {
    let mut batch = input.to_vec();
    if batch.len() > 21 {
        batch[8..12].copy_from_slice(&(input.len() as u32 - 12).to_be_bytes());
        match batch[16] {
            0 | 1 => batch[12..16].copy_from_slice(&crc32fast::hash(&input[16..]).to_be_bytes()),
            _ => batch[17..21].copy_from_slice(&crc_fast::crc32_iscsi(&input[21..]).to_be_bytes()),
        }
    }
    batch.into()
}
