//! What is built reads back the same. Other clients check both directions in the black-box suites.

use bytes::Bytes;
use proptest::collection::vec;
use proptest::option;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use crate::batch::{LOG_APPEND_TIME, at, put};
use crate::*;

const STAMP: Stamp = Stamp { producer: ProducerEpoch { id: 7, epoch: 1 }, sequence: 40, is_transactional: true };

type Given = (Option<i64>, Option<Vec<u8>>, Option<Vec<u8>>, Vec<(Vec<u8>, Option<Vec<u8>>)>);

fn build(records: &[Given], codec: Codec) -> Vec<u8> {
    let mut builder = BatchBuilder::default();
    for (timestamp, key, value, headers) in records {
        let headers = headers.iter().map(|(name, value)| Header { name, value: value.as_deref() });
        builder.push(*timestamp, key.as_deref(), value.as_deref(), headers);
    }
    builder.finish(codec, None).unwrap().stamped(STAMP).to_vec()
}

fn values(count: usize, length: usize) -> Vec<Given> {
    (0..count).map(|index| (Some(index as i64), None, Some(vec![b'v'; length]), Vec::new())).collect()
}

/// Changes a field of the header as a broker does, which also writes the CRC.
fn parse_with<const N: usize>(mut bytes: Vec<u8>, at: usize, field: [u8; N]) -> Result<RecordBatch, Unreadable> {
    put(&mut bytes, at, field);
    let crc = crc_fast::crc32_iscsi(&bytes[at::ATTRIBUTES..]);
    put(&mut bytes, at::CRC, crc.to_be_bytes());
    Ok(RecordBatch::split_from(&mut bytes.into())?.unwrap())
}

fn parse(bytes: Vec<u8>) -> RecordBatch {
    RecordBatch::split_from(&mut bytes.into()).unwrap().unwrap()
}

fn parts(batch: &RecordBatch, most_bytes: usize, limit: usize) -> Result<Vec<Records>, Unreadable> {
    let (mut reader, mut parts) = (RecordReader::new(batch, limit)?, Vec::new());
    while !reader.is_finished() {
        reader.read_into(parts.push_mut(Records::default()), most_bytes)?;
    }
    Ok(parts)
}

fn read(batch: &RecordBatch, most_bytes: usize) -> Vec<(i64, Given)> {
    let owned = |record: Record<'_>| {
        let headers = record.headers().map(|it| (it.name.to_vec(), it.value.map(Vec::from))).collect();
        (record.offset, (record.timestamp, record.key().map(Vec::from), record.value().map(Vec::from), headers))
    };
    let parts = parts(batch, most_bytes, usize::MAX).unwrap();
    parts.iter().flat_map(|part| (0..part.len()).map(|index| owned(part.get(index)))).collect()
}

fn bytes() -> impl Strategy<Value = Vec<u8>> {
    prop_oneof![vec(any::<u8>(), 0..6), Just(vec![b'x'; 9000])]
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::with_cases(128) })]

    #[test]
    fn the_wanted_records_of_a_batch_read_back_the_same_in_parts_of_any_size(
        records in vec((option::of(0..i64::MAX), option::of(bytes()), option::of(bytes()), vec((vec(any::<u8>(), 0..3), option::of(Just(vec![1]))), 0..80)), 1..24),
        codec in prop::sample::select(&Codec::ALL[..]),
        most_bytes in 1..100_000usize,
        (from, to) in (0..6i64, 6..30i64),
    ) {
        let mut batch = parse(build(&records, codec));
        prop_assert_eq!((batch.codec(), batch.stamp()), (codec, Some(STAMP)));

        batch.clip(from..to);

        prop_assert_eq!(batch.is_forwardable(), from == 0 && to >= records.len() as i64);
        let wanted: Vec<_> = (0..).zip(records).filter(|(offset, _)| (from..to).contains(offset)).collect();
        prop_assert_eq!(read(&batch, most_bytes), wanted);
    }
}

#[test]
fn a_batch_that_is_cut_off_is_left_for_the_next_fetch_and_a_flipped_bit_is_an_error() {
    let bytes = build(&values(3, 10), Codec::None);

    for length in 0..bytes.len() {
        assert!(matches!(RecordBatch::split_from(&mut Bytes::copy_from_slice(&bytes[..length])), Ok(None)));
    }
    for at in at::MAGIC..bytes.len() {
        let mut flipped = bytes.clone();
        flipped[at] ^= 4;
        assert!(RecordBatch::split_from(&mut flipped.into()).is_err(), "byte {at}");
    }
}

