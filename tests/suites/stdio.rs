//! Stdin and stdout.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};

use serde_json::{Value, json};
use wasm_router_tests::{Broker, Record, Router, module, root, until};

#[test]
fn the_three_trades_print_the_same_two() {
    let trades = fs::read_to_string(root().join("examples/filter/trades.jsonl")).unwrap();
    let lines: Vec<_> = trades.lines().collect();
    assert!(lines[0].contains("AAPL") && lines[2].contains("GOOGL"));

    for saved in [trades.clone(), format!("\u{feff}{}\r\n\r\n", lines.join("\r\n")), lines.join("\n")] {
        let finished = Router::new("run --module @filter").pipe(saved).succeeds().counts([3, 2, 1, 0]);
        assert_eq!(finished.stdout, format!("{}\n{}\n", lines[0], lines[2]));
    }
}

#[test]
fn records_come_out_as_they_went_in() {
    let records = [
        json!({"topic": "t", "partition": 3, "offset": 9, "timestamp": 17, "key": "k", "value": null, "headers": [{"key": "h", "value": null}]}),
        json!({"topic": "u", "partition": null, "offset": 0, "timestamp": null, "key_base64": "/w==", "value": "", "headers": []}),
    ];
    let router = Router::new("run --module @obedient --input-format records --output-format records");
    assert_eq!(router.pipe(format!("{}\n{:#}", records[0], records[1])).succeeds().records(), records);
}

#[test]
fn what_kcat_prints_is_read() {
    let kcat = r#"{"topic":"t","partition":1,"offset":2,"tstype":"create","ts":3,"broker":1,"headers":["h","1","n",null],"key":null,"payload":"v"}"#;
    let headers = json!([{"key": "h", "value": "1"}, {"key": "n", "value": null}]);
    assert_eq!(
        Router::new("run --input-format records --output-format records --to out").pipe(kcat).succeeds().records(),
        [
            json!({"topic": "out", "partition": 1, "offset": 2, "timestamp": 3, "key": null, "value": "v", "headers": headers})
        ]
    );
}

#[test]
fn bad_input_is_named_by_its_line_after_what_came_before_is_written() {
    let records =
        Router::new("run --input-format records").pipe("{\"value\":\"a\"}\n{\"vaule\":\"b\"}\n{\"value\":\"c\"}\n");
    assert_eq!(records.fails(1, "stdin:2: this is not a record: unknown field `vaule`").stdout, "a\n");

    let long = Router::new("run --limit line_length=4B").pipe("1234\r\n12345\n1\n");
    assert_eq!(long.fails(1, "stdin:2: this record is over `limits.line_length` (4B)").stdout, "1234\n");

    Router::new("run").pipe(b"\xff\xfea\0\n\0").fails(1, "UTF-16");
}

#[test]
fn each_line_is_answered_while_stdin_stays_open_and_a_signal_ends_it() {
    let mut running = Router::new("run --module @obedient").spawn();
    running.send("one\ntw");
    until("the first line", || running.stdout() == "one\n");
    running.send("o\n");
    until("the second line", || running.stdout() == "one\ntwo\n");
    running.stop().counts([2, 2, 0, 0]);
}

#[test]
fn a_reader_that_leaves_ends_the_run_quietly() {
    let mut child = Router::new("run")
        .command()
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let mut stdin = child.stdin.take().unwrap();
    writeln!(stdin, "first").unwrap();
    assert_eq!(BufReader::new(child.stdout.take().unwrap()).lines().next().unwrap().unwrap(), "first");

    until("the router to stop reading", || writeln!(stdin, "more").is_err());

    let output = child.wait_with_output().unwrap();
    assert_eq!((output.status.code(), String::from_utf8_lossy(&output.stderr).contains("error")), (Some(0), false));
}

#[test]
fn a_huge_fan_out_passes_through_a_small_budget() {
    let router =
        Router::new("run --limit in_flight=64KiB --module @tracer --set name=A --set copies=5000 --set quiet=true");
    assert_eq!(router.pipe("v\n".repeat(100)).succeeds().counts([100, 500_000, 0, 0]).stdout.len(), 1_000_000);
}

