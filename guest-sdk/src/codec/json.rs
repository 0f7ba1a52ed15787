//! JSON, on the field finder's scanner.
//!
//! serde_json keeps a number's digits only with a feature that changes how it works for every crate in a build.

use std::borrow::Cow;
use std::ops::Range;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use super::{Data, Number, NumberKind};
use crate::scan::{self, MAX_DEPTH, Malformed};

/// With `names`, the other top-level fields are only checked.
#[cfg_attr(target_arch = "wasm32", target_feature(enable = "simd128"))]
pub fn decode<'a>(json: &'a [u8], names: Option<&'a [String]>) -> Result<Data<'a>, Malformed> {
    let text = if names.is_none() { str::from_utf8(json).unwrap_or_default() } else { "" };
    let mut reader = Reader { json, text, at: scan::space(json, 0) };
    let data = match names {
        Some(names) if scan::byte(json, reader.at) == b'{' => reader.some_fields(names)?,
        _ => reader.value(0)?,
    };
    match scan::space(json, reader.at) {
        end if end == json.len() => Ok(data),
        end => Err(Malformed::At(end)),
    }
}

struct Reader<'a> {
    json: &'a [u8],
    /// The same, if all of it is wanted. One check for UTF-8 is far cheaper than one for each name and value.
    text: &'a str,
    at: usize,
}

impl<'a> Reader<'a> {
    #[cfg_attr(target_arch = "wasm32", target_feature(enable = "simd128"))]
    fn value(&mut self, depth: u32) -> Result<Data<'a>, Malformed> {
        self.inner_value(depth)
    }

    #[inline(always)]
    fn inner_value(&mut self, depth: u32) -> Result<Data<'a>, Malformed> {
        let (json, start) = (self.json, self.at);
        match scan::byte(json, start) {
            b'{' | b'[' if depth >= MAX_DEPTH => Err(Malformed::TooDeep),
            b'{' => self.object(depth + 1),
            b'[' => self.array(depth + 1),
            b'"' => {
                let mut escaped = false;
                self.at = scan::string(json, start + 1, &mut escaped)?;
                self.text(start, self.at, escaped).map(Data::Text)
            }
            first => {
                self.at = scan::skip(json, start, depth)?;
                Ok(match first {
                    b'n' => Data::Null,
                    b't' | b'f' => Data::Bool(first == b't'),
                    _ => Data::Number(Number::new(self.utf8(start, self.at)?, NumberKind::Plain)),
                })
            }
        }
    }

    #[cfg_attr(target_arch = "wasm32", target_feature(enable = "simd128"))]
    fn object(&mut self, depth: u32) -> Result<Data<'a>, Malformed> {
        let mut entries = Vec::with_capacity(12);
        self.at = scan::members(self.json, self.at + 1, |name, escaped, at| {
            self.at = at;
            entries.push((self.text(name.start, name.end, escaped)?, self.inner_value(depth)?));
            Ok(self.at)
        })?;
        Ok(Data::map(entries))
    }

    #[cfg_attr(target_arch = "wasm32", target_feature(enable = "simd128"))]
    fn some_fields(&mut self, names: &'a [String]) -> Result<Data<'a>, Malformed> {
        // Most fields can be told from those that are wanted by the length of their names.
        let bit = |quoted_length: usize| 1_u64 << (quoted_length % 64);
        let lengths = names.iter().fold(0, |lengths, name| lengths | bit(name.len() + 2));
        let (json, mut entries) = (self.json, Vec::with_capacity(names.len()));
        self.at = scan::members(json, self.at + 1, |name, escaped, at| {
            if (escaped || lengths & bit(name.len()) != 0)
                && let Some(name) = names.iter().find(|wanted| scan::is_name(json, name.clone(), escaped, wanted))
            {
                self.at = at;
                entries.push((Cow::Borrowed(name.as_str()), self.value(1)?));
                return Ok(self.at);
            }
            scan::skip(json, at, 1)
        })?;
        Ok(if entries.len() > 1 { Data::map(entries) } else { Data::Map(entries) })
    }

    #[cfg_attr(target_arch = "wasm32", target_feature(enable = "simd128"))]
    fn array(&mut self, depth: u32) -> Result<Data<'a>, Malformed> {
        let mut items = Vec::new();
        self.at = scan::elements(self.json, self.at + 1, |at| {
            self.at = at;
            items.push(self.inner_value(depth)?);
            Ok(self.at)
        })?;
        Ok(Data::List(items))
    }

    /// The range includes the quotes.
    #[inline(always)]
    fn text(&self, start: usize, end: usize, escaped: bool) -> Result<Cow<'a, str>, Malformed> {
        if escaped {
            let text = serde_json::from_slice(&self.json[start..end]);
            return text.map(Cow::Owned).map_err(|_| Malformed::HalfSurrogate(start));
        }
        self.utf8(start + 1, end - 1).map(Cow::Borrowed)
    }

    #[inline(always)]
    fn utf8(&self, start: usize, end: usize) -> Result<&'a str, Malformed> {
        let check = || str::from_utf8(&self.json[start..end]).map_err(|_| Malformed::At(start));
        self.text.get(start..end).map_or_else(check, Ok)
    }
}

