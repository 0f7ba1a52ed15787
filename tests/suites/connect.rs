//! Kafka's own `JsonConverter` writes a record, and reads what `format: connect` has made of it.

use serde_json::{Value, json};
use wasm_router_tests::{Router, run_java};

fn converter(command: &str, stdin: &str) -> Vec<String> {
    run_java("tests/java/ConnectPeer.java", &[command], stdin)
}

fn rewritten(json: &str, config: Value) -> String {
    let config = json!({"modules": [{"use": "builtin:map", "config": config}]});
    Router::new("run").config(&config.to_string()).pipe(json).counts([1, 1, 0, 0]).stdout
}

#[test]
fn the_converter_reads_a_rewrite_with_the_wrapper_and_without() {
    let written = converter("write", "");
    let [wrapped, numeric, bare] = [0, 1, 2].map(|index| written[index].split_once(' ').unwrap().1);
    let edit = json!({
        "format": "connect",
        "replace": {"pin": "'***'", "items[*].count": "current * 2"},
        "set": {"tier": "null", "total": "value.total + decimal('0.005')", "seen": "timestamp('2026-01-31T09:00:00Z')"},
        "remove": ["scan"],
    });
    let lines = [
        format!("wrapped {}", rewritten(wrapped, edit.clone())),
        format!("numeric {}", rewritten(numeric, edit.clone())),
        format!("bare {}", rewritten(bare, edit)),
        format!("wrapped {}", rewritten(wrapped, json!({"format": "connect", "value": "value.items[0]"}))),
        format!(
            "bare {}",
            rewritten(wrapped, json!({"format": "connect", "output_format": "json", "value": "value.items"}))
        ),
        format!(
            "wrapped {}",
            rewritten(
                r#"{"a":[{"b":1},{"c":0.5}],"d":1e40,"e":0.10000000000000000001}"#,
                json!({"output_format": "connect"})
            )
        ),
    ];

    let typed = "{id=Long:9223372036854775807 pin=String:*** tier=null total=BigDecimal:12345678901234567890.105 \
        due=1970-01-02T00:00:00Z at=2023-11-14T22:13:20.847Z items=[{price=BigDecimal:-1.50 count=Long:200}] \
        fees={7=BigDecimal:0.5} seen=2026-01-31T09:00:00Z}";
    let untyped = "{at=Long:1700000000847 due=Long:1 fees=[[Long:7 Double:0.5]] id=Long:9223372036854775807 \
        items=[{count=Long:200 price=Double:-1.5}] pin=String:*** seen=Long:1769850000000 tier=null \
        total=Double:1.2345678901234567E19}";
    let inferred = "{a=[{b=Long:1 c=null} {b=null c=Double:0.5}] d=Double:1.0E40 e=BigDecimal:0.10000000000000000001}";
    let (item, items) = ("{price=BigDecimal:-1.50 count=Byte:100}", "[{count=Long:100 price=Double:-1.5}]");
    assert_eq!(converter("read", &lines.concat()), [typed, typed, untyped, item, items, inferred]);
    assert!(lines[1].contains(r#""total":12345678901234567890.105"#), "{}", lines[1]);

    // An edit that changes no type leaves the rest as the converter wrote it.
    for json in [wrapped, numeric, bare] {
        assert_eq!(
            rewritten(json, json!({"format": "connect", "set": {"pin": 1}})).trim_end(),
            json.replace(":1234,", ":1,")
        );
    }
}
