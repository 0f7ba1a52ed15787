//! Tests that the direct forms agree with the interpreter, and that both keep what they pass on.

use proptest::collection::vec;
use proptest::option;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use wasm_router_sdk::Record;
use wasm_router_sdk::codec::Format;

use crate::{Cel, Locals, Role, Values};

const FIELDS: &[&str] = &[
    "value",
    "value.a",
    "value.a",
    "value['b']",
    "value.a.b",
    "value.b['a']",
    "key",
    "headers.a",
    "headers['b']",
    "headers.a.b",
    "topic",
    "partition",
    "timestamp",
    "lookup('t', value.a)",
    "lookup('t', value.a).a",
    "lookup('t', key)['a'].b",
];
const TABLE: [(&str, &str); 5] =
    [("a", r#"{"a":{"b":1},"c":2}"#), ("ab", r#"{"a":"ab"}"#), ("1", "true"), ("0", "{"), ("-1", r#"{"a":null}"#)];
const LITERALS: &[&str] = &[
    "null",
    "true",
    "'a'",
    "'ab'",
    "''",
    "0",
    "1",
    "-1",
    "1.0",
    "1u",
    "9007199254740992",
    "9007199254740993",
    "9007199254740992.0",
    "18446744073709551615u",
];
const SCALARS: &[&str] = &[
    "null",
    "true",
    "false",
    "\"a\"",
    "\"\\u0061b\"",
    "0",
    "-0",
    "1",
    "-1",
    "1.0",
    "1e0",
    "9007199254740993",
    "18446744073709551615",
    "18446744073709551616",
    "[1]",
];

fn conditions() -> impl Strategy<Value = String> {
    let operators = select(&["==", "!=", "<", "<=", ">", ">="][..]);
    let tests = (select(FIELDS), operators, select(LITERALS), select(LITERALS), 0..9u8).prop_map(
        |(field, operator, literal, other, form)| match form {
            0..3 => format!("{field} {operator} {literal}"),
            3 => format!("{literal} {operator} {field}"),
            4 => format!("{field} in [{literal}, {other}]"),
            5 => format!("has({field}.a) || has(headers.b)"),
            6 => format!("{field}.startsWith('a')"),
            7 => format!("{field}.endsWith('b') && {field}.contains('')"),
            _ => field.to_owned(),
        },
    );
    tests.prop_recursive(3, 8, 2, |inner| {
        (inner.clone(), inner, 0..3u8).prop_map(|(a, b, form)| match form {
            0 => format!("({a}) || ({b})"),
            1 => format!("({a}) && ({b})"),
            _ => format!("!({a})"),
        })
    })
}

fn values() -> impl Strategy<Value = String> {
    let object = |inner| {
        vec((select(&["a", "b", "c"][..]), inner), 0..4).prop_map(|fields: Vec<(&str, String)>| {
            format!("{{{}}}", fields.iter().map(|(name, it)| format!("\"{name}\":{it}")).collect::<Vec<_>>().join(","))
        })
    };
    let scalars = || select(SCALARS).prop_map(str::to_owned).boxed();
    let nested = prop_oneof![3 => scalars(), 1 => object(scalars())].boxed();
    prop_oneof![10 => object(nested), 1 => scalars(), 1 => Just("{\"a\":1".to_owned())]
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::with_cases(1500) })]

    #[test]
    fn both_ways_agree(
        source in conditions(),
        records in vec((option::weighted(0.9, values()), option::of(select(vec![&b"a"[..], b"\xff"])), vec(("[ab]", option::of("a?b?")), 0..3), any::<bool>()), 16),
    ) {
        wasm_router_sdk::testing::set_table("t", TABLE);
        let (cel, mut some, mut all) = (Cel::default(), Values::new(Format::Json), Values::new(Format::Json));
        let condition = cel.compile("when", &source.replace("has(key.", "has(value."), Role::CONDITION, &mut some).unwrap();
        all.read_every_field();
        prop_assert!(condition.form.is_some());

        for (value, key, headers, is_dated) in &records {
            let mut record = value.as_ref().map_or_else(Record::tombstone, Record::new).with_source("ab", 1, 0);
            record = key.iter().fold(record, |record, key| record.with_key(*key));
            record = if *is_dated { record.with_timestamp(1) } else { record };
            for (name, value) in headers {
                record = match value {
                    Some(value) => record.with_header(name, value),
                    None => record.with_null_header(name),
                };
            }
            let direct = cel.matches(&condition, &some.scope(&record)).ok();
            prop_assert_eq!(direct, cel.interpret_condition(&condition, &all.scope(&record)).ok(), "on {:?}", value);
        }
    }

    #[test]
    fn plain_bytes_are_those_of_the_result(value in values(), source in select(vec!["value.a", "key"])) {
        let (cel, mut values) = (Cel::default(), Values::new(Format::Json));
        let expression = cel.compile("id", source, Role::default(), &mut values).unwrap();
        let record = Record::new(&value).with_key(&value);

        if let Some(plain) = expression.plain_bytes(&record, &values) {
            let (scope, locals) = (values.scope(&record), crate::Locals::default());
            let result = cel.evaluator(&scope).evaluate(&expression, locals).unwrap().unwrap().to_bytes().into_owned();
            prop_assert_eq!(plain, result);
        }
    }
}

