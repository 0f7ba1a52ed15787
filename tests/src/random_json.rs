//! Seeded JSON texts with a path into each, and what a full parser finds there.

use std::collections::BTreeMap;

use fastrand::Rng;
use serde_json::value::RawValue;

const NAMES: [&str; 5] = ["a", "b", "0", "1", "é"];

pub struct Question {
    pub json: Vec<u8>,
    /// Its names are joined by dots.
    pub path: String,
}

impl Question {
    /// One in four is damaged. None holds a line break, and without `is_binary` all are UTF-8.
    pub fn draw(random: &mut Rng, is_binary: bool) -> Self {
        let mut json = value(random, 3).into_bytes();
        if random.u8(..4) == 0 {
            let at = random.usize(..=json.len());
            let damage = random.choice(b"{}[]\",:\\u0-+.eE \x01\x80\xff").copied();
            json.splice(at..(at + random.usize(..2)).min(json.len()), damage.filter(|_| random.u8(..4) > 0));
        }
        if !is_binary {
            json = String::from_utf8_lossy(&json).into_owned().into();
        }
        let names: Vec<_> = (0..random.usize(1..3)).map(|_| NAMES[random.usize(..NAMES.len())]).collect();
        Self { json, path: names.join(".") }
    }

    /// The field's text, or `missing`, or `malformed`.
    pub fn answer(&self) -> String {
        let Ok(whole) = serde_json::from_slice::<&RawValue>(&self.json) else { return "malformed".to_owned() };
        let found = self.path.split('.').try_fold(whole.get(), |json, name| {
            let member = || serde_json::from_str::<BTreeMap<String, &RawValue>>(json).ok()?.remove(name);
            let element =
                || serde_json::from_str::<Vec<&RawValue>>(json).ok()?.get(name.parse::<usize>().ok()?).copied();
            member().or_else(element).map(RawValue::get)
        });
        found.unwrap_or("missing").to_owned()
    }
}

fn value(random: &mut Rng, depth: u32) -> String {
    const LEAVES: [&str; 10] = [
        "null",
        "true",
        "false",
        "-0",
        "18446744073709551617",
        "1.50E+3",
        r#""""#,
        r#""a,]}:\\\"\u0000""#,
        r#""é😀 and enough plain text for a wide step""#,
        r#""[{""#,
    ];
    let space = ["", "", " ", "\t "][random.usize(..4)];
    let (kind, count) = (if depth == 0 { 0 } else { random.u32(depth / 3..4) }, random.usize(..5));
    let mut inner = |is_member: bool| {
        let name = [NAMES[random.usize(..NAMES.len())], r"\u0061"][usize::from(random.u8(..8) == 0)];
        let name = if is_member { format!("\"{name}\"{space}:") } else { String::new() };
        format!("{name}{space}{}", value(random, depth - 1))
    };
    match kind {
        0 => LEAVES[random.usize(..LEAVES.len())].to_owned(),
        1 => format!("[{}{space}]", (0..count).map(|_| inner(false)).collect::<Vec<_>>().join(",")),
        _ => format!("{{{}{space}}}{space}", (0..count).map(|_| inner(true)).collect::<Vec<_>>().join(",")),
    }
}
