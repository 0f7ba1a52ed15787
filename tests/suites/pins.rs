//! Modules that are pinned to their digest, and modules in an OCI registry.

use std::fs;
use std::process::Command;
use std::sync::{Arc, Mutex};

use serde_json::json;
use sha2::{Digest, Sha256};
use wasm_router_tests::{OciRegistry, Request, Router, module, serve_web, serve_web_with, variant};

const TRADE: &str = "{\"marketid\":\"nyse\"}\n";

fn hash(bytes: &[u8]) -> String {
    format!("{:x}", Sha256::digest(bytes))
}

/// Two modules that differ in their digests.
fn modules() -> [Vec<u8>; 2] {
    [1, 2].map(|number| variant(fs::read(module("filter")).unwrap(), number))
}

fn using(router: &Router, source: &str, pin: Option<&str>) -> Router {
    let module = pin.map_or(json!({"use": source}), |pin| json!({"use": source, "sha256": pin}));
    router.instead("run").config(&json!({"modules": [module]}).to_string())
}

#[test]
fn a_file_that_does_not_match_its_pin_is_refused_at_start_and_at_a_reload() {
    let [reviewed, other] = modules();
    let router = Router::new("").file("m.wasm", &reviewed);
    let pinned = using(&router, "m.wasm", Some(&format!("SHA256:{}", hash(&reviewed).to_uppercase())));
    let running = pinned.with("--no-watch").serve();

    fs::write(router.path("m.wasm"), &other).unwrap();

    let (status, reply) = running.request("POST", "/reload");
    assert!(status == 422 && reply.contains("is pinned to"), "{reply}");
    assert_eq!(running.status()["modules"][0]["digest"], format!("sha256:{}", hash(&reviewed)));
    for command in ["run router.yaml", "lint router.yaml", "explain router.yaml"] {
        router.instead(command).pipe(TRADE).fails(2, &format!("but its content is sha256:{}", hash(&other)));
    }
    using(&router, "m.wasm", Some("9f2c")).run().fails(2, "not 64 hexadecimal digits");
    let empty = router.instead("run").config("modules:\n- use: m.wasm\n  sha256:\n").run();
    assert_eq!(empty.logs("but it is empty").status, Some(2));
}

#[test]
fn the_router_and_oras_read_what_the_other_has_pushed() {
    let (registry, [ours, theirs]) = (OciRegistry::start(), modules());
    let router = Router::new("")
        .env("DOCKER_CONFIG", &registry.login("secret"))
        .file("ours.wasm", &ours)
        .file("theirs.wasm", &theirs);
    let oras = |line: String| {
        let mut oras = Command::new("oras");
        oras.args(line.split(' ')).arg("--plain-http").env("DOCKER_CONFIG", registry.login("secret"));
        let output = oras.current_dir(router.path("")).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    };
    let at = format!("{}/team/filter", registry.host);

    let pushed = router.instead(&format!("push ours.wasm oci://{at}:1.4 --json")).run().succeeds().report();
    oras(format!("pull {at}:1.4"));
    oras(format!("push {at}:2 theirs.wasm"));

    assert!(fs::read(router.path("filter.wasm")).unwrap() == ours);
    assert_eq!(oras(format!("resolve {at}:1.4")).trim(), pushed["manifest"]);
    router.instead(&format!("inspect oci://{at}:2")).run().succeeds().prints(&hash(&theirs));
    using(&router, pushed["reference"].as_str().unwrap(), None)
        .pipe(TRADE)
        .succeeds()
        .logs("`filter` sha256:")
        .prints(TRADE);

    using(&router, &format!("oci://{at}:3"), None).run().fails(1, "404 Not Found");
    oras(format!("push {at}:text router.yaml"));
    using(&router, &format!("oci://{at}:text"), None).run().fails(2, "is not a module");
    using(&router, &format!("oci://{at}:2"), None)
        .with("--limit module_size=1KiB")
        .run()
        .fails(2, "limits.module_size");
    router.instead(&format!("push router.yaml oci://{at}:1.4")).run().fails(2, "router.yaml");
    let refused = using(&router, &format!("oci://{at}:2"), None).env("DOCKER_CONFIG", &registry.login("hunter2")).run();
    assert!(!refused.fails(1, "401 Unauthorized").logs("docker login").log.contains("hunter2"));
}

