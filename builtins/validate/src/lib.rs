//! `builtin:validate`: checks each record against a JSON Schema and against rules in CEL.
#![cfg(target_arch = "wasm32")]

mod json_schema;

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;
use wasm_router_expression::{Cel, Expression, Role, Scope, Values};
use wasm_router_gate::Fate;
use wasm_router_sdk::codec::Format;
use wasm_router_sdk::codec::protobuf::Proto;
use wasm_router_sdk::{Config, Context, Error, Module, Record, Result, Verdict, ensure};

use self::json_schema::{Contract, OwnContracts};

/// On a record that goes to another topic, where a dead letter has `router.error`.
const REASON: &str = "router.invalid";
/// It can hold the names of a record's fields, and must not make the record too large for its topic.
const LONGEST_REASON: usize = 1024;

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

struct Validate {
    cel: Cel,
    values: Values,
    contract: Option<Contract>,
    own_contracts: OwnContracts,
    rules: Vec<Rule>,
    invalid: Fate,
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
            let invalid = Fate::read("invalid", settings.invalid.as_ref(), Fate::DeadLetter)?;
            Ok(Self { cel, values, contract, own_contracts: OwnContracts::default(), rules, invalid })
        }

        fn on_consume(&mut self, record: &Record) -> Result<Verdict> {
            let Some(fault) = self.fault(record)? else { return Ok(Verdict::Keep) };
            let mut reason = format!("{fault:#}");
            reason.truncate(reason.floor_char_boundary(LONGEST_REASON));
            Ok(self.invalid.verdict(Some(REASON), || reason.clone()))
        }

        fn close(&mut self) {
            self.cel.close();
        }
    }
);

impl Validate {
    /// A record that cannot be read, or on which a rule fails, is as invalid as one that breaks it. One whose schema
    /// cannot be had is not known to be, so that is an error.
    fn fault(&mut self, record: &Record) -> Result<Option<Error>> {
        if record.is_tombstone() {
            return Ok(None);
        }
        let scope = self.values.scope(record);
        let schema = scope.value().ok().and_then(|value| value.origin.schema());
        let own = schema.map(|schema| self.own_contracts.get(schema)).transpose()?.flatten();
        match self.check(&scope, own.as_deref()) {
            Err(error) if scope.lacks_schema() => Err(error),
            checked => Ok(checked.err()),
        }
    }

    fn check(&self, scope: &Scope<'_>, own: Option<&Contract>) -> Result<()> {
        let value = scope.value()?;
        for contract in own.into_iter().chain(&self.contract) {
            contract.check(&value.data)?;
        }
        for Rule { key, check, message } in &self.rules {
            let breach =
                || format!("it breaks `{key}`{}", message.as_ref().map(|it| format!(": {it}")).unwrap_or_default());
            ensure!(self.cel.matches(check, scope).with_context(breach)?, breach());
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
