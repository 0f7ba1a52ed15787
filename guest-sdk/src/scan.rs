//! Finds one field of a JSON text while checking all of it, in one pass.
//!
//! This is most of a typical filter's time. serde_json takes twice as long for
//! the same answer, and the faster finders read malformed JSON as a missing field.
//!
//! The functions that the rest is inlined into turn WebAssembly's SIMD on, so a module needs no compiler flag.

use std::fmt;
use std::ops::Range;

pub const MAX_DEPTH: u32 = 128;
const MAX_INDEX_DIGITS: usize = 20;

#[derive(Clone, Copy)]
pub enum Path<'p> {
    Dotted(&'p str),
    Parts(&'p [&'p str]),
}

impl<'p> Path<'p> {
    const HERE: Self = Self::Parts(&[]);

    #[inline(always)]
    fn split_first(self) -> Option<(&'p str, Self)> {
        match self {
            Self::Parts(parts) => parts.split_first().map(|(first, rest)| (*first, Self::Parts(rest))),
            Self::Dotted(path) => Some(match path.bytes().position(|byte| byte == b'.') {
                Some(dot) => (&path[..dot], Self::Dotted(&path[dot + 1..])),
                None => (path, Self::HERE),
            }),
        }
    }
}

#[derive(Debug)]
pub enum Malformed {
    At(usize),
    TooDeep,
    /// JSON's grammar allows it, so only decoding that text finds it.
    #[cfg(feature = "codecs")]
    HalfSurrogate(usize),
}

impl fmt::Display for Malformed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::At(at) => write!(f, "the value is not JSON: it goes wrong at byte {at}"),
            Self::TooDeep => write!(f, "the value is JSON nested more than {MAX_DEPTH} deep"),
            #[cfg(feature = "codecs")]
            Self::HalfSurrogate(at) => write!(
                f,
                "the JSON text at byte {at} holds half a surrogate pair; have its producer cut text between characters"
            ),
        }
    }
}

impl std::error::Error for Malformed {}

/// The position after what was scanned.
type Scanned = Result<usize, Malformed>;

/// The JSON text of the field at `path`. It is inlined, so that a constant path is split by the compiler.
#[inline(always)]
pub fn find<'a>(json: &'a [u8], path: Path<'_>) -> Result<Option<&'a [u8]>, Malformed> {
    let mut found = None;
    let end = search(json, space(json, 0), path, 0, &mut found)?;
    match space(json, end) {
        end if end == json.len() => Ok(found),
        end => Err(Malformed::At(end)),
    }
}

#[inline(always)]
fn search<'a>(json: &'a [u8], at: usize, path: Path<'_>, depth: u32, found: &mut Option<&'a [u8]>) -> Scanned {
    match path.split_first() {
        Some((wanted, rest)) => search_inside(json, at, wanted, &rest, depth, found),
        None => skip_any(json, at, depth).inspect(|&end| *found = json.get(at..end)),
    }
}

#[cfg_attr(target_arch = "wasm32", target_feature(enable = "simd128"))]
fn search_inside<'a>(
    json: &'a [u8],
    at: usize,
    wanted: &str,
    rest: &Path<'_>,
    depth: u32,
    found: &mut Option<&'a [u8]>,
) -> Scanned {
    match byte(json, at) {
        b'{' if depth < MAX_DEPTH => members(json, at + 1, |name, escaped, at| {
            let is_wanted = is_name(json, name, escaped, wanted);
            if is_wanted && !matches!(rest, Path::Parts([])) {
                *found = None;
                return search(json, at, *rest, depth + 1, found);
            }
            let end = skip(json, at, depth + 1)?;
            if is_wanted {
                *found = json.get(at..end);
            }
            Ok(end)
        }),
        b'[' if depth < MAX_DEPTH => {
            // The name is parsed for each array, so a very long one would take time that no limit can interrupt.
            let wanted = if wanted.len() <= MAX_INDEX_DIGITS { wanted.parse::<usize>().ok() } else { None };
            let mut is_wanted = (0..).map(|index| wanted == Some(index));
            elements(json, at + 1, |at| match is_wanted.next() {
                Some(true) => search(json, at, *rest, depth + 1, found),
                _ => skip_any(json, at, depth + 1),
            })
        }
        _ => skip_any(json, at, depth),
    }
}

/// Checks one value, which `depth` objects and arrays enclose.
#[inline(always)]
pub fn skip(json: &[u8], at: usize, depth: u32) -> Scanned {
    // More cases would become a jump table, and a result that a call shares would go through memory.
    Ok(match byte(json, at) {
        b'"' => string(json, at + 1, &mut false)?,
        b'1'..=b'9' => after_whole_part(json, step_over(Run::Digits, json, at))?,
        _ => skip_any(json, at, depth)?,
    })
}

