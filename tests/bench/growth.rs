//! The CPU for a small input and for a larger one, in the places where it could grow faster than they do.

use serde_json::{Value, json};
use wasm_router_tests::{Router, cpu_nanoseconds, until};

use crate::median;

/// A router, one record for it, and how often to send that.
struct Load(Router, String, usize);

fn list_items(count: usize) -> Load {
    let value = json!({"max": count, "items": (0..count).map(|n| json!({"n": n})).collect::<Value>()});
    Load(Router::new("run --where").arg("value.items.all(i, i.n < value.max)"), value.to_string(), 300)
}

fn blank_lines(count: usize) -> Load {
    let record = format!("{{\"key\":\"k\",{}\"value\":\"v\"}}", "\n".repeat(count));
    Load(Router::new("run --input-format records"), record, 300)
}

fn patterns(count: usize) -> Load {
    let cases = (0..count).map(|n| json!({"when": format!("value.name.matches('^other-{n}-[a-z]+$')"), "to": "other"}));
    let switch = json!({"use": "builtin:switch", "config": {"cases": cases.collect::<Value>(), "otherwise": "keep"}});
    Load(Router::new("run").config(&json!({"modules": [switch]}).to_string()), r#"{"name":"this"}"#.to_owned(), 30_000)
}

/// It leaves out the start and the first record, which compile the module and its patterns.
fn seconds(Load(router, record, count): &Load) -> f64 {
    let mut running = router.serve();
    let mut cpu_after = |sent: usize, total: usize| {
        running.send(&format!("{record}\n").repeat(sent));
        until("the records", || {
            std::thread::sleep(std::time::Duration::from_millis(200));
            running.metric("router_records_written_total") == total as f64
        });
        cpu_nanoseconds(running.id())
    };
    let before = cpu_after(1, 1);
    (cpu_after(*count, count + 1) - before) / 1e9
}

pub fn run(rounds: u32) {
    let rows = [
        ("List items, in a macro that reads `value`", list_items as fn(usize) -> Load, [1000, 10_000]),
        ("Blank lines in a `records` object", blank_lines, [20_000, 200_000]),
        ("Patterns in a module", patterns, [64, 65]),
    ];
    println!("\n| Input | Sizes | CPU seconds | Ratio |\n|---|---|---|---|");
    for (name, load, sizes @ [small, large]) in rows {
        let turns: Vec<_> = (0..rounds).map(|_| sizes.map(|size| seconds(&load(size)))).collect();
        let [less, more] = [0, 1].map(|side| median(turns.iter().map(|turn| turn[side])));
        println!("| {name} | {small}, {large} | {less:.2}, {more:.2} | {:.1} |", more / less);
    }
}
