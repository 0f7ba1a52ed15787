//! TLS and SASL, against a real broker's secured listeners.

use std::fs;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, LazyLock, Mutex};
use std::time::Duration;

use serde_json::{Value, json};
use tempfile::TempDir;
use wasm_router_tests::{
    Audit, Broker, Feeder, Identity, Record, Router, free_ports, numbered, serve_web, set, state_topic, until,
};

const SECRET: &str = "hunter2-$ecret";

struct Secured {
    kafka: Broker,
    authority: Identity,
    client: Identity,
    tls: String,
    mutual: String,
    sasl: String,
    _files: TempDir,
}

static SECURED: LazyLock<Secured> = LazyLock::new(|| {
    const MODULES: &str = "org.apache.kafka.common.security";
    let (files, authority, addresses) = (TempDir::new().unwrap(), Identity::authority(), Mutex::new(None));
    let file = |name: &str, content: &[u8]| {
        fs::write(files.path().join(name), content).unwrap();
        files.path().join(name).display().to_string()
    };
    let server = authority.issue("broker");
    let keys = format!("file://{}", file("keys.json", authority.key_set().as_bytes()));
    let kafka = Broker::start_custom(|listeners| {
        let [tls, mutual, sasl] = free_ports().map(|port| format!("127.0.0.1:{port}"));
        let settings = format!(
            "listeners={listeners},SSL://{tls},MTLS://{mutual},SASL://{sasl}
listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SSL:SSL,MTLS:SSL,SASL:SASL_SSL
ssl.keystore.type=PEM
ssl.keystore.location={}
ssl.truststore.type=PEM
ssl.truststore.location={}
listener.name.mtls.ssl.client.auth=required
listener.name.sasl.sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER
listener.name.sasl.plain.sasl.jaas.config={MODULES}.plain.PlainLoginModule required user_router=\"{SECRET}\";
listener.name.sasl.scram-sha-256.sasl.jaas.config={MODULES}.scram.ScramLoginModule required;
listener.name.sasl.scram-sha-512.sasl.jaas.config={MODULES}.scram.ScramLoginModule required;
listener.name.sasl.oauthbearer.sasl.jaas.config={MODULES}.oauthbearer.OAuthBearerLoginModule required;
listener.name.sasl.oauthbearer.sasl.server.callback.handler.class={MODULES}.oauthbearer.OAuthBearerValidatorCallbackHandler
listener.name.sasl.oauthbearer.connections.max.reauth.ms=60000
sasl.oauthbearer.jwks.endpoint.url={keys}
sasl.oauthbearer.expected.audience=kafka
sasl.oauthbearer.expected.issuer=test
sasl.oauthbearer.clock.skew.seconds=0
authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer
allow.everyone.if.no.acl.found=true
super.users=User:ANONYMOUS",
            file("broker.pem", &[server.key_pem(), server.certificate_pem()].concat()),
            file("ca.pem", &authority.certificate_pem()),
        );
        *addresses.lock().unwrap() = Some([tls, mutual, sasl]);
        let users =
            [256, 512].map(|bits| ["--scram".to_owned(), format!("SCRAM-SHA-{bits}=[name=router,password={SECRET}]")]);
        let allowed = ["--java".to_owned(), format!("-Dorg.apache.kafka.sasl.oauthbearer.allowed.urls={keys}")];
        [set(&[&settings]), users.concat(), allowed.into()].concat()
    });
    let [tls, mutual, sasl] = addresses.into_inner().unwrap().unwrap();
    Secured { kafka, client: authority.issue("router"), authority, tls, mutual, sasl, _files: files }
});

fn with_files(router: Router) -> Router {
    let Secured { authority, client, .. } = &*SECURED;
    let cipher = openssl::symm::Cipher::aes_256_cbc();
    let router = router.env("RUST_LOG", "debug,cranelift=off,wasmtime=off").file("ca.pem", authority.certificate_pem());
    let router =
        router.file("me.key", client.key.private_key_to_pem_pkcs8_passphrase(cipher, SECRET.as_bytes()).unwrap());
    router.file("me.pem", client.certificate_pem()).file("token", authority.token(Duration::from_secs(600)))
}