#[test]
fn a_module_that_reads_one_field_decides_as_one_that_reads_all() {
    let conditions = [
        ("has(value.a)", true),
        ("has(value.a) && value.a == 'ab'", true),
        ("value.a > 0 || key == 'a'", true),
        ("!value.a.endsWith('b')", true),
        ("has(value.a) && value.a.b == 1", false),
        ("has(value.a.b)", false),
        ("value.a == 1 || size(value.a) == 1", false),
    ];
    let objects = SCALARS
        .iter()
        .chain(&[r#"{"b":1}"#, "01", r#""\ud83d""#, r#"["\ud83d"]"#])
        .map(|it| format!(r#"{{"b":1,"a":{it}}}"#));
    let values: Vec<_> = objects.chain(["{}", r#"["a"]"#, r#" {"a":1}"#].map(str::to_owned)).collect();
    for (source, skips_tree) in conditions {
        let (cel, mut one, mut all) = (Cel::default(), Values::new(Format::Json), Values::new(Format::Json));
        let condition = cel.compile("when", source, Role::CONDITION, &mut one).unwrap();
        all.read_every_field();
        assert_eq!(one.scope(&Record::new("{}")).only_field().is_some(), skips_tree, "{source}");

        for value in &values {
            let record = Record::new(value);
            let interpreted = cel.interpret_condition(&condition, &all.scope(&record)).ok();
            assert_eq!(cel.matches(&condition, &one.scope(&record)).ok(), interpreted, "{source} on {value}");
        }
    }
}

pub fn evaluate(source: &str, value: &str) -> Result<String, String> {
    let (cel, mut values) = (Cel::default(), Values::new(Format::Json));
    let expression = cel.compile("it", source, Role::default(), &mut values).map_err(|error| error.to_string())?;
    let record = Record::new(value).with_key(r#"{"id":1.50}"#);
    let scope = values.scope(&record);
    let data = cel.evaluator(&scope).evaluate(&expression, Locals::default()).map_err(|error| error.to_string())?;
    Ok(data.map_or("nothing".to_owned(), |data| String::from_utf8_lossy(&data.to_json()).into_owned()))
}

#[test]
fn what_passes_through_the_interpreter_keeps_its_order_and_its_digits() {
    let value = r#"{"m":{"z":1.10,"y":123456789012345678901234567890,"x":[{"q":2.50,"p":0}]},"s":"a-b"}"#;
    for (source, expected) in [
        ("true ? value.m : null", r#"{"z":1.10,"y":123456789012345678901234567890,"x":[{"q":2.50,"p":0}]}"#),
        ("value.m.x.filter(it, it.q > 2)", r#"[{"q":2.50,"p":0}]"#),
        (
            "{'b': value.m.y, 'a': {'a': 1, 'c': value.m.z, 'b': 2}}",
            r#"{"b":123456789012345678901234567890,"a":{"a":1,"c":1.10,"b":2}}"#,
        ),
        ("[value.m.z * 2.0, 2.0 * value.m.z, -value.m.z, int(value.m.z), size(value.m)]", "[2.2,2.2,-1.1,1,3]"),
        (
            "[{'q': 2.5, 'p': 0} == value.m.x[0], value.m.x[0] == {'q': 2.5, 'p': 0}, 'z' in value.m]",
            "[true,true,true]",
        ),
        ("[from_json(key).id, to_json(value.m.x)]", r#"[1.50,"[{\"q\":2.50,\"p\":0}]"]"#),
        ("[value.s.regex_replace('(a)-', '$1_$$'), value.s.matches('^a'), math.abs(-1)]", r#"["a_$b",true,1]"#),
        (
            "[sha256('abc'), sha256(null)]",
            r#"["ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad",null]"#,
        ),
        ("value.?absent", "nothing"),
        (
            "[value.m.map(k, k), {'q': 0, 'b': 0, ?'n': value.?n, 'z': 0, 'a': 0}.map(k, k)]",
            r#"[["z","y","x"],["q","b","z","a"]]"#,
        ),
        (
            "[{'a': 1, 'b': 2}, {'b': 2, 'a': 1}, {value.s: 1, 'a': 2}]",
            r#"[{"a":1,"b":2},{"b":2,"a":1},{"a-b":1,"a":2}]"#,
        ),
        (
            "[string(value.m.y), string(value.m.z), int(from_json('9007199254740993.5'))]",
            r#"["123456789012345678901234567890","1.1",9007199254740993]"#,
        ),
        ("[value.m.x + value.m.x, value.m.x.reverse()].flatten().map(it, it.q)", "[2.50,2.50,2.50]"),
        ("[0.0 / 0.0 < 1, 0.0 / 0.0 >= 1.0, 1 <= 0.0 / 0.0, 1 <= 1.0]", "[false,false,false,true]"),
        (
            "[duration('-61.234s').getMilliseconds(), timestamp('2026-01-01T00:00:01.5Z').getMilliseconds()]",
            "[-234,500]",
        ),
    ] {
        assert_eq!(evaluate(source, value).as_deref(), Ok(expected), "{source}");
    }
}
