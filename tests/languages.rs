//! Each language, from an empty folder to records on Kafka.

use std::fs;
use std::path::Path;
use std::process::Command;

use regex::Regex;
use wasm_router_tests::{Audit, Broker, Feeder, Project, Question, Record, Router, manual, module, root, until};

fn from_an_empty_folder_to_kafka(language: &str) -> Project {
    let project = Project::new(language);
    let built = project.build();
    assert!(project.router("test").run().succeeds().stdout.ends_with("2 passed, 0 failed\n"));
    project.router("lint").run().succeeds();
    let trades = fs::read(built.with_file_name("trades.jsonl")).unwrap();
    project.router("run --module module.wasm").pipe(trades).succeeds().counts([3, 2, 1, 0]);

    let kafka = Broker::shared();
    let (source, copy) = (kafka.topic(language, 2), kafka.topic("copy", 2));
    let trade = |market: &str| {
        Record::new(format!(r#"{{"marketid":"{market}"}}"#)).key(market).header("h", [0xff]).partition(1)
    };
    let kept = [Record::tombstone().key("gone"), trade("nyse")];
    kafka.write(&source, kept.iter().cloned().chain([trade("lse")]));
    project
        .router(&format!("run router.yaml --from {source} --to {copy}"))
        .env("KAFKA_BROKERS", &kafka.address)
        .run_to_end();
    assert_eq!(kafka.read(&copy), kept);
    project
}

/// Builds these sources in the place of the project's own, and runs their cases and these shared ones.
fn passes(project: &Project, sources: &str, shared: &[&str]) {
    take_sources(project, sources, shared);
    builds_and_passes(project, sources, ".");
}

fn take_sources(project: &Project, sources: &str, shared: &[&str]) {
    for entry in fs::read_dir(project.router("").path("")).unwrap().map(|entry| entry.unwrap().path()) {
        if entry.to_string_lossy().ends_with(".test.yaml") {
            fs::remove_file(entry).unwrap();
        }
    }
    [sources].iter().chain(shared).for_each(|path| project.overlay(&root().join("tests").join(path)));
}

fn builds_and_passes(project: &Project, name: &str, cases: &str) {
    project.build();
    let finished = project.router(&format!("test {cases}")).run();
    assert_eq!(finished.status, Some(0), "{name}: {}{}", finished.stdout, finished.log);
}

fn builds_the_sources_of_each_release(project: &Project, language: &str) {
    let today = root().join("tests/languages").join(language);
    for release in fs::read_dir(root().join("tests/releases/sources")).unwrap().map(|it| it.unwrap().file_name()) {
        let sources = format!("releases/sources/{}/{language}", release.display());
        let then = root().join("tests").join(&sources);
        // Those that are still today's are built with the whole contract.
        if then.exists() && !is_part_of(&then, &today) {
            passes(project, &sources, &[&format!("releases/{}/contract.test.yaml", release.display())]);
        }
    }
}

fn is_part_of(part: &Path, whole: &Path) -> bool {
    match fs::read_dir(part) {
        Ok(entries) => entries.flatten().all(|entry| is_part_of(&entry.path(), &whole.join(entry.file_name()))),
        Err(_) => fs::read(part).ok() == fs::read(whole).ok(),
    }
}

/// Each is a whole module, which `check` is given in the file of that name.
fn takes_the_manuals_snippets(project: &Project, language: &str, file: &str, check: &Router) {
    for snippet in manual::snippets(language) {
        fs::write(project.router("").path(file), snippet.text).unwrap();
        let finished = check.spawn().wait_as_long_as_it_takes();
        assert_eq!(finished.status, Some(0), "{}: {}{}", snippet.place, finished.stdout, finished.log);
    }
}

/// As in a unit test of a hook.
fn finds_fields_without_the_router(program: &Router) {
    let mut random = fastrand::Rng::with_seed(2);
    let questions: Vec<_> = (0..2000).map(|_| Question::draw(&mut random, false)).collect();
    let lines = questions.iter().flat_map(|it| [it.path.as_bytes(), b" ", &it.json, b"\n"].concat());

    let finished = program.pipe(lines.collect::<Vec<_>>()).succeeds();

    assert_eq!(finished.lines().len(), questions.len());
    for (question, found) in questions.iter().zip(finished.lines()) {
        assert_eq!(found, question.answer(), "{} in {}", question.path, question.json.escape_ascii());
    }
}

fn keeps_the_whole_contract(project: &Project, language: &str) {
    let mut shared = vec!["languages/contract.test.yaml", "languages/route.test.yaml", "languages/fields.test.yaml"];
    shared.extend(["go", "js", "python"].contains(&language).then_some("languages/kept.test.yaml"));
    take_sources(project, &format!("languages/{language}"), &shared);
    builds_and_passes(project, "with every hook", "contract.test.yaml route.test.yaml fields.test.yaml");

    let router = project.router("explain it.yaml --input-format records");
    let router = router.file("it.yaml", "modules: [{use: module.wasm, config: {greeting: hello}}]");
    router
        .pipe(r#"{"value":"as asked","headers":[{"key":"do","value":"explain"}]}"#)
        .succeeds()
        .prints("\n      as asked\n");

    passes_on_whole_batches(project, language);
}

/// A module with state is given one record at a time, unless `route` is its only hook for records.
fn passes_on_whole_batches(project: &Project, language: &str) {
    let (file, other_hooks, without_them) = match language {
        "rust" => ("src/lib.rs", r"(?s)fn on_(consume|send)\(.*?\n        \}", ""),
        "c" => ("module.c", r"on_consume, route, on_send", "NULL, route, NULL"),
        "go" => ("main.go", r"(?s)OnConsume: .*?\n\t\t\},|OnSend: onSend,", ""),
        "js" => ("module.js", r"export const on(Consume|Send) .*", ""),
        "ts" => ("module.ts", r"export const on(Consume|Send) .*", ""),
        _ => ("module.py", r"def on_(consume|send)\(.*\n.*", ""),
    };
    let path = |name| project.router("").path(name);
    let source = fs::read_to_string(path(file)).unwrap();
    fs::write(path(file), Regex::new(other_hooks).unwrap().replace_all(&source, without_them).as_ref()).unwrap();
    fs::remove_file(path("contract.test.yaml")).unwrap();

    builds_and_passes(project, "on whole batches", ".");

    let hooks = project.router("inspect module.wasm --set greeting=hello").run().succeeds().stdout;
    assert!(!hooks.contains("on-consume") && !hooks.contains("on-send") && hooks.contains("on-commit"), "{hooks}");
}

#[test]
fn rust() {
    let project = from_an_empty_folder_to_kafka("rust");
    takes_the_manuals_snippets(&project, "rust", "src/lib.rs", &project.router("build"));
    builds_the_sources_of_each_release(&project, "rust");
    keeps_the_whole_contract(&project, "rust");
}

#[test]
fn c() {
    let project = from_an_empty_folder_to_kafka("c");
    let bindings = fs::read_to_string(project.router("").path("bindings/batch_interceptor.c")).unwrap();
    assert_eq!(bindings.matches("_free(&ptr->destinations)").count(), 1, "each batch would leak");
    takes_the_manuals_snippets(&project, "c", "module.c", &project.router("build"));
    builds_the_sources_of_each_release(&project, "c");
    passes(&project, "languages/c-plain", &["languages/contract.test.yaml", "languages/route.test.yaml"]);
    keeps_the_whole_contract(&project, "c");
}

#[test]
fn go() {
    let project = from_an_empty_folder_to_kafka("go");
    // Plain Go traps within about 33,000 records, when its collector starts inside an allocation of the router's.
    let trades = format!("{{\"marketid\":\"nyse\",\"padding\":\"{}\"}}\n", "x".repeat(200)).repeat(150_000);
    let finished = project.router("run --module module.wasm --limit memory=32MiB").pipe(trades).succeeds();
    assert!(!finished.counts([150_000, 150_000, 0, 0]).log.contains("WARN"));

    // Nor may the memory of a module grow whose hook allocates nothing.
    let observer = "package main\nimport \"wasm-router/router\"\nfunc main() {}\n\
        func init() { router.Export(router.Module{OnAcknowledgement: func([]router.Acknowledgement) {}}) }";
    let router = project.router("run --module module.wasm --limit memory=32MiB").file("main.go", observer);
    project.build();
    assert!(!router.pipe("v\n".repeat(1_000_000)).succeeds().log.contains("WARN"));
    takes_the_manuals_snippets(&project, "go", "main.go", &project.tool("go", "vet ."));
    builds_the_sources_of_each_release(&project, "go");
    keeps_the_whole_contract(&project, "go");
    finds_fields_without_the_router(&project.tool("go", "run ./without_router"));
}

#[test]
fn js() {
    let project = from_an_empty_folder_to_kafka("js");
    let check =
        project.tool("tsc", "--noEmit --allowJs --checkJs --strict false --target es2024 --module preserve module.js");
    takes_the_manuals_snippets(&project, "js", "module.js", &check);
    builds_the_sources_of_each_release(&project, "js");
    keeps_the_whole_contract(&project, "js");
    finds_fields_without_the_router(&project.tool("node", "without-router.js"));

    let plain = project.router("").path("plain.wasm");
    let mut jco = Command::new("jco");
    jco.args(["componentize", "plain.js", "-w", "wit", "-n", "filter", "-o"])
        .arg(&plain)
        .current_dir(plain.parent().unwrap());
    assert!(jco.output().unwrap().status.success());
    let imports = project.router("inspect plain.wasm").run().succeeds().stdout;
    assert!(
        imports.lines().any(|line| line.contains("wasi:http/") && line.ends_with("(traps if called)")),
        "{imports}"
    );
    assert_eq!(project.router("run --module plain.wasm").pipe("kept").succeeds().stdout, "kept\n");
}

#[test]
fn ts() {
    let project = from_an_empty_folder_to_kafka("ts");
    takes_the_manuals_snippets(&project, "ts", "module.ts", &project.tool("tsc", ""));
    builds_the_sources_of_each_release(&project, "ts");
    keeps_the_whole_contract(&project, "ts");

    let mistyped = project.router("build").file("module.ts", "export const route: number = 'text';");
    mistyped.run().fails(1, "`tsc` failed").logs("module.ts(1,14)");
}

#[test]
fn python() {
    let project = from_an_empty_folder_to_kafka("python");
    takes_over_from_rust_without_a_loss(&project);
    is_compiled_again_when_its_cache_is_damaged(&project);
    let check = project.tool("mypy", "--check-untyped-defs --follow-imports silent module.py");
    takes_the_manuals_snippets(&project, "python", "module.py", &check);
    builds_the_sources_of_each_release(&project, "python");
    keeps_the_whole_contract(&project, "python");
    finds_fields_without_the_router(&project.tool("python3", "without_router.py"));

    // A record that it keeps must not keep its batch, which only the module built last, with `route` alone, can show.
    // No line of its log may be dropped, however fast the machine.
    let limits = "--limit memory=32MiB --limit log_rate=2000";
    let router =
        project.router(&format!("run --module module.wasm --set greeting=hello {limits} --input-format records"));
    let record = |action, size| {
        format!(r#"{{"value":"{}","headers":[{{"key":"do","value":"{action}"}}]}}"#, "x".repeat(size)) + "\n"
    };
    let records = (record("remember", 1) + &record("discard", 6_000).repeat(10)).repeat(1000);
    let log = router.pipe(records).succeeds().log;
    assert!(!log.contains("WARN"), "{log}");
    assert_eq!(log.matches("configured with hello").count(), 1, "it ran out of memory and was started again");
}

fn takes_over_from_rust_without_a_loss(project: &Project) {
    let kafka = Broker::shared();
    let (source, copy) = (kafka.topic("source", 3), kafka.topic("copy", 3));
    let router = project.router(&format!(
        "run --brokers {} --from {source} --to {copy} --group {source} --module live.wasm",
        kafka.address
    ));
    fs::copy(module("filter"), router.path("live.wasm")).unwrap();
    let (running, feeder) = (router.serve(), Feeder::start(kafka, &source, 2000));
    kafka.await_records(&copy, 1000);

    fs::copy(router.path("module.wasm"), router.path("live.wasm")).unwrap();
    running.await_log("has passed its probation");

    let count = feeder.finish();
    until("the lag to reach 0", || kafka.lag(&source, &source) == 0);
    running.stop();
    assert_eq!(Audit::of(kafka, &copy, count), Audit::CLEAN);
}

fn is_compiled_again_when_its_cache_is_damaged(project: &Project) {
    let router = project.router("run --module module.wasm");
    assert!(!router.run().succeeds().log.contains("compiling"));
    for entry in fs::read_dir(router.path(".cache")).unwrap() {
        fs::File::options().write(true).open(entry.unwrap().path()).unwrap().set_len(4096).unwrap();
    }
    let route = || {
        let mut running = router.serve();
        running.send("{\"marketid\":\"nyse\"}\n");
        until("the record", || !running.stdout().is_empty());
        (running.mebibytes("RssAnon").unwrap(), running.stop().counts([1, 1, 0, 0]))
    };

    let ((after_compiling, first), (from_cache, second)) = (route(), route());

    first.logs("is damaged; compiling again");
    assert!(!second.log.contains("compiling"));
    // The compiler takes several times this, and must give it back.
    assert!(after_compiling < from_cache + 128.0, "{after_compiling} MiB against {from_cache}");
}

#[test]
fn a_missing_tool_is_named_with_the_way_to_install_it() {
    for (language, tool, remedy) in [
        ("rust", "`cargo`", "rustup.rs"),
        ("python", "`componentize-py`", "pip install"),
        ("js", "`node`", "nodejs.org"),
        ("ts", "`node`", "nodejs.org"),
        ("go", "`go`", "go.dev"),
        ("c", "no C compiler", "wasi-libc"),
    ] {
        Project::new(language)
            .router("build")
            .env("PATH", "")
            .env("WASI_SDK_PATH", "")
            .run()
            .fails(1, tool)
            .logs(remedy);
    }
}

#[test]
fn a_failed_build_keeps_the_last_module_and_a_folder_in_use_is_left_alone() {
    let project = Project::new("c");
    let (built, router) = (project.build(), project.router("build"));
    let before = fs::read(&built).unwrap();
    fs::write(router.path("module.c"), "#include \"filter.h\"\nnot C").unwrap();

    assert_eq!(router.run().logs("module.c:2").logs("its own messages are above").status, Some(1));
    project.router("new . --lang go").run().fails(2, "is not an empty folder");
    Router::new("build").run().fails(2, "is not a module's project");

    assert_eq!(fs::read(&built).unwrap(), before);
}
