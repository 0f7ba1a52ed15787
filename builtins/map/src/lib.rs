//! `builtin:map`: rewrites a record by expressions, each of which sees it as it arrived.

mod output;
mod rewrite;
mod settings;

use wasm_router_sdk::codec::Data;
use wasm_router_sdk::{Config, Context, Module, Record, Result, Verdict, bail, explain};

use self::rewrite::Rewrite;
use self::settings::Mapping;

/// A rewrite allocates about ten times, and this is quicker at it than the default.
#[cfg(target_arch = "wasm32")]
#[global_allocator]
static ALLOCATOR: talc::wasm::WasmDynamicTalc = talc::wasm::new_wasm_dynamic_allocator();

wasm_router_sdk::export!(
    impl Module for Mapping {
        fn configure(config: &Config) -> Result<Self> {
            Self::compile(config)
        }

        fn route(&mut self, record: &Record) -> Result<Verdict> {
            let scope = self.values.scope(record);
            if let Some(when) = &self.when
                && !self.cel.matches(&when.expression, &scope).context("when")?
            {
                return Ok(Verdict::Keep);
            }
            let evaluator = self.cel.evaluator(&scope);
            let whole = Rewrite { mapping: self, record, scope: &scope, evaluator: &evaluator, item: None, template: None };
            let Some(for_each) = &self.for_each else { return Ok(whole.edits()?.into()) };
            match whole.evaluate(for_each)?.as_deref().map(Data::plain) {
                None => {
                    explain!("`for_each` gives nothing");
                    Ok(Verdict::Discard)
                }
                Some(Data::List(items)) => {
                    let template = whole.make_template();
                    let each = Rewrite { template: template.as_ref(), ..whole };
                    let copies = items.iter().map(|item| Rewrite { item: Some(item), ..each }.edits());
                    Ok(Verdict::Emit(copies.collect::<Result<_>>()?))
                }
                Some(other) => bail!("for_each: it gives {}, and not a list", other.kind()),
            }
        }

        fn close(&mut self) {
            self.cel.close();
            self.watch.get_mut().close();
        }
    }
);
