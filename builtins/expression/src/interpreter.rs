//! Runs the `cel` crate, and turns its errors into ones that do not repeat the record.

use std::borrow::Cow;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use cel::common::ast::{Expr, operators};
use cel::common::types::CelOptional;
use cel::common::value::CowVal;
use cel::context::VariableResolver;
use cel::{Context, Env, ExecutionError, IdedExpr, Value, extensions};
use wasm_router_sdk::codec::Data;
use wasm_router_sdk::{Result, anyhow, bail, ensure};

use crate::scope::{LazyValue, Scope, Variable};
use crate::{Expression, Outcome, bridge, functions};

pub struct Interpreter {
    env: Arc<Env>,
}

struct Variables<'a, 'r> {
    value: &'a LazyValue<'r>,
    /// An error from a variable could be swallowed by `||`, and a value that does not parse must not be.
    is_value_read: AtomicBool,
    others: &'a [(Variable, Data<'r>)],
    item: Option<&'a Data<'a>>,
}

impl VariableResolver for Variables<'_, '_> {
    fn resolve<'b>(&'b self, name: &str) -> Option<CowVal<'b, 'b>> {
        let data = match Variable::named(name)? {
            Variable::Value => {
                self.is_value_read.store(true, Ordering::Relaxed);
                &self.value.get().ok()?.data
            }
            Variable::Item => self.item?,
            variable => &self.others.iter().find(|(known, _)| *known == variable)?.1,
        };
        Some(CowVal::Owned(bridge::val(data)))
    }
}

impl Interpreter {
    pub fn new() -> Self {
        let mut env = Env::stdlib();
        for extension in
            [extensions::strings, extensions::lists, extensions::math, extensions::encoders, functions::add]
        {
            env.add_extension(extension).expect("the functions have names of their own");
        }
        Self { env: Arc::new(env) }
    }

    pub fn parse(&self, source: &str) -> Result<IdedExpr> {
        ensure!(!source.trim().is_empty(), "the expression is empty\nhelp: empty text is '\"\"'");
        self.env.parser().parse(source).map_err(|errors| {
            let Some(first) = errors.errors.first() else { return anyhow!("this is not CEL") };
            let what = first.msg.trim_start_matches("Syntax error: ");
            let what = what.split(" expecting ").next().unwrap_or(what).replace('\n', " ");
            let (line, column) = first.pos;
            let place = if line > 1 { format!("line {line}, column {column}") } else { format!("column {column}") };
            anyhow!(
                "this is not CEL: at {place}, {what}\nhelp: write it as in `value.side == \"buy\" && value.price > 100`"
            )
        })
    }

    /// Whether every name in an expression with no variables is declared.
    pub fn knows(&self, expr: Expr) -> bool {
        let context = Context::with_env(Arc::clone(&self.env));
        !matches!(Value::resolve_val(&IdedExpr { id: 0, expr }, &context), Err(ExecutionError::UndeclaredReference(_)))
    }

    pub fn evaluate<'a>(
        &self,
        expression: &Expression,
        scope: &Scope<'_>,
        item: Option<&Data<'_>>,
    ) -> Result<Outcome<'a>> {
        let others = expression.analysis.variables.iter().map(|&variable| {
            (variable, if variable == Variable::Headers { scope.headers() } else { scope.scalar(variable) })
        });
        let others: Vec<_> = others.collect();
        let variables = Variables { value: &scope.value, is_value_read: false.into(), others: &others, item };
        let mut context = Context::with_env(Arc::clone(&self.env));
        context.set_variable_resolver(&variables);

        let result = Value::resolve_val(&expression.tree, &context);
        if variables.is_value_read.load(Ordering::Relaxed) {
            scope.value()?;
        }
        match result {
            Ok(val) if val.downcast_ref::<CelOptional>().is_some_and(|it| it.option().is_none()) => {
                Ok(Outcome::Nothing)
            }
            Ok(val) => {
                Ok(Outcome::Found(Cow::Owned(bridge::to_data(val.as_ref(), &expression.analysis.map_literals)?)))
            }
            Err(error) => explain(&error, &expression.source),
        }
    }
}

/// A field under null is missing too, and so is null where an operator needs more.
fn explain<'a>(error: &ExecutionError, source: &str) -> Result<Outcome<'a>> {
    use ExecutionError as Error;
    match error {
        Error::NoSuchKey(name) => Ok(Outcome::Missing(source.contains(&**name).then(|| name.to_string()))),
        Error::IndexOutOfBounds(_) => Ok(Outcome::Missing(None)),
        Error::NoSuchOverload(overload) => {
            let (function, types) = (overload.function(), overload.argument_types());
            if types.iter().any(|kind| kind == "null_type") {
                return Ok(Outcome::Missing(None));
            } else if let ("_._" | operators::INDEX, [parent, _]) = (function, types) {
                bail!("it reads a field of something that is no map, but of the type `{parent}`");
            }
            bail!("`{}` does not take ({})", function.trim_matches(['_', '@', ' ']), types.join(", "))
        }
        Error::UnexpectedType { got, .. } if got == "null_type" => Ok(Outcome::Missing(None)),
        Error::UnsupportedBinaryOperator(_, Value::Null, _) | Error::UnsupportedBinaryOperator(_, _, Value::Null) => {
            Ok(Outcome::Missing(None))
        }
        Error::UnsupportedBinaryOperator(operator, left, right) => {
            bail!("`{operator}` does not take ({}, {})", left.type_of(), right.type_of())
        }
        Error::UnexpectedType { got, want } => bail!("it has a {got} where it needs a {want}"),
        Error::FunctionError { function, .. } => bail!("`{function}` refuses what it is given"),
        Error::DivisionByZero(_) | Error::RemainderByZero(_) => bail!("it divides by zero"),
        Error::Overflow(operator, ..) => bail!("`{operator}` overflows"),
        Error::DuplicateKey(_) => bail!("it makes a map with a name twice"),
        _ => bail!("an operator or a function is given a type that it does not take"),
    }
}