fn router(source: &str, copy: &str, connection: Value) -> Router {
    let router = Router::new(&format!("run --from {source} --to {copy} --group {source}"));
    with_files(router.config(&json!({"input": {"kafka": connection}}).to_string()))
}

fn over_sasl(sasl: Value) -> Value {
    json!({"brokers": SECURED.sasl, "tls": {"ca": "ca.pem"}, "sasl": sasl})
}

fn password(mechanism: &str, password: &str) -> Value {
    over_sasl(json!({"mechanism": mechanism, "username": "router", "password": password}))
}

fn mutual() -> Value {
    json!({"brokers": SECURED.mutual, "tls": {"ca": "ca.pem", "cert": "me.pem", "key": "me.key", "key_password": SECRET}})
}

#[track_caller]
fn assert_no_secret(text: &str) {
    assert!(!text.contains("hunter2") && !text.contains("eyJ"), "{text}");
}

#[test]
fn records_are_routed_over_every_kind_of_listener_and_no_secret_shows() {
    let Secured { kafka, tls, .. } = &*SECURED;
    let connections = [
        json!({"brokers": tls, "tls": {"ca": "ca.pem"}}),
        json!({"brokers": tls, "tls": true}),
        mutual(),
        password("PLAIN", SECRET),
        password("SCRAM-SHA-256", SECRET),
        password("SCRAM-SHA-512", SECRET),
        over_sasl(json!({"mechanism": "OAUTHBEARER", "token_file": "token", "extensions": {"logicalCluster": "one"}})),
        over_sasl(json!({"mechanism": "OAUTHBEARER", "token_command": ["cat", "token"]})),
    ];
    for (index, connection) in connections.into_iter().enumerate() {
        let (source, copy) = (kafka.topic("source", 1), kafka.topic("copy", 1));
        kafka.write(&source, [numbered(0, 1)]);
        let mut router = router(&source, &copy, connection).with("-X debug=security,conf");
        if index == 1 {
            router = router.env("SSL_CERT_FILE", "ca.pem");
        }
        let running = router.with(["", "--exactly-once"][index % 2]).serve();

        until("the commit", || kafka.lag(&source, &source) == 0);
        assert_no_secret(&running.get("/status").1);
        assert_no_secret(&running.stop().log);
        assert_eq!(Audit::of(kafka, &copy, 1), Audit::CLEAN);
    }
}

#[test]
fn a_wrong_password_or_certificate_is_named_as_such() {
    let Secured { kafka, tls, mutual: strict, .. } = &*SECURED;
    let (source, copy) = (kafka.topic("source", 1), kafka.topic("copy", 1));
    let stranger = Identity::authority();
    let fails = |connection, status, text| {
        let router = router(&source, &copy, connection)
            .file("other.pem", [stranger.certificate_pem(), stranger.key_pem()].concat());
        let router = router.file("forged", stranger.token(Duration::from_secs(600)));
        assert_no_secret(&router.run().fails(status, text).log);
    };

    fails(password("PLAIN", "hunter2"), 1, "refuses the credentials");
    fails(password("SCRAM-SHA-512", "hunter2"), 1, "refuses the credentials");
    fails(over_sasl(json!({"mechanism": "OAUTHBEARER", "token_file": "forged"})), 1, "refuses the credentials");
    fails(
        over_sasl(json!({"mechanism": "OAUTHBEARER", "token_command": ["false"]})),
        1,
        "cannot get a token from `false`",
    );
    fails(json!({"brokers": tls, "tls": {"ca": "other.pem"}}), 1, "has a certificate that is not trusted");
    fails(json!({"brokers": tls.replace("127.0.0.1", "localhost"), "tls": {"ca": "ca.pem"}}), 1, "is not trusted");
    fails(json!({"brokers": strict, "tls": {"ca": "ca.pem"}}), 1, "refuses the TLS handshake");
    fails(json!({"brokers": strict, "tls": {"cert": "me.pem", "key": "other.pem"}}), 2, "is not the key of `me.pem`");
    fails(json!({"brokers": strict, "tls": {"cert": "me.pem", "key": "me.key"}}), 2, "no private key that can be read");
}

