//! Finds the fields that an expression names, for warnings and errors.

use cel::IdedExpr;
use cel::common::ast::{CallExpr, Expr, LiteralValue, operators};
use wasm_router_sdk::codec::{Selector, Step};

use crate::scope::Variable;
use crate::tree::{children, text_literal};

/// A variable, or a field inside one.
#[derive(Clone, PartialEq)]
pub struct FieldPath {
    pub variable: Variable,
    pub selector: Selector,
}

/// The variables of the enclosing macros, each with the elements that it stands for, if they are a field's.
type Locals<'t> = Vec<(&'t str, Option<FieldPath>)>;

impl FieldPath {
    fn then(&self, step: Step, written: &str) -> Self {
        let steps = self.selector.steps().iter().cloned().chain([step]).collect();
        Self { variable: self.variable, selector: Selector::new(format!("{}{written}", self.selector), steps) }
    }

    fn field(&self, name: &str) -> Self {
        let is_plain = name.chars().all(|character| character.is_alphanumeric() || character == '_');
        self.then(Step::named(name), &if is_plain { format!(".{name}") } else { format!("[{name:?}]") })
    }
}

pub fn path_of(tree: &IdedExpr) -> Option<FieldPath> {
    resolve(tree, &Locals::new())
}

fn resolve(tree: &IdedExpr, locals: &Locals<'_>) -> Option<FieldPath> {
    match &tree.expr {
        Expr::Ident(name) => match locals.iter().rfind(|(local, _)| local == name) {
            Some((_, elements)) => elements.clone(),
            None => {
                Some(FieldPath { variable: Variable::named(name)?, selector: Selector::new(name.clone(), Vec::new()) })
            }
        },
        Expr::Select(select) => Some(resolve(&select.operand, locals)?.field(&select.field)),
        Expr::Call(call) if call.func_name == crate::corrections::NULL_AS_NONE => resolve(call.args.first()?, locals),
        Expr::Call(CallExpr { func_name, args, .. })
            if let (operators::INDEX | operators::OPT_INDEX | operators::OPT_SELECT, [parent, index]) =
                (func_name.as_str(), &args[..]) =>
        {
            if let Expr::Literal(LiteralValue::Int(index)) = &index.expr {
                let index = index.inner().to_string();
                return Some(resolve(parent, locals)?.then(Step::named(&index), &format!("[{index}]")));
            }
            let name = text_literal(index)?;
            Some(resolve(parent, locals)?.field(name))
        }
        _ => None,
    }
}

/// Each once, and without those that only lead to another.
pub fn named_in(tree: &IdedExpr) -> Vec<FieldPath> {
    let mut found = Vec::new();
    gather(tree, &mut Locals::new(), &mut found);
    found
}

fn gather<'t>(tree: &'t IdedExpr, locals: &mut Locals<'t>, found: &mut Vec<FieldPath>) {
    if let Some(path) = resolve(tree, locals) {
        if !found.contains(&path) {
            found.push(path);
        }
    } else if let Expr::Comprehension(it) = &tree.expr {
        gather(&it.iter_range, locals, found);
        gather(&it.accu_init, locals, found);
        let elements = resolve(&it.iter_range, locals).map(|range| range.then(Step::Every, "[*]"));
        // Of two variables, the first is an index or a name. `cel.bind` keeps its variable in the accumulator.
        let (outer, bound) = (locals.len(), resolve(&it.accu_init, locals));
        locals.extend([(it.iter_var.as_str(), None), (it.accu_var.as_str(), bound)]);
        locals.push((it.iter_var2.as_ref().unwrap_or(&it.iter_var), elements));
        gather(&it.loop_step, locals, found);
        gather(&it.result, locals, found);
        locals.truncate(outer);
    } else {
        for child in children(tree) {
            gather(child, locals, found);
        }
    }
}
