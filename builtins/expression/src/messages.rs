//! Tests what is said about an expression: at start, when a record fails, and when a field is never there.

use wasm_router_sdk::codec::Format;
use wasm_router_sdk::{Record, testing};

use crate::agreement::evaluate;
use crate::{Cel, Role, Values};

/// What `action` logs.
fn logged(action: impl FnOnce()) -> Vec<String> {
    let before = testing::logs().len();
    action();
    testing::logs().into_iter().skip(before).map(|(_, line)| line).collect()
}

fn mistakes(format: Format, source: &str) -> Vec<String> {
    logged(|| _ = Cel::default().compile("when", source, Role::CONDITION, &mut Values::new(format)).unwrap())
}

#[test]
fn what_cannot_be_compiled_is_named_and_failures_name_the_field_and_show_no_payload() {
    let value = "{\"s\":\"secret\",\"m\":{},\"n\":\"1\u{a0}000\",\"items\":[{\"n\":\"secret\"}],\"id\u{a0}\":1}";
    for (source, expected) in [
        ("vaule.a", "it: there is no variable `vaule`\nhelp: did you mean `value`?"),
        ("value.user-id", "`value[\"user-id\"]`"),
        ("value.s.startswith('a')", "it: there is no function `startswith`"),
        ("value.s.matches('(')", "it: a pattern is not valid: unclosed group"),
        ("value.a = 1", "it: this is not CEL: at column 9"),
        ("value.a\u{a0}== 1", "at column 8, it has a no-break space"),
        ("key.id", "it: `key` is text, which has no fields"),
        ("item", "it: there is no variable `item`"),
        ("current", "only under `replace`"),
        ("value.s.a", "it reads a field of something that is no map, but of the type `string`, at `value.s.a`"),
        ("value.absent", "there is no field `absent`"),
        ("value.id", "the nearest name seen is `id\u{a0}`, which holds a no-break space"),
        ("value.m[value.s]", "a field that it reads is missing"),
        ("size(value.m) == 0 && value.s > 1", "`>` does not take (string, int), at `value.s`"),
        ("value.items.all(it, it.n > 1)", "`value.items[*].n`"),
        ("int(value.s)", "`int` refuses what it is given, at `value.s`"),
        ("int(value.n)", "`value.n` holds a no-break space"),
        ("regex_replace(value.s, '(s)' + '', '$2')", "names a group that its pattern lacks"),
        ("{1: 0, '1': 0}", "a name twice"),
    ] {
        let error = evaluate(source, value).unwrap_err();
        assert!(error.contains(expected) && !error.contains("secret"), "{source}: {error}");
    }
    assert!(evaluate("value.a", r#"[{"a":1}]"#).unwrap_err().contains("one JSON array"));
}

#[test]
fn every_way_of_nesting_too_deep_gets_the_same_plain_error() {
    let nestings = [("(", ")"), ("[", "]"), ("{'a':", "}"), ("size(", ")"), ("", "+1"), ("", ".a"), ("true?1:", "")];
    let check = move || {
        for (before, after) in nestings {
            let error = evaluate(&format!("{}value{}", before.repeat(200), after.repeat(200)), "{}").unwrap_err();
            assert!(error.starts_with("it: the expression is nested more than 96 deep"), "{before}{after}: {error}");
        }
    };
    // Unoptimised, the parser's frames are large.
    std::thread::Builder::new().stack_size(256 << 20).spawn(check).unwrap().join().unwrap();
}

#[test]
fn what_can_never_work_is_reported_with_the_way_to_write_it() {
    for (source, expected) in [
        ("headers.content-type == 'x'", "`headers[\"content-type\"]`"),
        ("value.event.content-type == 'x'", "`value.event[\"content-type\"]`"),
        ("headers.retries > 3", "`>` does not take (string, int)"),
        ("headers.retries == 3", "`headers.retries` (string) can never equal a constant (int)"),
        ("key == 7 || true", "can never equal"),
        ("partition in ['0', '1']", "can never equal an element of the list"),
        ("topic == 'a' || 'b'", "where true or false is needed"),
        ("topic", "make it give true or false"),
        ("size(value.items) == '1'", "can never equal"),
        ("value.a.contains('a', 'b')", "`contains` does not take"),
        ("size() > 0", "`size` does not take ()"),
        ("offset.size() > 0", "`size` does not take (int)"),
        ("topic.name == 'a'", "`topic` is of the type `string`, which has no parts"),
        ("headers.a.b == 'a'", "has no parts"),
        ("topic.exists(it, true)", "a macro needs a list or a map"),
        ("value.items.all(it, it.name.endsWith(1))", "`endsWith` does not take"),
        ("value.at.getHours() > 1", "`getHours` does not take"),
        ("timestamp > timestamp('2026-01-31T09:00:00Z')", "`>` does not take (int, timestamp)"),
        ("timestamp(value.at) > timestamp('2026-01-31')", "`timestamp` refuses the constant"),
        ("value.ok && timestamp(value.at) > timestamp('2026-01-31')", "`timestamp` refuses the constant"),
        ("timestamp(value.at) == '2026-01-31T09:00:00Z'", "can never equal"),
        ("value.?a.b == 1", "`orValue()`"),
        ("value.?a > 1", "`orValue()`"),
        ("headers.?retries.orValue('0') == 3", "can never equal"),
        ("type(value.a) == 'string'", "without quotes"),
        ("value.a.split(',')[0] == 1", "can never equal"),
        ("regex_replace(topic, 'a', '') == 1", "can never equal"),
        ("value.event-timestamp == 'a'", "`value[\"event-timestamp\"]`"),
        ("topic.regex_replace('(?<a>x)', '$b') == ''", "the group `b`"),
    ] {
        let found = mistakes(Format::Json, source);
        assert!(
            matches!(&found[..], [one] if one.starts_with("mistake: when: ") && one.contains(expected)),
            "{source}: {found:?}"
        );
    }
    assert_eq!(mistakes(Format::Ltsv, "value.status >= 500").len(), 1);
}

#[test]
fn what_can_work_is_not_reported() {
    for source in [
        "value.a - value.b > 1 && value.a + 1 == 2.0 && -value.a < 0 && !value.b && value.a % 2 == 0",
        "topic != null && key != null && headers != null && timestamp > 0 && key == b'a' && headers.a in [b'a']",
        "value.?a.?b.orValue(0) > 1 && value.?a.b.hasValue() && headers[?'a'].or(optional.of('b')).value() == 'b'",
        "value.?a.optMap(it, it + 1).orValue(0) == 1 && value.?flag.orValue(false) && has(value.?a.b)",
        "value.?flag",
        "value.a.replace(value.b, value.c, value.d).split(',')[0].trim().lowerAscii() in ['a', 1]",
        "value.a.join(',').startsWith('a') && ['a'].join() == 'a' && '%s'.format([1]) == '1' && strings.quote(topic) != ''",
        "math.greatest(value.a, 1) > 0 && math.least(value.list) < 1 && math.abs(value.a) > 1 && math.greatest([1, 2]) == 2",
        "value.list.sortBy(it, it.n).slice(0, 1).flatten().distinct().reverse().sort()[0] == 1 && lists.range(3)[0] == 0",
        "timestamp(value.at) - duration('1h') < timestamp(timestamp / 1000) && timestamp(value.at).getHours('UTC') > 1",
        "type(value.a) == string && type(key) == bytes && dyn(topic) != 1 && from_json(key).id == 1 && from_json(key)[0] == 1",
        "headers.all(name, headers[name] != '') && value.exists(name, name.startsWith('a')) && value.list.exists_one(it, it)",
        "{'a': timestamp(1)}.a.getHours() == 0 && [[duration('1s')]][0][0].getSeconds() == 1 && {1: 'a'}.all(it, it > 0)",
        "value.list.map(it, timestamp(it)).all(it, it.getHours() > 0) && [?value.?a][0] == 1 && !(1 in [])",
        "value.ok ? true : 1 / 0 == 0",
        "sha256(value.a).startsWith('0') && base64.encode(bytes(key)) != '' && to_json(value).size() > 2 && 'a' in value",
        "regex_replace(topic, '(?<a>x)(y)', '$a ${2}z $1_$$3 $') == '' && int(headers.n) > 1 && double(value.n) * 1.5 > 1",
    ] {
        assert_eq!(mistakes(Format::Json, source), [""; 0], "{source}");
    }
}

fn warnings(conditions: &[&str], values: &[&str]) -> Vec<String> {
    let (mut cel, mut read) = (Cel::default(), Values::new(Format::Json));
    let compile = |source: &&str| cel.compile("when", source, Role::CONDITION, &mut read).unwrap();
    let conditions: Vec<_> = conditions.iter().map(compile).collect();
    logged(|| {
        for value in values {
            let record = Record::new(value).with_header("Tenant", "a");
            let scope = read.scope(&record);
            conditions.iter().for_each(|condition| _ = cel.matches(condition, &scope).unwrap());
        }
        cel.close();
    })
}

#[test]
fn a_field_that_is_never_there_gets_one_warning_with_the_nearest_name() {
    let trades = vec![r#"{"price":1,"marketid":"nyse"}"#; 2500];
    assert_eq!(
        warnings(&["value.marketId == 'nyse'", "has(value.marketId)", "value.marketId.code == 1"], &trades),
        [
            "the field `value.marketId` is missing from every record so far (1000 records); the nearest name seen is `marketid`"
        ]
    );
    for (condition, value, nearest) in [
        ("value.after.id == 1", r#"{"schema":{},"payload":{"after":{"id":1}}}"#, "`payload.after`"),
        ("value.items.exists(it, it.nmae == 'a')", r#"{"items":[{"id":1,"name":"a"}]}"#, "`name`"),
        ("headers.tenant == 'a'", "not JSON", "`Tenant`"),
    ] {
        let found = warnings(&[condition], &[value]);
        assert!(matches!(&found[..], [one] if one.ends_with(nearest)), "{found:?}");
    }
}

#[test]
fn a_field_that_is_rare_or_under_null_or_never_asked_for_gets_no_warning() {
    let mut values = vec![r#"{"before":null,"items":[]}"#; 999];
    values.push(r#"{"rare":1,"before":null,"items":[]}"#);
    assert_eq!(
        warnings(&["value.rare == 1", "value.before.id == 1", "value.items.all(it, it.n > 1)"], &values),
        [""; 0]
    );
    assert_eq!(warnings(&["topic == 'other' && value.a == 1"], &values), [""; 0]);
}
