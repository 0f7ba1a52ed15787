//! Labeled tab-separated values: one line of `label:value` fields. Every value is text.
//!
//! The format has no escapes. A tab or a line break in a value is written as `\t`, `\n` or `\r`, so
//! that it cannot start a field, and is not turned back.

use super::Data;
use crate::malformed::BYTE_ORDER_MARK;
use crate::{Context, Result, ensure};

pub fn decode(bytes: &[u8]) -> Result<Data<'_>> {
    let bytes = bytes.strip_prefix(BYTE_ORDER_MARK).unwrap_or(bytes);
    let line = str::from_utf8(bytes).context("the value is not LTSV: it is not UTF-8")?.trim_end_matches(['\r', '\n']);
    ensure!(!line.contains(['\r', '\n']), "the value is not LTSV: it has more than one line");
    let fields = line.split('\t').enumerate().filter(|(_, field)| !field.is_empty()).map(|(index, field)| {
        let (label, value) = field
            .split_once(':')
            .filter(|(label, _)| is_label(label))
            .with_context(|| format!("the value is not LTSV: field {} has no label", index + 1))?;
        Ok((label.into(), value.into()))
    });
    fields.collect::<Result<_>>().map(Data::map)
}

/// Wider than the specification's letters and digits, but a JSON object's first name is not one.
fn is_label(text: &str) -> bool {
    !text.is_empty() && !text.contains([':', '\t', '\r', '\n', '"'])
}

pub fn encode(data: &Data<'_>) -> Result<Vec<u8>> {
    let Data::Map(entries) = data.plain() else { return Ok(data.to_bytes().into_owned()) };
    let mut line = Vec::new();
    for (index, (label, value)) in entries.iter().enumerate() {
        ensure!(is_label(label), "the name of field {} cannot be an LTSV label", index + 1);
        line.extend((index > 0).then_some(b'\t'));
        line.extend(label.bytes().chain([b':']));
        for &byte in if *value == Data::Null { Default::default() } else { value.to_bytes() }.iter() {
            match byte {
                b'\t' | b'\n' | b'\r' => line.extend(byte.escape_ascii()),
                _ => line.push(byte),
            }
        }
    }
    Ok(line)
}

#[cfg(test)]
mod tests {
    use proptest::collection::btree_map;
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_value_may_hold_colons_or_nothing() {
        let data = decode(b"time:09:59\tempty:\tpath:C:\\temp\t\r\n").unwrap();
        assert_eq!(data.to_json(), br#"{"time":"09:59","empty":"","path":"C:\\temp"}"#);
        for line in [&b"plain"[..], b":x", b"a:1\nb:2", b"a:\xff", br#"{"a":1}"#] {
            assert!(decode(line).is_err());
        }
    }

    proptest! {
        #![proptest_config(crate::seeded(2048))]

        #[test]
        fn no_value_can_add_or_change_another_field(fields in btree_map("[a-c]{1,2}", "[a:\t\n\r\\\\é]{0,6}", 0..4)) {
            let data = Data::Map(fields.iter().map(|(label, value)| (label.into(), value.as_str().into())).collect());
            let escape = |value: &str| value.replace('\t', "\\t").replace('\n', "\\n").replace('\r', "\\r");
            let expected = fields.iter().map(|(label, value)| (label.into(), escape(value).into())).collect();
            let line = encode(&data).unwrap();
            prop_assert_eq!(decode(&line).unwrap(), Data::Map(expected));
        }

        #[test]
        fn whatever_is_read_is_written_and_read_back(line in "[ab:\t\n\r\"é]{0,12}") {
            if let Ok(data) = decode(line.as_bytes()) {
                let written = encode(&data).unwrap();
                prop_assert_eq!(decode(&written).unwrap(), data);
            }
        }
    }
}
