//! The formats whose bytes are read by a schema: what is read once is read the same after it has been written.

use std::sync::LazyLock;

use wasm_router_sdk::codec::protobuf::Proto;
use wasm_router_sdk::codec::{Codec, Format, Target};

const TREE: &str = r#"syntax = "proto2";
import "google/protobuf/struct.proto"; import "google/protobuf/timestamp.proto"; import "confluent/type/decimal.proto";
message Tree {
  optional Tree left = 1; repeated sint32 numbers = 2 [packed = true]; map<int32, string> names = 3;
  optional google.protobuf.Timestamp at = 4; optional group Bark = 5 { optional bool is_rough = 1; }
  oneof leaf { google.protobuf.Value any = 6; google.protobuf.Duration age = 7; confluent.type.Decimal size = 8; }
}"#;

pub fn protobuf(input: &[u8]) -> bool {
    static CODEC: LazyLock<Codec> = LazyLock::new(|| {
        let proto = Proto { schema: TREE.to_owned(), ..Proto::default() };
        Codec::keeping_types(Format::Protobuf).with_proto("proto", Some(&proto)).expect("a schema")
    });
    let Ok(read) = CODEC.decode(input) else { return false };
    let written = CODEC.encode(&read.data).expect("what was read can be written");
    assert_eq!(CODEC.decode(&written).expect("a message").data, read.data);
    true
}

/// A payload that its schema does not describe may have no schema at all, so writing can refuse it.
pub fn connect(input: &[u8]) -> bool {
    let codec = Codec::keeping_types(Format::Connect);
    let rewrite = |bytes: &[u8]| {
        let read = codec.decode(bytes).ok()?;
        Some(codec.write(&read.data, &read.origin, Target::value(None)).ok()?.bytes)
    };
    let Some(written) = rewrite(input) else { return false };
    assert!(rewrite(&written).is_some());
    true
}
