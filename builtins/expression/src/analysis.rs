//! Finds what an expression reads, and the names in it that mean nothing.
//!
//! The `cel` crate has no checker, so a misspelt name would otherwise fail on every record.

use std::collections::BTreeSet;

use cel::IdedExpr;
use cel::common::ast::{CallExpr, Expr, LiteralValue};
use wasm_router_sdk::codec::Format;
use wasm_router_sdk::{Error, Result, bail, ensure};

use crate::interpreter::Interpreter;
use crate::lookup::{LOOKUP, Table};
use crate::scope::{Formats, Variable};
use crate::tree::{children, node, operands, selection, text_literal};
use crate::{Role, decimals, patterns};

#[derive(Default)]
pub struct Analysis {
    /// Other than `value`.
    pub variables: BTreeSet<Variable>,
    /// Top-level fields of `value`.
    pub fields: Vec<String>,
    pub reads_whole_value: bool,
    pub makes_decimals: bool,
}

struct Walk<'a> {
    analysis: Analysis,
    /// The variables of the enclosing macros.
    locals: Vec<String>,
    source: &'a str,
    role: Role,
    formats: Formats,
    interpreter: &'a Interpreter,
}

impl Analysis {
    pub fn of(tree: &IdedExpr, source: &str, role: Role, formats: Formats, interpreter: &Interpreter) -> Result<Self> {
        let mut walk = Walk { analysis: Self::default(), locals: Vec::new(), source, role, formats, interpreter };
        walk.visit(tree)?;
        Ok(walk.analysis)
    }
}

/// For an expression with something like `headers.content-type`, which CEL reads as a subtraction.
pub fn hyphen_help(source: &str) -> Option<String> {
    let is_in_path = |character: char| character.is_alphanumeric() || "_.-".contains(character);
    source.split(|character| !is_in_path(character)).find_map(|word| {
        let (before, after) = word.split_once('-').filter(|(_, after)| after.starts_with(char::is_alphabetic))?;
        let (parent, first) = before.rsplit_once('.')?;
        let rest = after.split('.').next()?;
        Some(format!("a name with a hyphen is written `{parent}[\"{first}-{rest}\"]`"))
    })
}

impl Walk<'_> {
    fn is_set(&self, variable: Variable) -> bool {
        match variable {
            Variable::Item => self.role.has_item,
            Variable::Current => self.role.has_current,
            _ => true,
        }
    }

    fn variable(&self, tree: &IdedExpr) -> Option<Variable> {
        let Expr::Ident(name) = &tree.expr else { return None };
        Variable::named(name).filter(|&variable| !self.locals.contains(name) && self.is_set(variable))
    }

    fn visit(&mut self, tree: &IdedExpr) -> Result<()> {
        match (selection(tree).map(|(parent, field)| (self.variable(parent), field)), self.variable(tree)) {
            (Some((Some(Variable::Value), field)), _) => self.analysis.fields.push(field.to_owned()),
            (Some((Some(Variable::Key), _)), _) if self.formats.key.is_some_and(|format| format != Format::Text) => {}
            (Some((Some(Variable::Key), field)), _) => {
                bail!(
                    "`key` is text, which has no fields\nhelp: give `key_format`, or for a JSON key write `from_json(key).{field}`"
                )
            }
            (_, Some(Variable::Value)) => self.analysis.reads_whole_value = true,
            (_, Some(variable)) => _ = self.analysis.variables.insert(variable),
            _ => self.visit_inside(tree)?,
        }
        Ok(())
    }

    fn visit_inside(&mut self, tree: &IdedExpr) -> Result<()> {
        match &tree.expr {
            Expr::Ident(name) if self.locals.contains(name) => Ok(()),
            Expr::Ident(name) if self.interpreter.knows(Expr::Ident(name.clone())) => Ok(()),
            Expr::Ident(name) => self.unknown_variable(name),
            Expr::Call(call) => self.call(call),
            Expr::Comprehension(it) => {
                self.visit(&it.iter_range).and_then(|()| self.visit(&it.accu_init))?;
                let outer = self.locals.len();
                self.locals.extend([&it.iter_var, &it.accu_var].into_iter().chain(&it.iter_var2).cloned());
                [&it.loop_cond, &it.loop_step, &it.result].into_iter().try_for_each(|it| self.visit(it))?;
                self.locals.truncate(outer);
                Ok(())
            }
            Expr::Struct(named) => {
                bail!("there is no type `{}`\nhelp: write a map, as in `{{\"a\": 1}}`", named.type_name)
            }
            Expr::Unspecified => bail!("this is not CEL"),
            _ => children(tree).into_iter().try_for_each(|child| self.visit(child)),
        }
    }

    fn unknown_variable(&self, name: &str) -> Result<()> {
        let known = Variable::NAMED.into_iter().filter(|(_, variable)| self.is_set(*variable));
        let known: Vec<_> = known.map(|(known, _)| known).collect();
        let hyphen = hyphen_help(self.source).filter(|help| help.contains(&format!("-{name}")));
        let help = match known.iter().find(|known| strsim::damerau_levenshtein(known, name) <= 2 && name.len() > 3) {
            _ if let Some(help) = hyphen => help,
            _ if name == "current" => "`current` is set only under `replace`".to_owned(),
            _ if name == "item" => "`item` needs `for_each`, and is not set in `when`".to_owned(),
            Some(near) => format!("did you mean `{near}`?"),
            None => format!(
                "a field is `value.{name}`, and text is '\"{name}\"'; the variables are `{}`",
                known.join("`, `")
            ),
        };
        bail!("there is no variable `{name}`\nhelp: {help}")
    }

    fn call(&mut self, call: &CallExpr) -> Result<()> {
        let null = || node(Expr::Literal(LiteralValue::Null));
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

        self.analysis.makes_decimals |= decimals::FUNCTIONS.contains(&name.as_str());
        let operands = operands(call);
        if let "matches" | "regex_replace" = name.as_str() {
            let expected = if name == "matches" { 2 } else { 3 };
            ensure!(operands.len() == expected, "`{name}` takes {expected} arguments, counting its text");
            text_literal(operands[1]).map(patterns::literal).transpose().map_err(Error::msg)?;
        }
        if name == LOOKUP {
            let help = "help: write it as in `lookup(\"customers\", value.customer_id)`";
            ensure!(call.target.is_none() && operands.len() == 2, "`lookup` takes a table and a key\n{help}");
            let table = text_literal(operands[0]).map(Table::named).transpose()?;
            self.analysis.makes_decimals |= table.is_none_or(|table| table.format().has_schemas());
        }
        operands.into_iter().skip(usize::from(is_qualified)).try_for_each(|operand| self.visit(operand))
    }
}