#[inline(never)]
#[cfg_attr(target_arch = "wasm32", target_feature(enable = "simd128"))]
fn skip_any(json: &[u8], at: usize, depth: u32) -> Scanned {
    match byte(json, at) {
        b'"' => string(json, at + 1, &mut false),
        b'-' | b'0'..=b'9' => number(json, at),
        b'{' | b'[' => skip_inside(json, at, depth + 1),
        b't' => word(json, at, b"true"),
        b'f' => word(json, at, b"false"),
        _ => word(json, at, b"null"),
    }
}

#[inline(never)]
#[cfg_attr(target_arch = "wasm32", target_feature(enable = "simd128"))]
fn skip_inside(json: &[u8], at: usize, depth: u32) -> Scanned {
    match byte(json, at) {
        _ if depth > MAX_DEPTH => Err(Malformed::TooDeep),
        b'{' => members(json, at + 1, |_, _, at| skip(json, at, depth)),
        _ => elements(json, at + 1, |at| skip(json, at, depth)),
    }
}

/// Starts after the `{`. `member` gets a name with its quotes, whether it has escapes, and where its value starts.
#[inline(always)]
pub fn members(json: &[u8], at: usize, mut member: impl FnMut(Range<usize>, bool, usize) -> Scanned) -> Scanned {
    let mut at = space(json, at);
    if byte(json, at) == b'}' {
        return Ok(at + 1);
    }
    loop {
        let name_start = after(json, at, b'"')?;
        let mut escaped = false;
        let name_end = string(json, name_start, &mut escaped)?;
        at = member(name_start - 1..name_end, escaped, space(json, after(json, name_end, b':')?))?;
        match after(json, at, b',') {
            Ok(next) => at = next,
            Err(_) => return after(json, at, b'}'),
        }
    }
}

/// Starts after the `[`.
#[inline(always)]
pub fn elements(json: &[u8], at: usize, mut element: impl FnMut(usize) -> Scanned) -> Scanned {
    let mut at = space(json, at);
    if byte(json, at) == b']' {
        return Ok(at + 1);
    }
    loop {
        at = element(at)?;
        match after(json, at, b',') {
            Ok(next) => at = space(json, next),
            Err(_) => return after(json, at, b']'),
        }
    }
}

/// Past the end it gives NUL, which is wrong everywhere in JSON.
#[inline(always)]
pub fn byte(json: &[u8], at: usize) -> u8 {
    json.get(at).copied().unwrap_or(0)
}

#[inline(always)]
pub fn space(json: &[u8], at: usize) -> usize {
    if byte(json, at) > b' ' { at } else { some_space(json, at) }
}

#[cold]
fn some_space(json: &[u8], mut at: usize) -> usize {
    while matches!(byte(json, at), b' ' | b'\n' | b'\r' | b'\t') {
        at += 1;
    }
    at
}

/// Steps over any white space and then `expected`.
#[inline(always)]
fn after(json: &[u8], at: usize, expected: u8) -> Scanned {
    if byte(json, at) == expected {
        return Ok(at + 1);
    }
    let at = space(json, at);
    if byte(json, at) == expected { Ok(at + 1) } else { Err(Malformed::At(at)) }
}

#[inline(always)]
fn word<const N: usize>(json: &[u8], at: usize, word: &[u8; N]) -> Scanned {
    if json.get(at..).and_then(<[u8]>::first_chunk) == Some(word) { Ok(at + N) } else { Err(Malformed::At(at)) }
}

/// `quoted` includes the quotes.
#[inline(always)]
pub fn is_name(json: &[u8], quoted: Range<usize>, escaped: bool, name: &str) -> bool {
    if escaped {
        return is_escaped_name(&json[quoted], name);
    }
    quoted.end - quoted.start == name.len() + 2 && is_same(&json[quoted.start + 1..quoted.end - 1], name.as_bytes())
}

#[cold]
fn is_escaped_name(quoted: &[u8], name: &str) -> bool {
    serde_json::from_slice::<String>(quoted).is_ok_and(|text| text == name)
}

