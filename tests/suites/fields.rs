//! The contract's `fields`, by which the router reads JSON for a module.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;
use wasm_router_tests::{Question, Router, until};

fn finder() -> Router {
    Router::new("run --module @finder --input-format records --output-format records")
}

#[test]
fn the_router_finds_what_a_full_parser_finds_and_refuses_what_it_refuses() {
    let mut random = fastrand::Rng::with_seed(1);
    let questions: Vec<_> = (0..20_000).map(|_| Question::draw(&mut random, true)).collect();
    let record =
        |it: &Question| format!("{}\n", json!({"key": it.path, "value_base64": BASE64_STANDARD.encode(&it.json)}));

    let records = finder().pipe(questions.iter().map(record).collect::<String>()).succeeds().records();

    assert_eq!(records.len(), questions.len());
    for (question, record) in questions.iter().zip(&records) {
        let found = match record["value"].as_str().unwrap() {
            "" => "missing",
            error if error.starts_with('!') => "malformed",
            raw => raw,
        };
        assert_eq!(found, question.answer(), "{} in {}", question.path, question.json.escape_ascii());
    }
    let share = |answer: &str| questions.iter().filter(|it| it.answer() == answer).count() * 100 / questions.len();
    assert!(share("malformed") > 10 && share("malformed") + share("missing") < 85, "the cases are one-sided");
}

#[test]
fn a_path_for_each_record_does_not_have_the_whole_batch_read_for_each() {
    const RECORDS: usize = 5000;
    let mut running = finder().serve();

    running.send(
        &(0..RECORDS).map(|it| format!("{}\n", json!({"key": format!("n{it}"), "value": "{}"}))).collect::<String>(),
    );

    until("every record", || running.metric("router_records_written_total") == RECORDS as f64);
    let answers = running.metric("router_guest_answers_total") as usize;
    assert!((RECORDS + 1..=33 * RECORDS).contains(&answers), "{answers}");
}

#[test]
fn a_question_about_a_record_or_a_batch_that_is_not_there_is_a_trap() {
    finder().pipe(r#"{"key":"far","value":"{}"}"#).fails(1, "it asks about message 1 of a batch of 1");
    finder().with("--set early=1").run().fails(2, "it asks about a batch outside `process`");
}
