//! Finds what an expression reads, and the names in it that mean nothing.
//!
//! The `cel` crate has no checker, so a misspelt name would otherwise fail on every record.

use std::collections::BTreeSet;

use cel::IdedExpr;
use cel::common::ast::{CallExpr, EntryExpr, Expr, LiteralValue, operators};
use wasm_router_sdk::{Result, bail, ensure};

use crate::functions;
use crate::interpreter::Interpreter;
use crate::scope::Variable;

#[derive(Default)]
pub struct Analysis {
    pub variables: BTreeSet<Variable>,
    /// Top-level fields of `value`.
    pub fields: Vec<String>,
    pub reads_whole_value: bool,
    /// The names of each map that it spells out, in their order, which CEL forgets.
    pub map_literals: Vec<Vec<String>>,
}

struct Walk<'a> {
    analysis: Analysis,
    /// The variables of the enclosing macros.
    locals: Vec<String>,
    has_item: bool,
    interpreter: &'a Interpreter,
}

impl Analysis {
    /// It also points `matches` at the version that keeps its compiled patterns.
    pub fn of(tree: &mut IdedExpr, has_item: bool, interpreter: &Interpreter) -> Result<Self> {
        let mut walk = Walk { analysis: Self::default(), locals: Vec::new(), has_item, interpreter };
        walk.visit(tree)?;
        Ok(walk.analysis)
    }
}

pub fn text_literal(tree: &IdedExpr) -> Option<&str> {
    if let Expr::Literal(LiteralValue::String(text)) = &tree.expr { Some(text.inner()) } else { None }
}

/// `parent.name`, `has(parent.name)` or `parent["name"]`.
pub fn selection(tree: &IdedExpr) -> Option<(&IdedExpr, &str)> {
    match &tree.expr {
        Expr::Select(select) => Some((&select.operand, &select.field)),
        Expr::Call(CallExpr { func_name, args, .. }) if func_name == operators::INDEX => {
            Some((args.first()?, text_literal(args.get(1)?)?))
        }
        _ => None,
    }
}

impl Walk<'_> {
    fn variable(&self, tree: &IdedExpr) -> Option<Variable> {
        let Expr::Ident(name) = &tree.expr else { return None };
        Variable::named(name).filter(|it| !self.locals.contains(name) && (self.has_item || *it != Variable::Item))
    }

    fn visit(&mut self, tree: &mut IdedExpr) -> Result<()> {
        if let Some((_, field)) = selection(tree).filter(|(parent, _)| self.variable(parent) == Some(Variable::Value)) {
            self.analysis.fields.push(field.to_owned());
            return Ok(());
        }
        if let Some((_, field)) = selection(tree).filter(|(parent, _)| self.variable(parent) == Some(Variable::Key)) {
            bail!("`key` is text, which has no fields\nhelp: for a JSON key, write `from_json(key).{field}`");
        }
        if let Some(variable) = self.variable(tree) {
            self.analysis.reads_whole_value |= variable == Variable::Value;
            self.analysis.variables.insert(variable);
            return Ok(());
        }
        match &mut tree.expr {
            Expr::Ident(name) if self.locals.contains(name) => Ok(()),
            Expr::Ident(name) if self.interpreter.knows(Expr::Ident(name.clone())) => Ok(()),
            Expr::Ident(name) => self.unknown_variable(name),
            Expr::Call(call) => self.call(call),
            Expr::Select(select) => self.visit(&mut select.operand),
            Expr::List(list) => list.elements.iter_mut().try_for_each(|element| self.visit(element)),
            Expr::Map(map) => {
                let mut names = Vec::new();
                for entry in &mut map.entries {
                    let EntryExpr::MapEntry(entry) = &mut entry.expr else { continue };
                    names.extend(text_literal(&entry.key).map(str::to_owned));
                    self.visit(&mut entry.key).and_then(|()| self.visit(&mut entry.value))?;
                }
                self.analysis.map_literals.push(names);
                Ok(())
            }
            Expr::Comprehension(it) => {
                self.visit(&mut it.iter_range).and_then(|()| self.visit(&mut it.accu_init))?;
                let outer = self.locals.len();
                self.locals.extend([&it.iter_var, &it.accu_var].into_iter().chain(&it.iter_var2).cloned());
                [&mut it.loop_cond, &mut it.loop_step, &mut it.result].into_iter().try_for_each(|it| self.visit(it))?;
                self.locals.truncate(outer);
                Ok(())
            }
            Expr::Struct(named) => {
                bail!("there is no type `{}`\nhelp: write a map, as in `{{\"a\": 1}}`", named.type_name)
            }
            Expr::Literal(_) => Ok(()),
            Expr::Unspecified => bail!("this is not CEL"),
        }
    }

    fn unknown_variable(&self, name: &str) -> Result<()> {
        let known = Variable::NAMED.map(|(known, _)| known);
        let known = &known[..known.len() - usize::from(!self.has_item)];
        let help = match known.iter().find(|known| strsim::damerau_levenshtein(known, name) <= 2 && name.len() > 3) {
            _ if name == "item" => "`item` needs `for_each`, and is not set in `when`".to_owned(),
            Some(near) => format!("did you mean `{near}`?"),
            None => format!(
                "a field is `value.{name}`, and text is '\"{name}\"'; the variables are `{}`",
                known.join("`, `")
            ),
        };
        bail!("there is no variable `{name}`\nhelp: {help}")
    }

    fn call(&mut self, call: &mut CallExpr) -> Result<()> {
        let null = || IdedExpr { id: 0, expr: Expr::Literal(LiteralValue::Null) };
        let probe = |target| {
            let (func_name, args) = (call.func_name.clone(), call.args.iter().map(|_| null()).collect());
            self.interpreter.knows(Expr::Call(CallExpr { func_name, target, args }))
        };
        let is_unbound = |target: &IdedExpr| {
            self.variable(target).is_none() && matches!(&target.expr, Expr::Ident(name) if !self.locals.contains(name))
        };
        // As in `math.abs(x)`.
        let is_qualified = call.target.as_deref().is_some_and(is_unbound) && probe(call.target.clone());
        let is_known = is_qualified || probe(call.target.as_ref().map(|_| Box::new(null())));
        let name = &call.func_name;
        ensure!(is_known, "there is no function `{name}` that is called this way\nhelp: see docs/expressions.md");

        if let "matches" | "regex_replace" = name.as_str() {
            call.args.splice(..0, call.target.take().map(|target| *target));
            let expected = if name == "matches" { 2 } else { 3 };
            ensure!(call.args.len() == expected, "`{name}` takes {expected} arguments, counting its text");
            text_literal(&call.args[1]).map(functions::pattern).transpose().map_err(wasm_router_sdk::Error::msg)?;
            if name == "matches" {
                call.func_name = functions::CACHED_MATCHES.to_owned();
            }
        }
        let target = call.target.as_deref_mut().filter(|_| !is_qualified);
        target.into_iter().chain(&mut call.args).try_for_each(|argument| self.visit(argument))
    }
}