/// `==` on slices goes byte by byte, and the sandbox checks its clock at each.
#[inline(always)]
pub fn is_same(a: &[u8], b: &[u8]) -> bool {
    fn ends<const N: usize>(bytes: &[u8]) -> (Option<&[u8; N]>, Option<&[u8; N]>) {
        (bytes.first_chunk(), bytes.last_chunk())
    }
    match a.len() {
        length if length != b.len() => false,
        8..=16 => ends::<8>(a) == ends(b),
        4..8 => ends::<4>(a) == ends(b),
        ..4 => a == b,
        _ => a.last_chunk::<8>() == b.last_chunk() && a.as_chunks::<8>().0.iter().eq(b.as_chunks::<8>().0),
    }
}

/// For a string that has been checked, with its quotes.
#[inline(always)]
pub fn has_escapes(quoted: &[u8]) -> bool {
    #[cfg_attr(target_arch = "wasm32", target_feature(enable = "simd128"))]
    fn plain_until(quoted: &[u8]) -> usize {
        step_over(Run::PlainText, quoted, 1)
    }
    let start = if quoted.len() > 16 { plain_until(quoted) } else { 1 };
    quoted[start..].contains(&b'\\')
}

#[inline(always)]
fn number(json: &[u8], mut at: usize) -> Scanned {
    at += usize::from(byte(json, at) == b'-');
    after_whole_part(json, if byte(json, at) == b'0' { at + 1 } else { digits(json, at)? })
}

#[inline(always)]
fn after_whole_part(json: &[u8], mut at: usize) -> Scanned {
    if byte(json, at) == b'.' {
        at = digits(json, at + 1)?;
    }
    if matches!(byte(json, at), b'e' | b'E') {
        at = digits(json, at + 1 + usize::from(matches!(byte(json, at + 1), b'+' | b'-')))?;
    }
    Ok(at)
}

#[inline(always)]
fn digits(json: &[u8], start: usize) -> Scanned {
    let end = step_over(Run::Digits, json, start);
    if end > start { Ok(end) } else { Err(Malformed::At(start)) }
}

/// Starts after the opening quote.
#[inline(always)]
pub fn string(json: &[u8], at: usize, escaped: &mut bool) -> Scanned {
    let at = step_over(Run::PlainText, json, at);
    if byte(json, at) == b'"' {
        return Ok(at + 1);
    }
    // Lending `escaped` itself would keep it in memory for plain strings too.
    let mut has_escapes = false;
    let end = unusual_string(json, at, &mut has_escapes)?;
    *escaped = has_escapes;
    Ok(end)
}

#[cold]
#[inline(never)]
#[cfg_attr(target_arch = "wasm32", target_feature(enable = "simd128"))]
fn unusual_string(json: &[u8], mut at: usize, escaped: &mut bool) -> Scanned {
    loop {
        let length = match (byte(json, at), byte(json, at + 1)) {
            (b'"', _) => return Ok(at + 1),
            (b'\\', b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't') => 2,
            (b'\\', b'u') if (2..6).all(|digit| byte(json, at + digit).is_ascii_hexdigit()) => 6,
            (0x80.., _) => {
                let length = json[at..].iter().take_while(|byte| !byte.is_ascii()).count();
                str::from_utf8(&json[at..at + length]).map_err(|_| Malformed::At(at))?.len()
            }
            _ => return Err(Malformed::At(at)),
        };
        *escaped |= byte(json, at) == b'\\';
        at = step_over(Run::PlainText, json, at + length);
    }
}

/// Whether JSON writes the rest of it as it is.
#[cfg(feature = "codecs")]
#[inline(always)]
pub fn is_plain_from(text: &[u8], start: usize) -> bool {
    step_over(Run::PlainText, text, start) == text.len()
}

/// What `step_over` steps over.
#[derive(Clone, Copy)]
enum Run {
    Digits,
    /// Printable ASCII other than quotes and backslashes.
    PlainText,
}

#[inline(always)]
fn step_over(run: Run, json: &[u8], mut at: usize) -> usize {
    // The first try is outside the loop, where the sandbox does not check its clock.
    #[cfg(target_arch = "wasm32")]
    if let Some(mut found) = stops(run, json, at) {
        while found == 0 {
            at += 16;
            found = stops(run, json, at).unwrap_or(1);
        }
        return at + found.trailing_zeros() as usize;
    }
    while match run {
        Run::Digits => byte(json, at).is_ascii_digit(),
        Run::PlainText => !matches!(byte(json, at), ..0x20 | b'"' | b'\\' | 0x80..),
    } {
        at += 1;
    }
    at
}