#[test]
fn tokens_from_a_provider_are_renewed_before_they_expire_and_through_its_outage() {
    let Secured { kafka, authority, .. } = &*SECURED;
    let (source, copy, asked) = (kafka.topic("source", 1), kafka.topic("copy", 1), Arc::new(AtomicU32::new(0)));
    let count = Arc::clone(&asked);
    let url = serve_web(Some(authority.acceptor(false)), move |request| {
        // router:hunter2-%24ecret
        let is_known = request.header("authorization") == "Basic cm91dGVyOmh1bnRlcjItJTI0ZWNyZXQ=";
        if !is_known || request.body != "grant_type=client_credentials&scope=read%20write" {
            return (401, json!({"error": "invalid_client"}).to_string());
        }
        match count.fetch_add(1, Ordering::Relaxed) {
            2 => (503, String::new()),
            _ => (200, json!({"access_token": authority.token(Duration::from_secs(8)), "expires_in": 8}).to_string()),
        }
    });
    let oidc = |secret| {
        let oidc = json!({"token_url": url, "client_id": "router", "client_secret": secret, "scope": "read write", "tls": {"ca": "ca.pem"}});
        router(&source, &copy, over_sasl(json!({"mechanism": "OAUTHBEARER", "oidc": oidc})))
    };
    assert_no_secret(&oidc("hunter2").run().fails(1, "HTTP 401, `invalid_client`").log);

    // The broker closes a connection whose token has expired, so this outlives two.
    let (running, feeder) = (oidc(SECRET).serve(), Feeder::start(kafka, &source, 200));
    until("several tokens", || asked.load(Ordering::Relaxed) >= 7);
    let count = feeder.finish();

    until("the lag to reach 0", || kafka.lag(&source, &source) == 0);
    assert_no_secret(&running.stop().logs("HTTP 503").log);
    assert_eq!(Audit::of(kafka, &copy, count), Audit::CLEAN);
}

#[test]
fn two_clusters_each_get_their_own_credentials_and_every_codec_crosses() {
    let (secured, plain) = (&SECURED.kafka, Broker::shared());
    let open = || json!({"brokers": plain.address});
    let ways = [(secured, password("SCRAM-SHA-512", SECRET), plain, open()), (plain, open(), secured, mutual())];
    for ((codec, other), (from, input, to, mut output)) in
        [("gzip", "zstd"), ("zstd", "snappy"), ("snappy", "lz4"), ("lz4", "gzip")]
            .into_iter()
            .zip(ways.into_iter().cycle())
    {
        let (source, copy) = (from.topic_with("source", 1, &[("compression.type", codec)]), to.topic("copy", 1));
        from.write(&source, (0..1000).map(|number| numbered(number, 1)));
        output["compression"] = other.into();
        let config = json!({"input": {"kafka": input}, "output": {"kafka": output}}).to_string();
        let router = with_files(Router::new(&format!("run --from {source} --to {copy}")).config(&config));

        router.with("--exactly-once").run().fails(2, "cannot cross clusters");
        router.run_to_end();

        assert_eq!(Audit::of(to, &copy, 1000), Audit::CLEAN);
    }
}

