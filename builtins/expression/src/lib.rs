//! CEL over a record, as the built-in modules use it.
//!
//! The interpreter costs several times what the rest of the router does for a record. So the common
//! forms are evaluated directly, and the interpreter gets whatever those cannot settle.

#[cfg(test)]
mod agreement;
mod analysis;
mod bridge;
mod check;
mod corrections;
mod decimals;
mod direct;
mod explanation;
mod failure;
mod functions;
mod interpreter;
mod keys_ahead;
mod lookup;
#[cfg(test)]
mod messages;
mod paths;
mod patterns;
mod scope;
mod sourced;
mod times;
mod tree;
mod types;
mod watch;

use std::borrow::Cow;
use std::cell::OnceCell;

use cel::IdedExpr;
pub use keys_ahead::KeysAhead;
pub use scope::{Locals, Scope, Values};
use wasm_router_sdk::codec::{Data, Format};
use wasm_router_sdk::{Record, Records, Result, anyhow, bail, ensure, host};

use self::analysis::Analysis;
use self::check::Checker;
use self::direct::{Form, Truth};
use self::interpreter::{Converted, Interpreter};
use self::scope::Formats;
use self::types::Signatures;
use self::watch::{Watch, Watched};

/// Compiles and evaluates one module's expressions.
#[derive(Default)]
pub struct Cel {
    interpreter: OnceCell<Interpreter>,
    signatures: OnceCell<Signatures>,
    watch: Watch,
}

/// What an expression is for.
#[derive(Clone, Copy, Default)]
pub struct Role {
    pub gives: Gives,
    pub has_item: bool,
    pub has_current: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Gives {
    #[default]
    Anything,
    Truth,
    Text,
    Time,
    List,
}

impl Role {
    pub const CONDITION: Self = Self { gives: Gives::Truth, has_item: false, has_current: false };
}

pub struct Expression {
    /// Where it stands in the config.
    key: String,
    source: String,
    gives: Gives,
    tree: IdedExpr,
    analysis: Analysis,
    form: Option<Form>,
    watched: Watched,
}

/// Evaluates any number of expressions on one record.
pub struct Evaluator<'a, 'r> {
    cel: &'a Cel,
    scope: &'a Scope<'r>,
    converted: Converted<'a>,
}

impl Cel {
    fn interpreter(&self) -> &Interpreter {
        self.interpreter.get_or_init(Interpreter::new)
    }

    /// `key` is where it stands in the config. `values` learns which fields it reads.
    pub fn compile(&self, key: &str, source: &str, role: Role, values: &mut Values) -> Result<Expression> {
        let (interpreter, formats) = (self.interpreter(), values.formats());
        let (mut tree, analysis) = self.read(source, role, formats).map_err(|error| anyhow!("{key}: {error}"))?;
        let signatures = self.signatures.get_or_init(|| Signatures::new(interpreter));
        if let Some(mistake) = (Checker { interpreter, signatures, formats, source }).first_mistake(&tree, role.gives) {
            host::report_mistake(&format!("{key}: {mistake}"));
        }
        let form = Form::of(&tree);
        let watched = if role.gives == Gives::Truth { self.watch.add(&tree) } else { Watched::default() };
        let has_schemas = formats.value.has_schemas() || formats.key.is_some_and(Format::has_schemas);
        corrections::apply(&mut tree, has_schemas);
        // Expressions that were written for `avro` count on its decimals being computed with as doubles.
        let has_decimals = |format: Format| format.has_schemas() && format != Format::Avro;
        if has_decimals(formats.value) || formats.key.is_some_and(has_decimals) || analysis.makes_decimals {
            decimals::make_exact(&mut tree);
        }

        let (key, source) = (key.to_owned(), source.to_owned());
        let expression = Expression { key, source, gives: role.gives, tree, analysis, form, watched };
        values.add(&expression.analysis, expression.form.as_ref().map_or(expression.reads_value(), Form::needs_tree));
        Ok(expression)
    }

    fn read(&self, source: &str, role: Role, formats: Formats) -> Result<(IdedExpr, Analysis)> {
        let tree = self.interpreter().parse(source)?;
        let analysis = Analysis::of(&tree, source, role, formats, self.interpreter())?;
        ensure!(
            formats.value != Format::Text || analysis.fields.is_empty(),
            "a `text` value has no fields\nhelp: use `value` whole, or `from_json(value).NAME`"
        );
        Ok((tree, analysis))
    }

    /// A condition that a missing field leaves undecided does not match.
    #[inline]
    pub fn matches(&self, condition: &Expression, scope: &Scope<'_>) -> Result<bool> {
        let matches = match condition.form.as_ref().map(|form| form.truth(scope)).transpose()? {
            Some(Truth::Is(truth)) => truth,
            Some(Truth::Missing) => false,
            Some(Truth::Unsettled) | None => self.interpret_condition(condition, scope)?,
        };
        if condition.watched.is_open() {
            self.watch.observe(&condition.watched, scope);
        }
        if host::is_explaining() {
            explanation::explain(condition, scope, matches);
        }
        Ok(matches)
    }

    fn interpret_condition(&self, condition: &Expression, scope: &Scope<'_>) -> Result<bool> {
        let result = self.interpreter().evaluate(condition, scope, &Converted::default(), Locals::default())?;
        match result.as_ref().map(Data::plain) {
            Some(Data::Bool(truth)) => Ok(*truth),
            None | Some(Data::Null) => Ok(false),
            Some(other) => {
                let field = paths::path_of(&condition.tree).map(|path| format!(", at `{}`", path.selector));
                bail!("the condition gives {}, and not true or false{}", other.kind(), field.unwrap_or_default())
            }
        }
    }

    pub fn evaluator<'a, 'r>(&'a self, scope: &'a Scope<'r>) -> Evaluator<'a, 'r> {
        Evaluator { cel: self, scope, converted: Converted::default() }
    }

    /// Warns of the fields that its conditions have never found.
    pub fn close(&mut self) {
        self.watch.close();
    }
}

impl<'a> Evaluator<'a, '_> {
    /// `None` for an optional that holds nothing. A missing field is an error.
    pub fn evaluate<'e>(&self, expression: &'e Expression, locals: Locals<'e>) -> Result<Option<Cow<'e, Data<'e>>>>
    where
        'a: 'e,
    {
        if let Some(form) = &expression.form
            && let Some(data) = form.data(self.scope, locals)?
        {
            return Ok(Some(data));
        }
        let data: Option<Data<'e>> =
            self.cel.interpreter().evaluate(expression, self.scope, &self.converted, locals)?;
        Ok(data.map(Cow::Owned))
    }
}

impl Expression {
    /// For one that every record meets, and then for every batch. It asks in one call for the keys of a lookup that it is sure to make.
    pub fn prefetch(&mut self, records: Records<'_>, values: &Values) {
        if let Some(lookup) = self.form.as_mut().and_then(Form::first_lookup) {
            lookup.prefetch(records, values.formats());
        }
    }

    /// The bytes of what it gives, where those can be found much faster than by evaluating it.
    #[inline]
    pub fn plain_bytes<'r>(&self, record: &'r Record<'_>, values: &Values) -> Option<&'r [u8]> {
        if let Some(Form::Field(field)) = &self.form { field.plain_bytes(record, values.formats()) } else { None }
    }

    /// Whether it reads nothing of a record.
    pub fn is_constant(&self) -> bool {
        self.analysis.variables.is_empty() && !self.reads_value()
    }

    pub fn reads_value(&self) -> bool {
        self.analysis.reads_whole_value || !self.analysis.fields.is_empty()
    }
}