#[test]
fn what_does_not_match_its_pin_never_runs_from_a_registry_or_from_the_cache() {
    let (mut registry, [reviewed, other]) = (OciRegistry::start(), modules());
    let router = Router::new("").env("DOCKER_CONFIG", &registry.login("secret")).env("ROUTER_CACHE_DIR", "cache");
    let tag = format!("oci://{}/filter:1", registry.host);
    let push = |bytes: &[u8]| {
        router.instead(&format!("push m.wasm {tag} --json")).file("m.wasm", bytes).run().succeeds().report()
    };
    let by_digest = push(&reviewed)["reference"].as_str().unwrap().to_owned();
    let runs = [(&tag, Some(hash(&reviewed))), (&by_digest, None)];
    let run = |index: usize| using(&router, runs[index].0, runs[index].1.as_deref()).pipe(TRADE);

    push(&other);
    using(&router, &tag, Some(&hash(b"never pushed"))).pipe(TRADE).fails(2, "is pinned to");
    fs::write(registry.blob(&hash(&reviewed)), &other).unwrap();
    for index in [0, 1] {
        run(index).fails(2, &format!("gives sha256:{} in place of", hash(&other)));
    }
    fs::write(registry.blob(&hash(&reviewed)), &reviewed).unwrap();
    run(0).succeeds().logs(&hash(&reviewed)[..12]);
    run(1).succeeds();

    let cached = router.path(&format!("cache/sha256-{}.blob", hash(&reviewed)));
    fs::write(&cached, &other).unwrap();
    run(1).succeeds().logs("is damaged").logs(&hash(&reviewed)[..12]);

    registry.stop();
    for index in [0, 1] {
        run(index).succeeds().logs(&hash(&reviewed)[..12]).prints(TRADE);
    }
    using(&router, &tag, None).run().fails(1, "cannot pull");
    fs::write(&cached, &other).unwrap();
    for index in [0, 1] {
        assert_eq!(run(index).fails(1, "cannot pull").stdout, "");
    }
}

/// `docker-registry` does these only with a token service and a cloud's storage.
#[test]
fn a_token_is_fetched_with_a_helpers_password_and_does_not_follow_a_redirect() {
    let seen = Arc::new(Mutex::new(Vec::new()));
    let noting = |answer: String| {
        let seen = Arc::clone(&seen);
        serve_web(None, move |request: &Request| {
            seen.lock().unwrap().push(format!("{} {}", request.path, request.header("authorization")));
            (200, answer.clone())
        })
    };
    let (tokens, storage) = (noting(json!({"access_token": "t0ken"}).to_string()), noting("no module".to_owned()));
    let lines =
        format!("WWW-Authenticate: Bearer realm=\"{tokens}/token\",service=\"a b\"\r\nLocation: {storage}/blob\r\n");
    let layer = json!({"mediaType": "application/wasm", "digest": format!("sha256:{}", hash(b"no module")), "size": 9});
    let registry = serve_web_with(None, lines.leak(), move |request| match request.header("authorization") {
        "Bearer t0ken" if request.path.contains("manifests") => (200, json!({"layers": [layer]}).to_string()),
        "Bearer t0ken" => (307, String::new()),
        _ => (401, String::new()),
    });
    let router = Router::new("").env("ROUTER_CACHE_DIR", "").env("DOCKER_CONFIG", ".").env("PATH", ".:/bin:/usr/bin");
    let router = router.file("config.json", r#"{"credsStore":"test"}"#);
    let router = router.file("helper.txt", "#!/bin/sh\ncat >/dev/null; echo '{\"Username\":\"u\",\"Secret\":\"p\"}'");
    // Another process makes it, since a file that this one has just written can be busy.
    let mut install = Command::new("install");
    assert!(
        install.args(["helper.txt", "docker-credential-test"]).current_dir(router.path("")).status().unwrap().success()
    );

    using(&router, &format!("{}/a/b", registry.replace("http", "oci")), None).run().fails(2, "a/b");

    assert_eq!(*seen.lock().unwrap(), ["/token?service=a%20b&scope=repository%3Aa%2Fb%3Apull Basic dTpw", "/blob "]);
}
