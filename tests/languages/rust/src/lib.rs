use std::time::Duration;

use wasm_router_sdk::{
    Acknowledgement, Config, Edits, Field, Module, Position, Record, Records, Result, Verdict, bail, ensure, host,
    info, state, tables,
};

#[derive(serde::Deserialize)]
struct Contract {
    greeting: String,
}

fn length(bytes: Option<&[u8]>) -> i64 {
    bytes.map_or(-1, |bytes| bytes.len() as i64)
}

fn describe(record: &Record) -> String {
    let (topic, partition, offset, time) =
        (record.topic(), record.partition(), record.offset(), record.timestamp().unwrap_or(-1));
    let start = format!("{topic} {partition} {offset} {time} {} {}", length(record.key()), length(record.value()));
    record.headers().fold(start, |text, header| format!("{text} {}:{}", header.name, length(header.value)))
}

fn describe_field(field: Field) -> String {
    match (field.raw(), field.as_str(), field.as_i64(), field.as_f64(), field.as_bool()) {
        (None, ..) => "missing".to_owned(),
        _ if field.is_null() => "null".to_owned(),
        (_, Some(text), ..) => format!("text {text}"),
        (_, _, Some(whole), ..) => format!("one less than {}", whole + 1),
        (Some(raw), .., Some(number), _) => format!("{} quarters as {raw}", number * 4.0),
        (.., Some(truth)) => format!("true or false {truth}"),
        (Some(raw), ..) => format!("json {raw}"),
    }
}

fn with_value(value: Option<Vec<u8>>) -> Edits {
    value.map_or(Edits::new().clear_value(), |value| Edits::new().value(value))
}

fn swap(record: &Record) -> Result<Verdict> {
    let key = record.key().unwrap_or_default();
    let before = state::get(key);
    match (record.value(), record.header_text("briefly")?) {
        (None, _) => state::remove(key),
        (Some(value), None) => state::put(key, value),
        (Some(value), Some(_)) => state::put_for(key, value, Duration::from_secs(60)),
    }
    ensure!(record.value() != Some(b"fail"), "broken on purpose");
    Ok(with_value(before).timestamp(state::time()).into())
}

wasm_router_sdk::export!(
    impl Module for Contract {
        fn configure(config: &Config) -> Result<Self> {
            let module: Self = config.parse()?;
            ensure!(module.greeting != "goodbye", "no goodbyes");
            info!("configured with {}", module.greeting);
            state::declare();
            Ok(module)
        }

        fn on_batch(&mut self, records: Records<'_>) {
            let wanted = records.filter(|record| record.headers().any(|header| header.name == "prefetch"));
            let keys: Vec<_> = wanted.filter_map(|record| record.key().map(Vec::from)).collect();
            if !keys.is_empty() {
                state::prefetch(&keys);
                tables::prefetch("names", &keys).unwrap();
            }
        }

        fn on_consume(&mut self, record: &Record) -> Result<Verdict> {
            Ok(Edits::new().add_header("consumed", record.topic()).into())
        }

        fn route(&mut self, record: &Record) -> Result<Verdict> {
            let (edits, value) = (Edits::new, record.value().unwrap_or_default());
            let path = record.header_text("path")?.unwrap_or_default();
            Ok(match record.header_text("do")?.unwrap_or("keep") {
                "field" => edits().value(describe_field(record.field(path)?)).into(),
                "field-at" => edits().value(describe_field(record.field_at(&Vec::from_iter(path.split('/')))?)).into(),
                "swap" => swap(record)?,
                "lookup" => with_value(tables::lookup(record.text()?, record.key().unwrap_or_default())?).into(),
                "table-settings" => edits().value(tables::settings(record.text()?)?.as_json()).into(),
                "discard" => Verdict::Discard,
                "forward" => Verdict::forward("elsewhere"),
                "dead-letter" => Verdict::dead_letter("unwanted"),
                "fail" => bail!("broken on purpose ✗"),
                "nothing" => Verdict::emit([]),
                "describe" => edits().value(describe(record)).into(),
                "reverse" => edits().key(value).value(value.iter().rev().copied().collect::<Vec<_>>()).into(),
                "now" => edits().value(host::now().to_string()).into(),
                // Its target has no clock but the router's.
                "language-clock" => edits().value((host::now() / 1000).to_string()).into(),
                "explain" => {
                    wasm_router_sdk::explain!("{}", record.text()?);
                    Verdict::Keep
                }
                "partitions" => edits().value(host::partition_count(record.text()?)?.to_string()).into(),
                "schemas" => {
                    use wasm_router_sdk::schemas::{Schema, by_guid, by_id, latest, register};
                    let id = by_guid("0a1b2c3d-0000-4000-8000-00000000beef")?.id;
                    let Schema { format, text, references, .. } = by_id(register("s", "AVRO", &latest(record.text()?)?.text)?)?;
                    edits().value(format!("{id} {format} {text} {} {}", references[0].0, references[0].1)).into()
                }
                "split" => {
                    let first = edits().topic("first").partition(4).timestamp(1_700_000_000_001).key("ключ").value("значение");
                    Verdict::emit([
                        first.remove_header("do").remove_header("consumed").set_header("h", "3").add_null_header("n"),
                        edits().topic("hashed").partition_by("mk-123456").clear_key().clear_value(),
                        edits().topic("spread").any_partition().key("").value(""),
                    ])
                }
                _ => Verdict::Keep,
            })
        }

        fn on_send(&mut self, record: &Record) -> Result<Verdict> {
            Ok(Edits::new().add_header("sent", record.destination().unwrap_or("nowhere")).into())
        }

        fn on_acknowledgement(&mut self, acknowledgements: &[Acknowledgement]) {
            for it in acknowledgements {
                let Position { topic, partition, offset } = &it.source;
                let to = format!("{}/{}/{}", it.topic, it.partition.unwrap_or(-1), it.offset.unwrap_or(-1));
                let sizes = format!("{}+{}", it.key_size.unwrap_or(0), it.value_size.unwrap_or(0));
                info!("acknowledged {topic}/{partition}/{offset} as {to} with {sizes} bytes");
                host::count("acknowledged", &[("topic", &it.topic)], 1);
            }
        }

        fn on_commit(&mut self, offsets: &[Position]) {
            offsets.iter().for_each(|it| info!("committed {}/{}/{}", it.topic, it.partition, it.offset));
        }

        fn close(&mut self) {
            info!("closed");
        }
    }
);
