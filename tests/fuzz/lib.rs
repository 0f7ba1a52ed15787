//! What must hold of each parser, whatever its input.

mod formats;
mod kafka;

use router_config::Limits;
use router_config::parsing::{self, Environment, Findings, Node};
use router_core::{Batch, Header, Origin, View};
use serde_json::Value;
use serde_json::value::RawValue;
use wasm_router_sdk::__private::Batch as Packed;
use wasm_router_sdk::codec::{Codec, Format};
use wasm_router_sdk::{Record, Verdict};

pub struct Target {
    pub name: &'static str,
    /// A good input, to start from.
    pub seed: &'static [u8],
    /// Panics if a property fails. Returns whether the input was accepted.
    pub check: fn(&[u8]) -> bool,
}

pub const TARGETS: [Target; 9] = [
    Target { name: "answers", seed: kafka::ANSWER, check: kafka::answers },
    Target { name: "record-batch", seed: kafka::BATCH, check: kafka::record_batch },
    Target {
        name: "json",
        seed: br#"{"z":[true,null,-1.5e3],"a":{"b":"x\n\u00e9 is some long text"},"a0":0}"#,
        check: json,
    },
    Target { name: "ltsv", seed: b"host:a\ttime:09:59\tpath:C:\\temp\n", check: ltsv },
    Target { name: "protobuf", seed: b"\x0a\x04\x12\x02\x01\x03\x1a\x05\x08\x01\x12\x01a\x22\x02\x08\x07\x2b\x08\x01\x2c\x48\x05", check: formats::protobuf },
    Target {
        name: "connect",
        seed: br#"{"schema":{"type":"struct","fields":[{"field":"a","type":"array","items":{"type":"bytes",
"name":"org.apache.kafka.connect.data.Decimal","parameters":{"scale":"2"}}},{"field":"b","type":"int8"}]},"payload":{"a":["/2o="],"b":1}}"#,
        check: formats::connect,
    },
    Target { name: "batch", seed: &[0; 80], check: batch },
    Target {
        name: "variables",
        seed: b"export FUZZ_A=\"x\\n\" # c\nFUZZ_B='${y}'\0<${FUZZ_A}$${z}${FUZZ_C:-d}>",
        check: variables,
    },
    Target {
        name: "records",
        seed: br#"{"topic":"t","partition":1,"key_base64":"/w==","value":"v","headers":[{"key":"h","value":null}]}
{"payload":null,"headers":["a","b"],"ts":5}"#,
        check: stdin_records,
    },
];

fn json(input: &[u8]) -> bool {
    const MOST_BRACKETS: usize = 127;
    let record = Record::new(input);
    let found = record.field("a.b");
    if input.iter().filter(|byte| b"[{".contains(byte)).count() > MOST_BRACKETS {
        return found.is_ok();
    }
    let is_json = serde_json::from_slice::<&RawValue>(input).is_ok();
    assert_eq!(record.field("no such field").is_ok(), is_json);
    // serde_json also refuses half a surrogate pair and a number beyond a double, which the grammar allows.
    let Ok(value) = serde_json::from_slice::<Value>(input) else { return false };
    let parse = |json: &[u8]| serde_json::from_slice::<Value>(json).expect("JSON");
    assert_eq!(found.expect("a field").raw().map(|raw| parse(raw.as_bytes())).as_ref(), value.pointer("/a/b"));
    assert_eq!(parse(&Codec::new(Format::Json).decode(input).expect("JSON").data.to_json()), value);
    true
}

fn ltsv(input: &[u8]) -> bool {
    let codec = Codec::new(Format::Ltsv);
    let Ok(read) = codec.decode(input) else { return false };
    let written = codec.encode(&read.data).expect("what was read can be written");
    assert!(written.len() <= input.len());
    assert_eq!(codec.decode(&written).expect("LTSV").data, read.data);
    true
}

/// Whatever a module unpacks from any bytes, the router holds so that it unpacks the same again.
fn batch(input: &[u8]) -> bool {
    let sized = |bytes: Option<&[u8]>| {
        [&bytes.map_or(-1, |bytes| bytes.len() as i32).to_le_bytes(), bytes.unwrap_or_default()].concat()
    };
    let unpack = |data: &[u8]| {
        let mut batch = Batch::new(Origin::stdin());
        let decisions = Packed { topic: "t", partition: 0, destinations: &[], count: 0, data }.decide(|record| {
            let headers = record.headers().map(|it| Header { name: it.name.as_bytes(), value: it.value });
            batch.push(record.offset(), record.timestamp(), record.key(), record.value(), headers);
            Ok(Verdict::Keep)
        });
        assert_eq!(decisions.choices.len(), batch.len() as usize);
        let packed = (0..batch.len()).map(|index| {
            let numbers = [batch.offset(index), batch.record(index).timestamp.unwrap_or(-1), -1].map(i64::to_le_bytes);
            let record = batch.record(index);
            let headers: Vec<_> = record.headers().flat_map(|it| [Some(it.name), it.value]).flat_map(sized).collect();
            [numbers.as_flattened(), &sized(record.key()), &sized(record.value()), &sized(Some(&headers))].concat()
        });
        packed.collect::<Vec<_>>().concat()
    };
    let repacked = unpack(input);
    assert!(repacked.len() <= input.len());
    assert_eq!(unpack(&repacked), repacked);
    !repacked.is_empty()
}

/// The input is an env file, a NUL, and a value to expand.
fn variables(input: &[u8]) -> bool {
    let input = String::from_utf8_lossy(input);
    let (file, text) = input.split_once('\0').unwrap_or(("", &input));
    let environment = match Environment::with_file(file, "file") {
        Ok(environment) => environment,
        Err(problem) => return problem.place.expect("its line").is_empty(),
    };
    let expand = |environment: &Environment, text: &str| {
        let (mut node, findings) = (Node::new(parsing::Value::Text(text.to_owned()), "here"), Findings::default());
        environment.expand(&mut node, &[], &findings);
        assert_eq!(node.is_spoilt(), findings.count() == 1);
        node.text().map(str::to_owned)
    };
    assert_eq!(expand(&environment, &text.replace("${", "$${")).as_deref(), Some(text));
    let is_expanded = expand(&environment, text).is_some();
    let secret = environment.with_variables(&[("SECRET".to_owned(), text.to_owned())].into());
    assert_eq!(expand(&secret, "${SECRET}").as_deref(), Some(text));
    is_expanded
}

fn stdin_records(input: &[u8]) -> bool {
    let rewrite = |input: &[u8]| {
        let mut output = Vec::new();
        let result =
            router_stdio::read(input, router_config::Format::Records, &Limits::default(), &|| false, |batch| {
                for record in (0..batch.len()).map(|index| batch.record(index)) {
                    let Origin { topic, partition, .. } = batch.origin();
                    router_stdio::write_record(&mut output, topic, *partition, &View { record, changes: None });
                    output.push(b'\n');
                }
            });
        (output, result.map_err(|problem| problem.place.expect("its line")))
    };
    let (output, result) = rewrite(input);
    assert_eq!(rewrite(&output), (output.clone(), Ok(())));
    result.is_ok()
}