/// One bit for each of the next 16 bytes that ends the run, as the end of the text does. `None` if the
/// whole text is shorter than that.
#[cfg(target_arch = "wasm32")]
#[inline(always)]
fn stops(run: Run, json: &[u8], at: usize) -> Option<u32> {
    match json.get(at..)?.first_chunk() {
        Some(chunk) => Some(stops_in(run, chunk)),
        None => Some((stops_in(run, json.last_chunk()?) | 1 << 16) >> (16 - (json.len() - at))),
    }
}

#[cfg(target_arch = "wasm32")]
#[inline(always)]
fn stops_in(run: Run, chunk: &[u8; 16]) -> u32 {
    use std::arch::wasm32::{i8x16_bitmask, i8x16_eq, i8x16_gt, i8x16_lt, u8x16_splat as all, u64x2, v128_or as or};
    let chunk = u128::from_le_bytes(*chunk);
    let bytes = u64x2(chunk as u64, (chunk >> 64) as u64);
    // The comparisons are signed, so a byte that is not ASCII is below any that is.
    let stops = match run {
        Run::Digits => or(i8x16_lt(bytes, all(b'0')), i8x16_gt(bytes, all(b'9'))),
        Run::PlainText => or(or(i8x16_eq(bytes, all(b'"')), i8x16_eq(bytes, all(b'\\'))), i8x16_lt(bytes, all(b' '))),
    };
    i8x16_bitmask(stops).into()
}

#[cfg(test)]
pub mod tests {
    use proptest::collection::{btree_map, vec};
    use proptest::prelude::*;
    use serde_json::Value;
    use serde_json::value::RawValue;

    use super::*;

    pub fn values() -> impl Strategy<Value = Value> {
        let leaves = prop_oneof![
            Just(Value::Null),
            any::<bool>().prop_map(Value::from),
            any::<i64>().prop_map(Value::from),
            (-1e30..1e30).prop_map(Value::from),
            "[a-z\"\\\\\n\u{1}é😀 ]{0,20}".prop_map(Value::from),
        ];
        leaves.prop_recursive(4, 32, 4, |inner| {
            prop_oneof![
                vec(inner.clone(), 0..3).prop_map(Value::from),
                btree_map("[ab0\"é]", inner, 0..4).prop_map(Value::from_iter),
            ]
        })
    }

    /// JSON in which a byte or two are added, replaced or removed.
    pub fn damaged() -> impl Strategy<Value = Vec<u8>> {
        let bytes = prop::sample::select(&b"{}[]\",:\\u0-+.eE \n\0\x1f\x7f\x80\xc3\xff"[..]);
        (values(), vec((any::<usize>(), bytes, 0..3u8), 1..3)).prop_map(|(value, damage)| {
            let mut json = value.to_string().into_bytes();
            for (at, byte, how) in damage {
                let at = at % (json.len() + 1);
                let end = (at + usize::from(how > 0)).min(json.len());
                json.splice(at..end, (how < 2).then_some(byte));
            }
            json
        })
    }

    #[test]
    fn every_byte_of_a_name_counts_whatever_its_length() {
        for length in 1..=20 {
            let name = "a".repeat(length);
            let others = (0..length).map(|at| format!("{}b{}", &name[..at], &name[at + 1..]));
            let others: String = others
                .chain([name[1..].to_owned(), format!("{name}a")])
                .map(|other| format!(r#","{other}":2"#))
                .collect();
            let json = format!(r#"{{"{name}":1{others}}}"#);

            assert_eq!(find(json.as_bytes(), Path::Dotted(&name)).unwrap(), Some(&b"1"[..]), "{json}");
        }
        assert!(!is_same(b"aaaaaaaa", b"aaaaaaaaa"));
    }

    proptest! {
        #![proptest_config(crate::seeded(4096))]

        #[test]
        fn it_finds_what_serde_json_finds(value in values(), path in vec("[ab01\"é]", 0..3), pretty: bool) {
            let json = if pretty { format!("{value:#}") } else { value.to_string() };
            let parts: Vec<&str> = path.iter().map(String::as_str).collect();

            let found = find(json.as_bytes(), Path::Parts(&parts)).unwrap();

            let expected = value.pointer(&path.iter().flat_map(|part| ["/", part]).collect::<String>());
            let parse = |json: &[u8]| serde_json::from_slice::<Value>(json).unwrap();
            prop_assert_eq!(found.map(parse), expected.map(|expected| parse(expected.to_string().as_bytes())));
        }

        #[test]
        fn it_refuses_what_serde_json_refuses(json in damaged()) {
            prop_assert_eq!(find(&json, Path::Dotted("a.b")).is_ok(), serde_json::from_slice::<&RawValue>(&json).is_ok());
        }
    }
}
