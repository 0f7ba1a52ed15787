//! Runs the `cel` crate.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use cel::common::ast::Expr;
use cel::common::types::{CelOptional, Kind};
use cel::common::value::{CowVal, Val};
use cel::context::VariableResolver;
use cel::{Context, Env, ExecutionError, IdedExpr, ParseError, Value, extensions};
use wasm_router_sdk::__private::is_no_break_space;
use wasm_router_sdk::codec::Data;
use wasm_router_sdk::{Error, Result, anyhow, ensure};

use crate::scope::{LazyValue, Locals, Scope, Variable};
use crate::tree::node;
use crate::{Expression, Gives, bridge, corrections, decimals, failure, functions, lookup, sourced, times};

pub struct Interpreter {
    env: Arc<Env>,
}

/// A record's value and key as CEL has them. All expressions share them, so that no part is converted twice.
#[derive(Default)]
pub struct Converted<'a>([OnceLock<Box<dyn Val + 'a>>; 2]);

struct Variables<'e, 'a, 'r> {
    /// The value, and the key if it has a format.
    decoded: [Option<&'a LazyValue<'r>>; 2],
    converted: &'e Converted<'a>,
    /// An error from a variable could be swallowed by `||`, and a value that does not parse must not be.
    is_read: [AtomicBool; 2],
    others: Vec<(Variable, Box<dyn Val + 'e>)>,
}

impl VariableResolver for Variables<'_, '_, '_> {
    fn resolve<'b>(&'b self, name: &str) -> Option<CowVal<'b, 'b>> {
        let variable = Variable::named(name)?;
        let index = usize::from(variable == Variable::Key);
        let Some(lazy) = self.decoded[index].filter(|_| matches!(variable, Variable::Value | Variable::Key)) else {
            return Some(CowVal::Borrowed(&*self.others.iter().find(|(known, _)| *known == variable)?.1));
        };
        self.is_read[index].store(true, Ordering::Relaxed);
        let data = &lazy.get().ok()?.data;
        Some(CowVal::Borrowed(&**self.converted.0[index].get_or_init(|| sourced::val(data))))
    }
}

impl Interpreter {
    pub fn new() -> Self {
        let mut env = Env::stdlib();
        let standard = [
            extensions::strings,
            extensions::lists,
            extensions::math,
            extensions::encoders,
            extensions::bindings,
            extensions::two_var_comprehensions,
        ];
        let own = [functions::add, decimals::add, times::add, lookup::add, corrections::add];
        for extension in standard.into_iter().chain(own) {
            env.add_extension(extension).expect("the functions have names of their own");
        }
        Self { env: Arc::new(env) }
    }

    pub fn parse(&self, source: &str) -> Result<IdedExpr> {
        ensure!(!source.trim().is_empty(), "the expression is empty\nhelp: empty text is '\"\"'");
        self.env
            .parser()
            .enable_ident_escape_syntax(true)
            .parse(source)
            .map_err(|errors| syntax_error(&errors.errors, source))
    }

    /// Whether every name in an expression with no variables is declared.
    pub fn knows(&self, expr: Expr) -> bool {
        !matches!(self.kind_of(&node(expr)), Err(ExecutionError::UndeclaredReference(_)))
    }

    /// Of what an expression with no variables gives.
    pub fn kind_of(&self, tree: &IdedExpr) -> Result<Kind, ExecutionError> {
        Value::resolve_val(tree, &Context::with_env(Arc::clone(&self.env))).map(|val| val.get_type().kind())
    }

    /// `None` for an optional that holds nothing, and for a condition that a missing field leaves undecided.
    pub fn evaluate<'a>(
        &self,
        expression: &Expression,
        scope: &'a Scope<'_>,
        converted: &Converted<'a>,
        locals: Locals<'_>,
    ) -> Result<Option<Data<'static>>> {
        let others = expression.analysis.variables.iter().map(|&variable| {
            (variable, if variable == Variable::Headers { scope.headers() } else { scope.scalar(variable) })
        });
        let others: Vec<_> = others.collect();
        let data_of = |variable| match variable {
            Variable::Value => scope.value.known(),
            Variable::Key if let Some(key) = &scope.key => key.known(),
            _ => locals.get(variable).or_else(|| Some(&others.iter().find(|(known, _)| *known == variable)?.1)),
        };
        let vals = others.iter().filter_map(|(variable, _)| Some((*variable, sourced::val(data_of(*variable)?))));
        let decoded = [Some(&scope.value), scope.key.as_deref()];
        let variables = Variables { decoded, converted, is_read: Default::default(), others: vals.collect() };
        let mut context = Context::with_env(Arc::clone(&self.env));
        context.set_variable_resolver(&variables);

        let result = Value::resolve_val(&expression.tree, &context);
        for (lazy, is_read) in decoded.into_iter().flatten().zip(&variables.is_read) {
            if is_read.load(Ordering::Relaxed) {
                lazy.get()?;
            }
        }
        match result {
            Ok(val) if val.downcast_ref::<CelOptional>().is_some_and(|it| it.option().is_none()) => Ok(None),
            Ok(val) => bridge::to_data(val.as_ref()).map(Some),
            Err(error) if expression.gives == Gives::Truth && failure::is_missing_field(&error) => Ok(None),
            Err(error) => {
                let with_names =
                    |variable| if variable == Variable::Value { scope.value_with_names() } else { data_of(variable) };
                Err(failure::explain(&error, (&expression.tree, &expression.source), &context, with_names))
            }
        }
    }
}

fn syntax_error(errors: &[ParseError], source: &str) -> Error {
    const MOST_DEPTH: usize = 96;
    // The crate gives this limit in several forms, one of them a dump of its own error.
    let is_too_deep = |error: &ParseError| {
        error.msg.contains("Recursion limit")
            || error.source.iter().any(|it| format!("{it:?}").contains("Recursion limit"))
    };
    if errors.iter().any(is_too_deep) {
        return anyhow!(
            "the expression is nested more than {MOST_DEPTH} deep\nhelp: split it over several cases or modules"
        );
    }
    let Some(first) = errors.first() else { return anyhow!("this is not CEL") };
    let (line, column) = first.pos;
    let place = if line > 1 { format!("line {line}, column {column}") } else { format!("column {column}") };
    if source.contains(is_no_break_space) && first.msg.contains(is_no_break_space) {
        return anyhow!("this is not CEL: at {place}, it has a no-break space\nhelp: replace it with a plain space");
    }
    let what = first.msg.trim_start_matches("Syntax error: ");
    let what = what.split(" expecting ").next().unwrap_or(what).replace('\n', " ");
    anyhow!("this is not CEL: at {place}, {what}\nhelp: write it as in `value.side == \"buy\" && value.price > 100`")
}