#[test]
fn an_acl_that_is_withdrawn_is_an_outage_until_it_is_given_back() {
    let kafka = &SECURED.kafka;
    let jobs = ["", "--exactly-once"].map(|flag| {
        let [source, copy, dead] = ["source", "guarded", "dead"].map(|stem| kafka.topic(stem, 1));
        let running =
            router(&source, &copy, password("PLAIN", SECRET)).with(&format!("{flag} --dead-letter {dead}")).serve();
        kafka.write(&source, [numbered(0, 1)]);
        until("the first commit", || kafka.lag(&source, &source) == 0);
        (source, copy, running)
    });
    let denial = "--deny-principal User:router --operation All --topic guarded --resource-pattern-type prefixed";
    kafka.change_acls(&format!("--add {denial}"));
    for (source, copy, running) in &jobs {
        kafka.write(source, (1..1000).map(|number| numbered(number, 1)));
        until("the router to say why it waits", || {
            running.get("/readyz").1.contains(&format!("ACLs refuse the topic `{copy}`"))
        });
        assert_eq!(kafka.committed(source, source), [Some(1)]);
    }

    kafka.change_acls(&format!("--remove {denial}"));

    for (source, copy, running) in jobs {
        until("the lag to reach 0", || kafka.lag(&source, &source) == 0);
        running.stop().logs("written=1000 discarded=0 dead_lettered=0");
        assert_eq!(Audit::of(kafka, &copy, 1000), Audit::CLEAN);
    }
}

#[test]
fn a_transactional_id_that_is_refused_names_the_acl() {
    let kafka = &SECURED.kafka;
    let (source, copy) = (kafka.topic("source", 1), kafka.topic("copy", 1));
    kafka.write(&source, [Record::new("x")]);
    kafka.change_acls(&format!(
        "--add --deny-principal User:router --operation All --transactional-id wasm-router.{source}.one.0"
    ));
    let config =
        json!({"input": {"kafka": password("PLAIN", SECRET)}, "instance_id": "one", "delivery": "exactly_once"});

    let router = Router::new(&format!("run --from {source} --to {copy} --group {source} --stop-at-end"));
    with_files(router.config(&config.to_string())).run().fails(1, "transactions are refused").logs("`wasm-router.`");

    assert_eq!(kafka.lag(&source, &source), 1);
}

#[test]
fn each_acl_that_state_or_a_table_lacks_is_named() {
    let kafka = &SECURED.kafka;
    let all = "Read, Write, DescribeConfigs and Create";
    let cases = [
        ("cannot be created", "`cleanup.policy=compact`"),
        ("ACLs refuse the state topic", all),
        ("ACLs refuse the state topic", all),
        ("settings of the state topic", all),
    ];
    let jobs = cases.map(|_| (kafka.topic("source", 1), kafka.topic("copy", 1)));
    let logs = jobs.each_ref().map(|(source, _)| state_topic(source, source));
    let table = kafka.topic("table", 1);
    // Once a resource has an ACL, all that no ACL allows is refused. Creating is also allowed by one on the cluster.
    let allow = |operations: &str, resources: &[&str]| {
        let operations = operations.split(' ').map(|operation| format!("--operation {operation} ")).collect::<String>();
        kafka.change_acls(&format!(
            "--add --allow-principal User:router {operations}--topic {}",
            resources.join(" --topic ")
        ));
    };
    logs[1..].iter().for_each(|log| kafka.create(log, 1, &[("cleanup.policy", "compact")]));
    kafka.change_acls("--add --deny-principal User:router --operation Create --cluster");
    allow("Write DescribeConfigs", &[&logs[0], &logs[1], &table]);
    allow("Read DescribeConfigs", &[&logs[2]]);
    allow("Read Write", &[&logs[3]]);

    for ((source, copy), (error, remedy)) in jobs.iter().zip(cases) {
        router(source, copy, password("PLAIN", SECRET)).with("--module @counter").run().fails(1, error).logs(remedy);
    }
    let config = json!({"input": {"kafka": password("PLAIN", SECRET)}, "tables": {"t": {"topic": table}}});
    let with_table = router(&jobs[0].0, &jobs[0].1, Value::Null).file("router.yaml", config.to_string());
    with_table.run().fails(1, &format!("ACLs refuse reading the topic `{table}`"));
}
