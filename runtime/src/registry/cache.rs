//! Remembers the registry's answers, and asks it on threads of its own, so that a worker never waits for long.
//!
//! A question outlives the hook that asked it: when the hook runs again, the answer is here.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};
use router_core::{Answer, Question, Registration, Schemas, Unanswered};

/// How long a hook waits for a first answer, and for one in an outage.
const PATIENCE: Duration = Duration::from_secs(2);
const SHORT_PATIENCE: Duration = Duration::from_millis(100);
const LATEST_LASTS: Duration = Duration::from_secs(60);
const REFUSAL_LASTS: Duration = Duration::from_secs(10);
const OUTAGE_LASTS: Duration = Duration::from_millis(400);
const MOST_OPEN: usize = 8;
const MOST_BYTES: usize = 32 << 20;

pub struct Cache(Arc<Inner>);

struct Inner {
    registry: Box<dyn Fn(&Question) -> Answer + Send + Sync>,
    state: Mutex<State>,
    answered: Condvar,
}

#[derive(Default)]
struct State {
    /// With when each expires, if it does.
    answers: HashMap<Question, (Answer, Option<Instant>)>,
    bytes: usize,
    open: HashSet<Question>,
    outage: Option<String>,
}

impl Cache {
    pub fn of(registry: impl Fn(&Question) -> Answer + Send + Sync + 'static) -> Self {
        Self(Arc::new(Inner { registry: Box::new(registry), state: Mutex::default(), answered: Condvar::new() }))
    }

    fn send(&self, state: &mut State, question: &Question) {
        if state.open.len() >= MOST_OPEN || state.open.contains(question) {
            return;
        }
        let (inner, asked) = (Arc::clone(&self.0), question.clone());
        let sent = thread::Builder::new().name("registry".to_owned()).spawn(move || {
            let answer = (inner.registry)(&asked);
            inner.state.lock().store(asked, answer);
            inner.answered.notify_all();
        });
        state.open.extend(sent.is_ok().then(|| question.clone()));
    }
}

impl Schemas for Cache {
    fn ask(&self, question: Question) -> Answer {
        let (mut state, asked) = (self.0.state.lock(), Instant::now());
        // In an outage, each partition that waited again would take that time from those that need no schema.
        let patience = match (&state.outage, state.open.contains(&question) || state.open.len() >= MOST_OPEN) {
            (None, _) => PATIENCE,
            (Some(_), false) => SHORT_PATIENCE,
            (Some(_), true) => Duration::ZERO,
        };
        let deadline = asked + patience;
        loop {
            match state.answers.get(&question).cloned() {
                Some((answer, expires)) if expires.is_none_or(|expires| asked < expires) => return answer,
                stale => {
                    self.send(&mut state, &question);
                    // The schema that was the latest serves until the next is known.
                    if let Some((answer @ Ok(_), _)) = stale {
                        return answer;
                    }
                }
            }
            if self.0.answered.wait_until(&mut state, deadline).timed_out() {
                let why = state.outage.get_or_insert_with(|| "the schema registry does not answer".to_owned());
                return Err(Unanswered::Outage(why.clone()));
            }
        }
    }
}

impl State {
    fn store(&mut self, question: Question, answer: Answer) {
        const ENTRY: usize = 1024;
        self.open.remove(&question);
        self.outage = if let Err(Unanswered::Outage(why)) = &answer { Some(why.clone()) } else { None };
        let lasts = match (&answer, &question) {
            (Err(Unanswered::Outage(_)), _) => Some(OUTAGE_LASTS),
            (Err(Unanswered::Refused(_)), _) => Some(REFUSAL_LASTS),
            (Ok(_), Question::Latest(_)) => Some(LATEST_LASTS),
            (Ok(_), _) => None,
        };
        let mut size = ENTRY + answer.iter().flat_map(|it| &it.references).map(|it| it.text.len()).sum::<usize>();
        size += answer.as_ref().map_or(0, |schema| schema.text.len());
        if let Question::Register(Registration { subject, text, .. })
        | Question::LookUp(Registration { subject, text, .. }) = &question
        {
            size += text.len();
            self.answers.remove(&Question::Latest(subject.clone()));
        }
        let answer = match self.answers.remove(&question) {
            Some((earlier @ Ok(_), _)) if self.outage.is_some() => earlier,
            Some(_) => answer,
            None => {
                self.bytes += size;
                answer
            }
        };
        if self.bytes > MOST_BYTES {
            (self.answers, self.bytes) = (HashMap::new(), size);
        }
        self.answers.insert(question, (answer, lasts.map(|lasts| Instant::now() + lasts)));
    }
}
