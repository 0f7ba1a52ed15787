//! The same trades in Avro and in Protobuf, written by none of the router's code, and a registry that has their schemas.

use std::sync::LazyLock;

use serde_json::{Map, Value, json};
use wasm_router_tests::serve_web;

/// Its number is its schema's id.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Encoding {
    Json,
    Avro,
    Protobuf,
}

/// Each with its type in Avro, in the order of the JSON.
const FIELDS: [(&str, &str); 10] = [
    ("trade_id", "string"),
    ("symbol", "string"),
    ("side", "string"),
    ("price", "double"),
    ("quantity", "long"),
    ("marketid", "string"),
    ("account", "string"),
    ("order_type", "string"),
    ("executed_at", "long"),
    ("settlement", "string"),
];

/// Its URL. A router asks it once.
pub static REGISTRY: LazyLock<String> = LazyLock::new(|| {
    serve_web(None, |request| {
        let answer = if request.path.contains("/versions") {
            json!([])
        } else if request.path.starts_with(&format!("/schemas/ids/{}", Encoding::Avro as u8)) {
            let fields = FIELDS.map(|(name, kind)| json!({"name": name, "type": kind}));
            json!({"schema": json!({"type": "record", "name": "Trade", "fields": fields}).to_string()})
        } else {
            let fields = (1..)
                .zip(FIELDS)
                .map(|(number, (name, kind))| format!("{} {name} = {number};", kind.replace("long", "int64")));
            let schema = format!("syntax = \"proto3\"; message Trade {{ {} }}", String::from_iter(fields));
            json!({"schemaType": "PROTOBUF", "schema": schema})
        };
        (200, answer.to_string())
    })
});

impl Encoding {
    pub fn encode(self, json: Vec<u8>) -> Vec<u8> {
        if self == Self::Json {
            return json;
        }
        let trade: Map<String, Value> = serde_json::from_slice(&json).expect("a trade");
        let (is_avro, mut bytes) = (self == Self::Avro, vec![0, 0, 0, 0, self as u8]);
        // The indexes of the first message.
        bytes.extend((!is_avro).then_some(0));
        for (number, (name, _)) in (1..).zip(FIELDS) {
            let (wire_type, mut count, content) = match &trade[name] {
                Value::String(text) => (2, Some(text.len() as u64), text.as_bytes()),
                number if number.is_u64() => (0, number.as_u64(), &[][..]),
                number => (1, None, &number.as_f64().expect("a number").to_le_bytes()[..]),
            };
            bytes.extend((!is_avro).then_some(number << 3 | wire_type));
            // Avro's numbers are in zigzag, and none here is negative.
            count = count.map(|count| count << u8::from(is_avro));
            while let Some(rest) = count {
                count = Some(rest >> 7).filter(|higher| *higher > 0);
                bytes.push(rest as u8 & 0x7f | u8::from(count.is_some()) << 7);
            }
            bytes.extend(content);
        }
        bytes
    }
}