#[test]
fn json_logs_are_json_to_the_last_line_and_its_error() {
    let finished = Router::new("run --log-format json --module @filter").pipe("{}\nnot json");
    let lines: Vec<Value> = finished.log.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let [.., error, last] = &lines[..] else { panic!("{lines:?}") };
    assert!(error["level"] == "ERROR" && error["help"].is_string() && last["discarded"] == 1, "{lines:?}");
}

#[test]
fn the_compile_cache_is_used_and_a_damaged_entry_is_rebuilt() {
    let router = Router::new("run --module m.wasm")
        .file("m.wasm", fs::read(module("filter")).unwrap())
        .env("ROUTER_CACHE_DIR", "cache");
    let run = || router.pipe("{\"marketid\":\"nyse\"}").succeeds().counts([1, 1, 0, 0]);
    let inode = |path| std::os::unix::fs::MetadataExt::ino(&fs::metadata(path).unwrap());
    run();
    let entry = fs::read_dir(router.path("cache")).unwrap().next().unwrap().unwrap().path();
    let (good, first) = (fs::read(&entry).unwrap(), inode(&entry));
    run();
    assert_eq!(inode(&entry), first);

    let mut damaged = good.clone();
    damaged[good.len() / 3] ^= 1;
    fs::write(&entry, damaged).unwrap();
    run().logs("is damaged; compiling again");
    assert!(!run().log.contains("damaged"));
}

#[test]
fn a_signal_leaves_every_line_either_written_or_unread() {
    let text: String = (0..400_000).map(|number| format!("{number}\n")).collect();
    let router = Router::new("run").file("numbers", &text);
    let mut numbers = fs::File::open(router.path("numbers")).unwrap();
    // Nobody reads its stdout yet, so it is held up with its buffers full.
    let mut child = router.with("--limit in_flight=256KiB").command();
    let mut child =
        child.stdin(numbers.try_clone().unwrap()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let mut stdout = BufReader::new(child.stdout.take().unwrap());
    stdout.fill_buf().unwrap();

    assert!(wasm_router_tests::signal(child.id(), "TERM"));

    let (written, unread) = (std::io::read_to_string(stdout).unwrap(), std::io::read_to_string(&mut numbers).unwrap());
    assert!(child.wait().unwrap().success() && !unread.is_empty());
    assert!(written + &unread == text);
}

#[test]
fn a_line_that_is_taken_from_a_quiet_pipe_during_a_drain_is_written() {
    let (unread, mut feed) = std::io::pipe().unwrap();
    let router = Router::new("run");
    let mut child = router.command();
    let mut child =
        child.stdin(unread.try_clone().unwrap()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    // Nobody reads its stdout yet, so this line keeps the drain from ending.
    let long = "x".repeat(1 << 20) + "\n";
    feed.write_all(long.as_bytes()).unwrap();
    let mut stdout = BufReader::new(child.stdout.take().unwrap());
    stdout.fill_buf().unwrap();
    let let_it_notice = || std::thread::sleep(std::time::Duration::from_secs(1));

    assert!(wasm_router_tests::signal(child.id(), "TERM"));
    let_it_notice();
    feed.write_all(b"late\n").unwrap();
    drop(feed);
    let_it_notice();

    let written = std::io::read_to_string(stdout).unwrap();
    assert!(child.wait().unwrap().success());
    assert!(written + &std::io::read_to_string(unread).unwrap() == long + "late\n");
}

#[test]
fn a_stdout_that_takes_nothing_commits_nothing() {
    let kafka = Broker::shared();
    let source = kafka.topic("source", 1);
    kafka.write(&source, [Record::new("v")]);
    let router = Router::new(&format!("run --brokers {} --from {source} --group {source}", kafka.address));
    let router = router.with("--start earliest --stop-at-end --output-format lines").command();

    for redirection in [">&-", "1</dev/null", ">/dev/full"] {
        let mut shell = Command::new("sh");
        shell
            .args(["-c", &format!("exec \"$0\" \"$@\" {redirection}")])
            .arg(router.get_program())
            .args(router.get_args());
        let output = shell.output().unwrap();

        assert!(
            output.status.code() == Some(1) && String::from_utf8_lossy(&output.stderr).contains("stdout"),
            "{output:?}"
        );
        assert_eq!(kafka.lag(&source, &source), 1, "with {redirection}");
    }
}
