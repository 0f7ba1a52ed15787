//! `builtin:switch`: sends each record where the first case that it matches says.

use serde::Deserialize;
use serde_json::Value;
use wasm_router_expression::{Cel, Expression, Role, Values};
use wasm_router_sdk::codec::Format;
use wasm_router_sdk::codec::protobuf::Proto;
use wasm_router_sdk::{Config, Context, Edits, Module, Record, Records, Result, Verdict, bail, ensure, explain, host};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Settings {
    cases: Vec<CaseSettings>,
    otherwise: Option<Value>,
    tombstones: Option<Tombstones>,
    #[serde(default)]
    format: Format,
    proto: Option<Proto>,
    key_format: Option<Format>,
    key_proto: Option<Proto>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct CaseSettings {
    when: String,
    /// The inner `None` is a `to` that is there and empty.
    #[serde(default, deserialize_with = "present")]
    to: Option<Option<Vec<String>>>,
    #[serde(default, rename = "continue")]
    continues: bool,
}

fn present<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Option<Option<Vec<String>>>, D::Error> {
    Option::deserialize(deserializer).map(Some)
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Tombstones {
    Broadcast,
    Keep,
    Discard,
    Evaluate,
}

/// `None` is wherever the record is headed so far.
type Target = Option<String>;

struct Case {
    when: Expression,
    to: Vec<Target>,
    continues: bool,
}

struct Switch {
    cel: Cel,
    values: Values,
    cases: Vec<Case>,
    /// `None` asks for a dead letter.
    otherwise: Option<Vec<Target>>,
    tombstones: Tombstones,
    states_tombstones: bool,
}

const NAME_A_TOPIC: &str = "help: name one, or leave `to` out to keep the record";
const STATE_TOMBSTONES: &str = "it can send to two clusters, so it needs `tombstones`: a broadcast would take one's keys to the other\nhelp: write `tombstones: evaluate` if the cases read only the key or headers, or else `discard`, `keep` or `broadcast`";

impl Switch {
    fn targets(&self) -> impl Iterator<Item = &Target> {
        self.cases.iter().map(|case| &case.to).chain(&self.otherwise).flatten()
    }

    /// `headed_for` is where an earlier module has sent the record, which may be in another cluster.
    fn require_one_cluster(&self, headed_for: Option<&str>) -> Result<()> {
        let mut outputs = self.targets().map(|target| Some(target.as_deref().or(headed_for)?.split_once(':')?.0));
        let first = outputs.next();
        ensure!(self.states_tombstones || outputs.all(|output| Some(output) == first), "{STATE_TOMBSTONES}");
        Ok(())
    }
}

fn targets(key: &str, topics: Option<Vec<String>>) -> Result<Vec<Target>> {
    let Some(topics) = topics else { return Ok(vec![None]) };
    ensure!(!topics.is_empty(), "{key}.to: it lists no topic\n{NAME_A_TOPIC}");
    topics.iter().for_each(|topic| host::declare_topic(topic));
    Ok(topics.into_iter().map(Some).collect())
}

fn otherwise(setting: Option<Value>) -> Result<Option<Vec<Target>>> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Elsewhere {
        to: Vec<String>,
    }
    const HELP: &str = "help: write `otherwise: discard`, `keep`, `dead_letter` or `{to: TOPIC}`";
    let Some(setting) = setting else { bail!("it needs `otherwise`, for the records that match no case\n{HELP}") };
    match setting.as_str() {
        Some("discard") => Ok(Some(Vec::new())),
        Some("keep") => Ok(Some(vec![None])),
        Some("dead_letter") => Ok(None),
        _ => match Config::new(setting.to_string()).parse() {
            Ok(Elsewhere { to }) if setting.is_object() => targets("otherwise", Some(to)).map(Some),
            _ => bail!("otherwise: this is not one of its choices\n{HELP}"),
        },
    }
}

/// One copy for each topic, however many cases name it.
fn send<'a>(record: &Record, targets: impl IntoIterator<Item = &'a Target>) -> Verdict {
    let mut topics: Vec<Option<&str>> = Vec::new();
    for topic in targets.into_iter().map(|target| target.as_deref().or(record.destination())) {
        if !topics.contains(&topic) {
            topics.push(topic);
        }
    }
    Verdict::emit(topics.into_iter().map(|topic| topic.into_iter().fold(Edits::new(), Edits::topic)))
}

#[inline]
fn send_to(record: &Record, targets: &[Target]) -> Verdict {
    match targets {
        [] => Verdict::Discard,
        [None] => Verdict::Keep,
        [Some(topic)] => Verdict::forward(topic),
        several => send(record, several),
    }
}

wasm_router_sdk::export!(
    impl Module for Switch {
        fn configure(config: &Config) -> Result<Self> {
            let settings: Settings = config.parse()?;
            ensure!(!settings.cases.is_empty(), "cases: there are none\nhelp: add `- {{when: CONDITION, to: TOPIC}}`");
            let Settings { format, proto, key_format, key_proto, .. } = &settings;
            let (cel, mut values) = (Cel::default(), Values::configured(*format, proto.as_ref(), *key_format, key_proto.as_ref())?);
            let cases = settings.cases.into_iter().enumerate().map(|(index, case)| {
                let key = format!("cases[{index}]");
                let when = cel.compile(&format!("{key}.when"), &case.when, Role::CONDITION, &mut values)?;
                if case.to == Some(None) {
                    host::report_mistake(&format!("{key}.to: it is empty\n{NAME_A_TOPIC}"));
                }
                Ok(Case { when, to: targets(&key, case.to.flatten())?, continues: case.continues })
            });
            let cases: Vec<_> = cases.collect::<Result<_>>()?;
            // A delete has no value to say where its key went.
            let reads_value = cases.iter().any(|case| case.when.reads_value());
            let default = if reads_value { Tombstones::Broadcast } else { Tombstones::Evaluate };
            let otherwise = otherwise(settings.otherwise)?;
            let (tombstones, states_tombstones) = (settings.tombstones.unwrap_or(default), settings.tombstones.is_some());
            let switch = Self { cel, values, cases, otherwise, tombstones, states_tombstones };
            switch.require_one_cluster(None).map(|()| switch)
        }

        fn on_batch(&mut self, records: Records<'_>) {
            self.cases[0].when.prefetch(records, &self.values);
        }

        fn route(&mut self, record: &Record) -> Result<Verdict> {
            if record.is_tombstone() && self.tombstones != Tombstones::Evaluate {
                explain!("it is a tombstone, so `tombstones` decides and no case is tried");
                return Ok(match self.tombstones {
                    Tombstones::Broadcast => {
                        self.require_one_cluster(record.destination())?;
                        send(record, self.targets())
                    }
                    Tombstones::Discard => Verdict::Discard,
                    Tombstones::Keep | Tombstones::Evaluate => Verdict::Keep,
                });
            }
            let (scope, mut matched) = (self.values.scope(record), Vec::new());
            for (index, case) in self.cases.iter().enumerate() {
                if !self.cel.matches(&case.when, &scope).with_context(|| format!("cases[{index}].when"))? {
                    continue;
                }
                if matched.is_empty() && !case.continues {
                    return Ok(send_to(record, &case.to));
                }
                matched.extend(&case.to);
                if !case.continues {
                    break;
                }
            }
            if !matched.is_empty() {
                return Ok(send(record, matched));
            }
            explain!("no case matches, so `otherwise` decides");
            Ok(match &self.otherwise {
                Some(targets) => send_to(record, targets),
                None => Verdict::dead_letter("it matches no case"),
            })
        }

        fn close(&mut self) {
            self.cel.close();
        }
    }
);