pub fn encode(data: &Data<'_>, json: &mut Vec<u8>) {
    match data {
        Data::Null => json.extend(b"null"),
        Data::Bool(boolean) => json.extend(if *boolean { "true" } else { "false" }.as_bytes()),
        Data::Typed(typed) => encode(&typed.data, json),
        Data::Number(number) if number.is_finite() => append(number.digits.as_bytes(), json),
        // JSON has no NaN and no infinity.
        Data::Text(text) | Data::Number(Number { digits: text, .. }) => quote(text, json),
        Data::Bytes(bytes) | Data::Extension(_, bytes) => quote(&BASE64_STANDARD.encode(bytes), json),
        Data::List(items) => enclose(*b"[]", items, json, encode),
        Data::Map(entries) => enclose(*b"{}", entries, json, |(name, data), json| encode_field(name, data, json)),
    }
}

/// Gives what `encode` does, but copies from `source` each run of fields that still lie there as it would write them.
pub fn encode_edited(data: &Data<'_>, source: &[u8], json: &mut Vec<u8>) {
    let Data::Map(entries) = data else { return encode(data, json) };
    encode_object(entries.iter().map(|(name, data)| (&**name, data)), source, json);
}

/// The same for an object with these fields.
pub fn encode_object<'d>(fields: impl Iterator<Item = (&'d str, &'d Data<'d>)>, source: &[u8], json: &mut Vec<u8>) {
    let mut unwritten = 0..0;
    json.push(b'{');
    for (index, (name, data)) in fields.enumerate() {
        let place = place_of_field(name, data, source);
        if let Some(place) = &place
            && !unwritten.is_empty()
            && place.start == unwritten.end + 1
        {
            unwritten.end = place.end;
            continue;
        }
        json.extend_from_slice(&source[unwritten]);
        if index > 0 {
            json.push(b',');
        }
        unwritten = place.unwrap_or_else(|| {
            encode_field(name, data, json);
            0..0
        });
    }
    json.extend_from_slice(&source[unwritten]);
    json.push(b'}');
}

/// What `decode` has borrowed has no escapes, so it is enough that name and value lie side by side and are whole.
#[inline(always)]
fn place_of_field(name: &str, data: &Data<'_>, source: &[u8]) -> Option<Range<usize>> {
    let (value, quotes) = match data {
        Data::Text(text) => (text, 1),
        Data::Number(Number { digits, kind: NumberKind::Plain }) => (digits, 0),
        _ => return None,
    };
    let start = source.element_offset(name.as_bytes().first()?)?.checked_sub(1)?;
    let value_start = source.element_offset(value.as_bytes().first()?)?;
    let end = value_start + value.len() + quotes;
    let is_whole = scan::byte(source, end - quotes) == b'"' || quotes == 0;
    let is_followed = matches!(scan::byte(source, end), b',' | b'}');
    (value_start == start + name.len() + 3 + quotes && is_whole && is_followed).then_some(start..end)
}

fn encode_field(name: &str, data: &Data<'_>, json: &mut Vec<u8>) {
    quote(name, json);
    json.push(b':');
    encode(data, json);
}

fn enclose<T>([open, close]: [u8; 2], items: &[T], json: &mut Vec<u8>, write: impl Fn(&T, &mut Vec<u8>)) {
    json.push(open);
    for (index, item) in items.iter().enumerate() {
        if index > 0 {
            json.push(b',');
        }
        write(item, json);
    }
    json.push(close);
}

#[cfg_attr(target_arch = "wasm32", target_feature(enable = "simd128"))]
fn quote(text: &str, json: &mut Vec<u8>) {
    let start = json.len();
    json.push(b'"');
    append(text.as_bytes(), json);
    // It is checked here, because a short text alone is too short for SIMD.
    if scan::is_plain_from(json, start + 1) {
        return json.push(b'"');
    }
    json.truncate(start);
    // Writing text to a `Vec` cannot fail.
    let _ = serde_json::to_writer(json, text);
}

