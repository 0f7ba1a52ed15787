//! Each language, from an empty folder to records on Kafka.

use std::fs;
use std::process::Command;

use wasm_router_tests::{Audit, Broker, Feeder, Project, Record, Router, module, root, until};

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

fn keeps_the_whole_contract(project: &Project, language: &str) {
    const SHARED_CASES: usize = 12;
    project.overlay(&root().join("tests/languages").join(language));
    project.overlay(&root().join("tests/languages/contract.test.yaml"));
    fs::remove_file(project.build().with_file_name("module.test.yaml")).unwrap();

    let finished = project.router("test").run();
    assert!(
        finished.status == Some(0) && finished.stdout.matches("ok    ").count() >= SHARED_CASES,
        "{}{}",
        finished.stdout,
        finished.log
    );

    let router = project.router("explain it.yaml --input-format records");
    let router = router.file("it.yaml", "modules: [{use: module.wasm, config: {greeting: hello}}]");
    router
        .pipe(r#"{"value":"as asked","headers":[{"key":"do","value":"explain"}]}"#)
        .succeeds()
        .prints("\n      as asked\n");
}

#[test]
fn rust() {
    keeps_the_whole_contract(&from_an_empty_folder_to_kafka("rust"), "rust");
}

#[test]
fn c() {
    keeps_the_whole_contract(&from_an_empty_folder_to_kafka("c"), "c");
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
    keeps_the_whole_contract(&project, "go");
}

#[test]
fn js() {
    let project = from_an_empty_folder_to_kafka("js");
    keeps_the_whole_contract(&project, "js");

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
fn python() {
    let project = from_an_empty_folder_to_kafka("python");
    takes_over_from_rust_without_a_loss(&project);
    is_compiled_again_when_its_cache_is_damaged(&project);
    keeps_the_whole_contract(&project, "python");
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
