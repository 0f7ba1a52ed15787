//! Says why a value is not JSON, in terms of what its author can mend.

use crate::scan::Malformed;
use crate::{Error, anyhow};

pub const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// For an error about a value that is a list, where a record's fields were expected.
pub const ONE_ARRAY: &str =
    "if the input is a file that holds one JSON array, put each element on a line of its own, as `jq -c '.[]'` does";

/// They look like spaces, and come with text that was copied from a page or a spreadsheet.
pub fn is_no_break_space(character: char) -> bool {
    matches!(character, '\u{a0}' | '\u{2007}' | '\u{202f}')
}

#[cold]
pub fn explain(json: &[u8], fault: Malformed) -> Error {
    let Malformed::At(at) = fault else { return fault.into() };
    let (before, after) = json.split_at(at.min(json.len()));
    let field = enclosing_field(before).map(|field| format!(", in `{field}`")).unwrap_or_default();
    let is_space = after.utf8_chunks().next().is_some_and(|text| text.valid().starts_with(is_no_break_space));
    let cause = match json.trim_ascii() {
        _ if is_space => ", at a no-break space; replace it with a plain one".to_owned(),
        [0, _, _, _, _, ..] => {
            "; it starts as a schema registry's frame does, so it may need `format: registry`".to_owned()
        }
        [b'[', ..] if after.is_empty() => format!(", where its array is still open; {ONE_ARRAY}"),
        [b'{', .., b'}', b','] => format!(", at a comma after its end; {ONE_ARRAY}"),
        _ => String::new(),
    };
    anyhow!("{fault}{field}{cause}")
}

/// The names that lead to the end of `json`, which is the sound start of a JSON text.
fn enclosing_field(json: &[u8]) -> Option<String> {
    const LONGEST_NAME: usize = 100;
    let (mut names, mut last_text, mut at) = (Vec::new(), &json[..0], 0);
    while let Some(byte) = json.get(at) {
        match (byte, names.last_mut()) {
            (b'{' | b'[', _) => names.push(None),
            (b'}' | b']', _) => _ = names.pop(),
            (b':', Some(name)) => *name = Some(&last_text[..last_text.len().min(LONGEST_NAME)]),
            (b',', Some(name)) => *name = None,
            (b'"', _) => {
                let start = at + 1;
                at = start;
                while let Some(&byte) = json.get(at).filter(|&&byte| byte != b'"') {
                    at += 1 + usize::from(byte == b'\\');
                }
                last_text = json.get(start..at).unwrap_or_default();
            }
            _ => {}
        }
        at += 1;
    }
    let names: Vec<_> = names.into_iter().flatten().map(String::from_utf8_lossy).collect();
    (!names.is_empty()).then(|| names.join("."))
}

#[cfg(test)]
mod tests {
    use crate::Record;

    #[test]
    fn an_error_names_the_field_and_the_cause_but_no_value() {
        for (json, expected) in [
            (r#"{"a":"\":","b":[{"c":secret}]}"#, "at byte 21, in `b.c`"),
            ("{\"price\":\u{a0}1}", "in `price`, at a no-break space"),
            ("[", "one JSON array"),
            (r#"  {"a":"secret"},"#, "one JSON array"),
            ("\0\0\0\0\x01secret", "`format: registry`"),
        ] {
            let error = Record::new(json).field("a").unwrap_err().to_string();
            assert!(error.contains(expected) && !error.contains("secret"), "{error}");
        }
    }

    #[test]
    fn a_byte_order_mark_is_no_fault() {
        assert_eq!(Record::new("\u{feff}{\"a\":1}").field("a").unwrap().as_i64(), Some(1));
        assert_eq!(Record::new("\u{feff}1").json::<u8>().unwrap(), 1);
    }
}