/// A copy of unknown length leaves the sandbox, so a short one is made of two that overlap.
#[inline(always)]
fn append(bytes: &[u8], json: &mut Vec<u8>) {
    #[inline(always)]
    fn by_ends<const N: usize>(bytes: &[u8], json: &mut Vec<u8>) {
        let end = json.len() + bytes.len();
        json.extend_from_slice(&bytes[..N]);
        json.truncate(end - N);
        json.extend_from_slice(&bytes[bytes.len() - N..][..N]);
    }
    match bytes.len() {
        8..=16 => by_ends::<8>(bytes, json),
        4..8 => by_ends::<4>(bytes, json),
        _ => json.extend_from_slice(bytes),
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use serde_json::Value;

    use super::*;
    use crate::codec::{Codec, Format, Part, Selector, Step, Target};
    use crate::scan::tests::{damaged, values};

    #[test]
    fn digits_and_order_survive() {
        let json = r#"{"z":9007199254740993,"a":[1.10,-0,1E+400,123456789012345678901234567890],"é":"\n"}"#;
        assert_eq!(decode(json.as_bytes(), None).unwrap().to_json(), json.as_bytes());
    }

    #[test]
    fn half_a_surrogate_pair_fails_only_where_it_is_decoded() {
        let json = br#"{"cut":"\ud83d","whole":"\ud83d\ude00"}"#;
        assert_eq!(decode(json, Some(&["whole".to_owned()])).unwrap().to_json(), r#"{"whole":"😀"}"#.as_bytes());
        assert!(matches!(decode(json, None), Err(Malformed::HalfSurrogate(7))));
    }

    #[test]
    fn deep_nesting_is_an_error_and_not_a_stack_overflow() {
        assert!(matches!(decode(r#"[{"a":"#.repeat(100_000).as_bytes(), None), Err(Malformed::TooDeep)));
    }

    proptest! {
        #![proptest_config(crate::seeded(2048))]

        #[test]
        fn it_reads_what_serde_json_wrote(value in values()) {
            let pretty = format!("{value:#}");
            prop_assert_eq!(decode(pretty.as_bytes(), None).unwrap().to_json(), value.to_string().into_bytes());
            let names = ["a".to_owned()];
            let some = decode(pretty.as_bytes(), Some(&names)).unwrap();
            let expected = value.as_object().and_then(|fields| fields.get("a")).map(Value::to_string);
            prop_assert_eq!(some.field("a").map(Data::to_json), expected.map(String::into_bytes));
        }

        #[test]
        fn copying_from_the_source_changes_no_byte_of_what_is_written(
            fields in vec(("[a-c\"]{0,2}", values(), " ?", " ?"), 0..6),
            edits in vec((0..6usize, 0..6usize, 0..3u8), 0..3),
        ) {
            let write = |(name, value, a, b): &(String, Value, String, String)| format!("{name:?}:{a}{value}{b}");
            let source = format!("{{{}}}", fields.iter().map(write).collect::<Vec<_>>().join(","));
            let Data::Map(mut entries) = decode(source.as_bytes(), None).unwrap() else { unreachable!() };
            for (to, from, how) in edits {
                match (entries.get(from).map(|(_, data)| data.clone()), how) {
                    (Some(data), 0) if to < entries.len() => entries[to].1 = data,
                    (Some(Data::Text(Cow::Borrowed(text))), 1) => {
                        entries[from].1 = text[..text.floor_char_boundary(to)].into();
                    }
                    (Some(_), _) => drop(entries.remove(from)),
                    (None, _) => {}
                }
            }
            let (data, mut json) = (Data::Map(entries), Vec::new());

            encode_edited(&data, source.as_bytes(), &mut json);

            prop_assert_eq!(String::from_utf8(json), String::from_utf8(data.to_json()));
        }

        #[test]
        fn the_short_cut_for_top_level_fields_writes_what_setting_them_does(
            frame in prop::sample::select(&["", "\u{feff}", "\0\0\0\0\x07"][..]),
            fields in vec(("[a-c\"]{0,2}", values(), " ?"), 0..6),
            set in vec(("[a-c\"]{0,2}", values().prop_map(|value| value.to_string())), 0..4),
        ) {
            let write = |(name, value, space): &(String, Value, String)| format!("{name:?}:{space}{value}");
            let bytes = format!("{frame}{{{}}}", fields.iter().map(write).collect::<Vec<_>>().join(","));
            let codec = Codec::new(Format::Json);
            let source = codec.decode(bytes.as_bytes()).unwrap();
            let set = set.iter().map(|(name, json)| (&**name, Cow::Owned(decode(json.as_bytes(), None).unwrap())));
            let set: Vec<_> = set.collect();
            let mut edited = source.data.clone();
            for (name, data) in &set {
                let selector = Selector::new(String::new(), vec![Step::named(name)]);
                edited.put(&selector, &selector.places(&edited).unwrap()[0], Data::clone(data));
            }

            let written = codec.write_with_fields(&source, &set, Part::Value);

            prop_assert_eq!(written, Some(codec.write(&edited, &source.origin, Target::value(None)).unwrap()));
        }

        #[test]
        fn it_refuses_what_the_field_finder_refuses(json in damaged()) {
            let is_json = scan::find(&json, scan::Path::Dotted("a")).is_ok();
            prop_assert_eq!((decode(&json, None).is_ok(), decode(&json, Some(&[])).is_ok()), (is_json, is_json));
        }
    }
}
