//! The tutorial's commands, in order, as its reader types them.
//!
//! A `text` block has lines that the commands before it must print. Those that read a topic are tried until they do,
//! because the running job takes its time. The install test covers installing, and this starts the broker itself.

use std::fs;

use wasm_router_tests::{Broker, Router, Running, manual, until};

fn shell(terminal: &Router, broker: &Broker, script: &str) -> Router {
    let script =
        script.replace("localhost:9092", &broker.address).replace("~/", &format!("{}/", terminal.path("").display()));
    terminal.clone().arg("-ec").arg(&format!("cd \"$(cat \"$HERE\")\"\n{script}\npwd >\"$HERE\""))
}

#[test]
fn the_tutorial_does_what_it_says() {
    let (router, kafka) = (Router::new("").file("here", "."), Broker::start());
    std::os::unix::fs::symlink(router.command().get_program(), router.path("router")).unwrap();
    let path = format!("{}:{}", router.path("").display(), std::env::var("GUEST_PATH").unwrap());
    let here = router.path("here").display().to_string();
    let terminal = router.env("PATH", &path).env("HERE", &here).program("bash".as_ref());
    let blocks = manual::blocks_of("docs/tutorial.md");
    let (mut job, mut checked): (Option<Running>, _) = (None, 0);

    for (index, block) in blocks.iter().enumerate().filter(|(_, block)| block.language == "sh") {
        let expected = blocks.get(index + 1).filter(|next| next.language == "text");
        let missing = |output: &str| {
            expected
                .and_then(|it| it.text.lines().find(|line| !line.split('…').all(|part| output.contains(part.trim()))))
        };
        checked += usize::from(expected.is_some());
        if block.text.starts_with("cargo install") || block.text.starts_with("rustup") {
            continue;
        } else if let Some(topics) = block.text.strip_prefix("scripts/kafka ") {
            topics.split_whitespace().for_each(|topic| kafka.create(topic, 3, &[]));
        } else if block.text.trim_end().ends_with("router run router.yaml") {
            let running =
                job.insert(shell(&terminal, &kafka, &block.text.replace("router run", "exec router run")).spawn());
            until(&block.place, || missing(&running.log()).is_none());
        } else {
            let run = || {
                let finished = shell(&terminal, &kafka, &block.text).spawn().wait_as_long_as_it_takes();
                assert_eq!(finished.status, Some(0), "{}: {}{}", block.place, finished.stdout, finished.log);
                finished.stdout + &finished.log
            };
            let (mut printed, reads_a_topic) =
                (run(), block.text.contains("--from") || block.text.contains("dlq list"));
            until(&block.place, || {
                let is_complete = missing(&(job.as_ref().map(Running::log).unwrap_or_default() + &printed)).is_none();
                if !is_complete && reads_a_topic {
                    printed = run();
                }
                is_complete
            });
        }
    }

    assert!(checked >= 8 && fs::read_to_string(&here).unwrap().ends_with("tutorial\n"));
    job.expect("the tutorial runs a job").stop();
}
