//! CEL over a record, as `switch` and `map` use it.
//!
//! The interpreter costs several times what the rest of the router does for a record. So the common
//! forms are evaluated directly, and the interpreter gets whatever those cannot settle.

#[cfg(test)]
mod agreement;
mod analysis;
mod bridge;
mod direct;
mod functions;
mod interpreter;
mod scope;

use std::borrow::Cow;
use std::cell::OnceCell;

use cel::IdedExpr;
pub use scope::{Scope, Values};
use wasm_router_sdk::codec::{Data, Format};
use wasm_router_sdk::{Result, anyhow, bail, ensure};

use self::analysis::Analysis;
use self::direct::{Form, Truth};
use self::interpreter::Interpreter;

/// Compiles and evaluates one module's expressions.
#[derive(Default)]
pub struct Cel {
    interpreter: OnceCell<Interpreter>,
}

pub struct Expression {
    source: String,
    tree: IdedExpr,
    analysis: Analysis,
    form: Option<Form>,
}

pub enum Outcome<'a> {
    Found(Cow<'a, Data<'a>>),
    /// An optional that holds nothing, as `value.?name` gives.
    Nothing,
    /// CEL cannot decide, because a field is missing. It holds the name, where the expression spells it.
    Missing(Option<String>),
}

impl Cel {
    fn interpreter(&self) -> &Interpreter {
        self.interpreter.get_or_init(Interpreter::new)
    }

    /// `key` is where it stands in the config. `values` learns which fields it reads.
    pub fn compile(&self, key: &str, source: &str, has_item: bool, values: &mut Values) -> Result<Expression> {
        let compiled = self.interpreter().parse(source).and_then(|mut tree| {
            let analysis = Analysis::of(&mut tree, has_item, self.interpreter())?;
            Ok(Expression { source: source.to_owned(), form: Form::of(&tree), tree, analysis })
        });
        let compiled = compiled.and_then(|expression| {
            let has_no_fields = values.codec().format() == Format::Text && !expression.analysis.fields.is_empty();
            ensure!(
                !has_no_fields,
                "a `text` value has no fields\nhelp: use `value` whole, or `from_json(value).NAME`"
            );
            Ok(expression)
        });
        let expression = compiled.map_err(|error| anyhow!("{key}: {error}"))?;
        values.add(&expression.analysis, expression.form.as_ref().map_or(expression.reads_value(), Form::needs_tree));
        Ok(expression)
    }

    /// A condition that a missing field leaves undecided does not match.
    #[inline]
    pub fn matches(&self, condition: &Expression, scope: &Scope<'_>) -> Result<bool> {
        match condition.form.as_ref().map(|form| form.truth(scope)).transpose()? {
            Some(Truth::Is(truth)) => Ok(truth),
            Some(Truth::Missing) => Ok(false),
            Some(Truth::Unsettled) | None => self.interpret_condition(condition, scope),
        }
    }

    fn interpret_condition(&self, condition: &Expression, scope: &Scope<'_>) -> Result<bool> {
        match self.interpreter().evaluate(condition, scope, None)? {
            Outcome::Found(data) => match *data {
                Data::Bool(truth) => Ok(truth),
                Data::Null => Ok(false),
                ref other => bail!("the condition gives {}, and not true or false", other.kind()),
            },
            Outcome::Nothing | Outcome::Missing(_) => Ok(false),
        }
    }

    /// `None` for an optional that holds nothing. A missing field is an error.
    pub fn evaluate<'a>(
        &self,
        expression: &'a Expression,
        scope: &'a Scope<'_>,
        item: Option<&'a Data<'a>>,
    ) -> Result<Option<Cow<'a, Data<'a>>>> {
        if let Some(data) = expression.form.as_ref().map(|form| form.data(scope, item)).transpose()?.flatten() {
            return Ok(Some(data));
        }
        match self.interpreter().evaluate(expression, scope, item)? {
            Outcome::Found(data) => Ok(Some(data)),
            Outcome::Nothing => Ok(None),
            Outcome::Missing(Some(name)) => {
                bail!("there is no field `{name}`; guard it with `has()`, or write `.?{name}`")
            }
            Outcome::Missing(None) => {
                bail!("a field that it reads is missing or null; write it as in `value.?a.?b.orValue(0)`")
            }
        }
    }
}

impl Expression {
    pub fn reads_value(&self) -> bool {
        self.analysis.reads_whole_value || !self.analysis.fields.is_empty()
    }
}
