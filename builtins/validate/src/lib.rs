//! `builtin:validate`: checks each record against a JSON Schema and against rules in CEL.
#![cfg(target_arch = "wasm32")]

mod json_schema;

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;
use wasm_router_expression::{Cel, Expression, Role, Values};
use wasm_router_sdk::codec::Format;
use wasm_router_sdk::codec::protobuf::Proto;
use wasm_router_sdk::{Config, Context, Edits, Module, Record, Result, Verdict, bail, ensure, host};

use self::json_schema::{Contract, OwnContracts};

/// On a record that goes to another topic, where a dead letter has `router.error`.
const REASON: &str = "router.invalid";

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Settings {
    schema: Option<Value>,
    references: BTreeMap<String, Value>,
    rules: Vec<RuleSettings>,
    invalid: Option<Value>,
    format: Format,
    proto: Option<Proto>,
    key_format: Option<Format>,
    key_proto: Option<Proto>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct RuleSettings {
    check: String,
    message: Option<String>,
}

struct Rule {
    key: String,
    check: Expression,
    message: Option<String>,
}

enum Invalid {
    DeadLetter,
    Discard,
    To(String),
}

struct Validate {
    cel: Cel,
    values: Values,
    contract: Option<Contract>,
    own_contracts: OwnContracts,
    rules: Vec<Rule>,
    invalid: Invalid,
}

fn invalid(setting: Option<&Value>) -> Result<Invalid> {
    let Some(setting) = setting else { return Ok(Invalid::DeadLetter) };
    Ok(
        match (
            setting.as_str(),
            setting.as_object().filter(|keys| keys.len() == 1).and_then(|keys| keys.get("to")?.as_str()),
        ) {
            (Some("dead_letter"), _) => Invalid::DeadLetter,
            (Some("discard"), _) => Invalid::Discard,
            (_, Some(topic)) => {
                host::declare_topic(topic);
                Invalid::To(topic.to_owned())
            }
            _ => bail!(
                "invalid: this is not one of its choices\nhelp: write `invalid: dead_letter`, `discard` or `{{to: TOPIC}}`"
            ),
        },
    )
}

wasm_router_sdk::export!(
    impl Module for Validate {
        fn configure(config: &Config) -> Result<Self> {
            let settings: Settings = config.parse()?;
            let Settings { format, proto, key_format, key_proto, schema, references, .. } = &settings;
            ensure!(
                schema.is_some() || !settings.rules.is_empty() || format.has_schemas(),
                "it has nothing to check\nhelp: give `schema` or `rules`, or `format: registry` for each record's own schema"
            );
            ensure!(schema.is_some() || references.is_empty(), "references: they are not used\nhelp: give `schema`");
            let (cel, mut values) = (Cel::default(), Values::configured(*format, proto.as_ref(), *key_format, key_proto.as_ref())?);
            values.read_every_field();
            let rules = settings.rules.iter().enumerate().map(|(index, RuleSettings { check, message })| {
                let key = format!("rules[{index}]");
                let check = cel.compile(&format!("{key}.check"), check, Role::CONDITION, &mut values)?;
                Ok(Rule { key, check, message: message.clone() })
            });
            let rules = rules.collect::<Result<_>>()?;
            let contract = schema.as_ref().map(|schema| Contract::from_config(schema, references)).transpose()?;
            let invalid = invalid(settings.invalid.as_ref())?;
            Ok(Self { cel, values, contract, own_contracts: OwnContracts::default(), rules, invalid })
        }

        fn on_consume(&mut self, record: &Record) -> Result<Verdict> {
            let Err(fault) = self.check(record) else { return Ok(Verdict::Keep) };
            Ok(match &self.invalid {
                Invalid::DeadLetter => Verdict::dead_letter(format!("{fault:#}")),
                Invalid::Discard => Verdict::Discard,
                Invalid::To(topic) => Edits::new().topic(topic).set_header(REASON, format!("{fault:#}")).into(),
            })
        }

        fn close(&mut self) {
            self.cel.close();
        }
    }
);

impl Validate {
    /// A record that cannot be read, or on which a rule fails, is as invalid as one that breaks it.
    fn check(&mut self, record: &Record) -> Result<()> {
        if record.is_tombstone() {
            return Ok(());
        }
        let scope = self.values.scope(record);
        let value = scope.value()?;
        let own = value.origin.schema().map(|schema| self.own_contracts.get(schema)).transpose()?.flatten();
        for contract in own.into_iter().chain(&self.contract) {
            contract.check(&value.data)?;
        }
        for Rule { key, check, message } in &self.rules {
            let breach =
                || format!("it breaks `{key}`{}", message.as_ref().map(|it| format!(": {it}")).unwrap_or_default());
            ensure!(self.cel.matches(check, &scope).with_context(breach)?, breach());
        }
        Ok(())
    }
}

/// The validator's hash maps ask for a seed. A module is given no randomness, so it is always the same.
#[expect(unsafe_code, reason = "getrandom finds its backend by this name")]
#[unsafe(no_mangle)]
unsafe extern "Rust" fn __getrandom_v03_custom(bytes: *mut u8, length: usize) -> Result<(), getrandom::Error> {
    // SAFETY: getrandom passes a buffer that can take `length` bytes.
    unsafe { bytes.write_bytes(0x5a, length) };
    Ok(())
}