#[test]
fn a_batch_with_a_gap_or_with_the_brokers_time_is_not_forwarded() {
    let bytes = build(&values(3, 10), Codec::None);
    let compacted = parse_with(bytes.clone(), at::LAST_OFFSET_DELTA, 5_i32.to_be_bytes()).unwrap();
    let timed = parse_with(bytes.clone(), at::ATTRIBUTES, LOG_APPEND_TIME.to_be_bytes()).unwrap();
    let with_delete_horizon = parse_with(bytes.clone(), at::ATTRIBUTES, 0x40_u16.to_be_bytes()).unwrap();

    let all = [&parse(bytes), &compacted, &timed, &with_delete_horizon];
    assert_eq!(all.map(RecordBatch::is_forwardable), [true, false, false, false]);
    assert_eq!(compacted.next_offset(), 6);
    assert!(read(&timed, 1).iter().all(|(_, (timestamp, ..))| *timestamp == Some(2)));
}

#[test]
fn a_count_that_is_not_true_is_an_error() {
    for count in [2, 4, i32::MAX] {
        let batch = parse_with(build(&values(3, 10), Codec::Lz4), at::COUNT, count.to_be_bytes()).unwrap();
        assert!(matches!(parts(&batch, 1000, 1000), Err(Unreadable::Damaged(_))), "{count}");
    }
}

#[test]
fn a_part_stays_near_its_size_and_the_limit_holds_in_every_codec() {
    for codec in Codec::ALL {
        let [many, one] = [values(2000, 1000), values(1, 2_000_000)].map(|records| parse(build(&records, codec)));

        assert!(parts(&many, 100_000, 2_100_000).unwrap().iter().all(|part| part.memory() < 400_000), "{codec:?}");
        assert_eq!(parts(&one, 100_000, 2_100_000).unwrap().len(), 1);
        for batch in [many, one] {
            assert_eq!(parts(&batch, 100_000, 1_900_000).err(), Some(Unreadable::TooLarge), "{codec:?}");
        }
    }
}

fn inflate_lz4(frame: Vec<u8>) -> std::io::Result<Vec<u8>> {
    let (mut source, mut inflated) = (Codec::Lz4.inflate(frame.into(), usize::MAX)?, Vec::new());
    while source.append_to(&mut inflated)? > 0 {}
    Ok(inflated)
}

#[test]
fn lz4_frames_are_read_with_any_options_and_with_blocks_that_are_stored() {
    use lz4_flex::frame::{BlockMode, BlockSize, FrameEncoder, FrameInfo};
    let noise = (0..100_000_u32).flat_map(|number| crc32fast::hash(&number.to_le_bytes()).to_le_bytes());
    let content: Vec<u8> = noise.chain([b'v'; 200_000]).collect();
    let usual = FrameInfo::new().block_size(BlockSize::Max64KB);
    let others = [
        usual.clone().block_size(BlockSize::Max256KB),
        usual.clone().block_mode(BlockMode::Linked),
        usual.clone().block_checksums(true).content_checksum(true).content_size(Some(content.len() as u64)),
    ];

    for (index, info) in [usual].into_iter().chain(others).enumerate() {
        let mut encoder = FrameEncoder::with_frame_info(info, Vec::new());
        std::io::Write::write_all(&mut encoder, &content).unwrap();
        let frame = encoder.finish().unwrap();

        assert_eq!(lz4::Blocks::of(&frame.clone().into()).is_some(), index == 0);
        assert!(inflate_lz4(frame).unwrap() == content, "{index}");
    }
}

#[test]
fn an_lz4_frame_goes_on_after_an_empty_block_and_fails_with_one_that_is_cut_off_or_too_large() {
    let mut frame = Vec::new();
    lz4::compress(&[b'v'; 1000], &mut frame).unwrap();
    let (header, blocks) = frame.split_at(7);
    let too_large = lz4_flex::block::compress(&[b'v'; (64 << 10) + 1]);

    assert_eq!(inflate_lz4([header, &[0, 0, 0, 0x80], blocks].concat()).unwrap(), [b'v'; 1000]);
    for length in header.len()..frame.len() {
        assert!(inflate_lz4(frame[..length].to_vec()).is_err(), "{length}");
    }
    assert!(inflate_lz4([header, &(too_large.len() as u32).to_le_bytes(), &too_large, &[0; 4]].concat()).is_err());
    let stored = [header, &[1, 0, 1, 0x80], &[b'v'; (64 << 10) + 1], &[0; 4]].concat();
    assert_eq!(inflate_lz4(stored).unwrap_err().to_string(), "an lz4 block is larger than its frame allows");
}
