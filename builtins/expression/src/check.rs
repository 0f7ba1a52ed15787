//! Finds the parts of an expression that can never work, whatever the record holds.

use cel::IdedExpr;
use cel::common::ast::{CallExpr, ComprehensionExpr, Expr, LiteralValue, operators};
use cel::common::types::Kind;
use wasm_router_sdk::codec::Format;

use crate::analysis::hyphen_help;
use crate::interpreter::Interpreter;
use crate::lookup::LOOKUP;
use crate::scope::{Formats, Variable};
use crate::tree::{children, operands, text_literal};
use crate::types::{Signatures, Types, Usage};
use crate::{Gives, decimals, paths, patterns};

/// What is known of a value before any record is seen.
#[derive(Clone, Copy)]
struct Known {
    own: Types,
    /// Those of its elements or fields.
    parts: Types,
    /// Those of all that is deeper.
    deeper: Types,
    is_constant: bool,
}

impl From<Types> for Known {
    fn from(own: Types) -> Self {
        Self { own, parts: Types::ANY, deeper: Types::ANY, is_constant: false }
    }
}

impl Known {
    /// Then `parts` are the types of what it may hold.
    fn is_optional(&self) -> bool {
        self.own == Types::of(&[Kind::Opaque])
    }
}

/// What is wrong, and a line of help.
type Checked = Result<Known, String>;

pub struct Checker<'a> {
    pub interpreter: &'a Interpreter,
    pub signatures: &'a Signatures,
    pub formats: Formats,
    pub source: &'a str,
}

#[derive(Clone, Default)]
struct Place<'t> {
    locals: Vec<(&'t str, Known)>,
    /// There, a constant that fails can be a way to fail some records on purpose.
    is_conditional: bool,
}

impl Checker<'_> {
    pub fn first_mistake(&self, tree: &IdedExpr, gives: Gives) -> Option<String> {
        let (kinds, wanted): (&[Kind], _) = match gives {
            Gives::Anything => return self.visit(tree, &Place::default()).err(),
            Gives::Truth => (&[Kind::Boolean], "true or false"),
            Gives::Text => (&[Kind::String, Kind::NullType], "text"),
            Gives::Time => (&[Kind::Int, Kind::UInt, Kind::Timestamp, Kind::Duration, Kind::NullType], "a time"),
            Gives::List => (&[Kind::List], "a list"),
        };
        match self.visit(tree, &Place::default()) {
            Ok(known) if known.own.has(kinds) || known.own.has(&[Kind::Opaque]) => None,
            Ok(known) => Some(format!("it gives a value of the type `{}`\nhelp: make it give {wanted}", known.own)),
            Err(mistake) => Some(mistake),
        }
    }

    fn visit<'t>(&self, tree: &'t IdedExpr, place: &Place<'t>) -> Checked {
        match &tree.expr {
            Expr::Ident(name) => Ok(match place.locals.iter().rfind(|(local, _)| local == name) {
                Some((_, known)) => *known,
                None => Variable::named(name).map_or(Types::of(&[Kind::Type]).into(), |it| self.variable(it)),
            }),
            Expr::Literal(literal) => {
                Ok(Known { is_constant: true, ..Types::of(&[literal.to_val().get_type().kind()]).into() })
            }
            Expr::Select(select) => {
                let field = self.part(&select.operand, &[Kind::Map], place)?;
                Ok(if select.test { Types::of(&[Kind::Boolean]).into() } else { field })
            }
            Expr::Call(call) => self.call(tree, call, place),
            Expr::Comprehension(comprehension) => self.comprehension(comprehension, place),
            _ => {
                let parts = children(tree)
                    .into_iter()
                    .try_fold(Types::NONE, |parts, child| self.visit(child, place).map(|known| parts | known.own))?;
                let is_vague = parts == Types::NONE || parts.has(&[Kind::Opaque]);
                let kind = if matches!(tree.expr, Expr::List(_)) { Kind::List } else { Kind::Map };
                Ok(Known { parts: if is_vague { Types::ANY } else { parts }, ..Types::of(&[kind]).into() })
            }
        }
    }

    fn variable(&self, variable: Variable) -> Known {
        use Kind::{Boolean, Bytes, Double, Int, List, Map, NullType, String, UInt};
        let (raw, data) =
            (&[String, Bytes, NullType], &[String, Int, Double, UInt, Boolean, Bytes, List, Map, NullType]);
        let format = if variable == Variable::Key { self.formats.key } else { Some(self.formats.value) };
        let (own, parts): (&[Kind], &[Kind]) = match (variable, format) {
            (Variable::Destination, _) => (&[String, NullType], &[]),
            (Variable::Topic, _) => (&[String], &[]),
            (Variable::Partition | Variable::Offset, _) => (&[Int], &[]),
            (Variable::Timestamp, _) => (&[Int, NullType], &[]),
            (Variable::Key, None) => (raw, &[]),
            (Variable::Headers, _) => (&[Map], raw),
            (Variable::Value | Variable::Key, Some(Format::Text)) => (&[String, NullType], &[]),
            (Variable::Value | Variable::Key, Some(Format::Ltsv)) => (&[Map, NullType], &[String]),
            (Variable::Value | Variable::Key | Variable::Item | Variable::Current, _) => (data, data),
        };
        Known { own: Types::of(own), parts: Types::of(parts), deeper: Types::of(data), is_constant: false }
    }

    /// A field or an element of `parent`, which must be of one of the `kinds`.
    fn part<'t>(&self, parent: &'t IdedExpr, kinds: &[Kind], place: &Place<'t>) -> Checked {
        let known = self.visit(parent, place)?;
        if known.own.has(&[Kind::Opaque]) {
            return Ok(if known.is_optional() { known.own } else { Types::ANY }.into());
        }
        if !known.own.has(kinds) {
            let (name, own) = (described(parent), known.own);
            return Err(format!(
                "{name} is of the type `{own}`, which has no parts\nhelp: for JSON in text, use `from_json()`"
            ));
        }
        Ok(Known { own: known.parts, parts: known.deeper, ..known })
    }

    fn truth<'t>(&self, tree: &'t IdedExpr, place: &Place<'t>) -> Checked {
        match self.visit(tree, place)? {
            known if known.own.has(&[Kind::Boolean]) => Ok(Types::of(&[Kind::Boolean]).into()),
            known => Err(format!(
                "{} is of the type `{}`, where true or false is needed\nhelp: compare it, as in `x == \"a\" || x == \"b\"`",
                described(tree),
                known.own
            )),
        }
    }

    fn comprehension<'t>(&self, it: &'t ComprehensionExpr, place: &Place<'t>) -> Checked {
        let range = self.visit(&it.iter_range, place)?;
        if !range.own.has(&[Kind::List, Kind::Map]) {
            let (name, own) = (described(&it.iter_range), range.own);
            return Err(format!(
                "{name} is of the type `{own}`, and a macro needs a list or a map\nhelp: for text, use `split()`"
            ));
        }
        let names = Types::of(&[Kind::String, Kind::Int, Kind::UInt, Kind::Boolean]);
        let part = Known { own: range.parts, parts: range.deeper, ..range };
        let first = match (&it.iter_var2, range.own.has(&[Kind::Map])) {
            (Some(_), true) => names.into(),
            (Some(_), false) => Types::of(&[Kind::Int]).into(),
            (None, true) => Known { own: part.own | names, ..part },
            (None, false) => part,
        };
        let sum = self.visit(&it.accu_init, place)?.own.into();
        let mut inner = Place { is_conditional: true, ..place.clone() };
        inner.locals.extend([(&*it.iter_var, first), (&*it.accu_var, sum)]);
        inner.locals.extend(it.iter_var2.as_deref().map(|second| (second, part)));
        self.visit(&it.loop_step, &inner)?;
        self.visit(&it.result, &inner)
    }

    fn call<'t>(&self, tree: &'t IdedExpr, call: &'t CallExpr, place: &Place<'t>) -> Checked {
        let branch = || Place { is_conditional: true, ..place.clone() };
        match (call.func_name.as_str(), &call.args[..]) {
            (operators::CONDITIONAL, [condition, then, otherwise]) => {
                self.truth(condition, place)?;
                Ok((self.visit(then, &branch())?.own | self.visit(otherwise, &branch())?.own).into())
            }
            (operators::LOGICAL_AND | operators::LOGICAL_OR, [left, right]) => {
                self.truth(left, &branch()).and_then(|_| self.truth(right, &branch()))
            }
            (operators::EQUALS | operators::NOT_EQUALS, [left, right]) => {
                self.equality(left, self.visit(left, place)?.own, right, self.visit(right, place)?.own)
            }
            (operators::INDEX, [parent, index]) => {
                self.visit(index, place).and_then(|_| self.part(parent, &[Kind::Map, Kind::List], place))
            }
            (operators::OPT_INDEX | operators::OPT_SELECT, [parent, index]) => {
                let held = self.visit(index, place).and_then(|_| self.part(parent, &[Kind::Map, Kind::List], place))?;
                let parts = if held.is_optional() { Types::ANY } else { held.own };
                Ok(Known { parts, ..Types::of(&[Kind::Opaque]).into() })
            }
            _ => self.function(tree, call, place),
        }
    }

    /// A test for null can be needless, but is no mistake.
    fn equality(&self, left: &IdedExpr, left_types: Types, right: &IdedExpr, right_types: Types) -> Checked {
        let null = Types::of(&[Kind::NullType]);
        if left_types.with_equals().meets(right_types) || left_types == null || right_types == null {
            return Ok(Types::of(&[Kind::Boolean]).into());
        }
        let subtracts =
            |side: &IdedExpr| matches!(&side.expr, Expr::Call(call) if call.func_name == operators::SUBSTRACT);
        let hyphen = hyphen_help(self.source).filter(|_| subtracts(left) || subtracts(right));
        let help = hyphen.as_deref().unwrap_or(conversion(&[left_types, right_types]));
        let (left, right) = (described(left), described(right));
        Err(format!("{left} ({left_types}) can never equal {right} ({right_types})\nhelp: {help}"))
    }

    fn function<'t>(&self, tree: &'t IdedExpr, call: &'t CallExpr, place: &Place<'t>) -> Checked {
        let is_bound = |name: &str| Variable::named(name).is_some() || place.locals.iter().any(|(it, _)| *it == name);
        let namespace = match call.target.as_deref() {
            Some(IdedExpr { expr: Expr::Ident(name), .. }) if !is_bound(name) => Some(name.clone()),
            _ => None,
        };
        let given = operands(call).split_off(usize::from(namespace.is_some()));
        let known = given.iter().map(|operand| self.visit(operand, place)).collect::<Result<Vec<_>, _>>()?;
        let is_constant = namespace.is_none() && known.iter().all(|operand| operand.is_constant);
        let operands = known.iter().map(|operand| operand.own).collect();
        let usage = Usage { is_method: call.target.is_some(), namespace, name: call.func_name.clone(), operands };
        let (own, name) = (self.signatures.result(self.interpreter, &usage), call.func_name.trim_matches(['_', '@']));

        if own == Types::NONE {
            let types: Vec<_> = usage.operands.iter().map(Types::to_string).collect();
            let help = match hyphen_help(self.source).filter(|_| name == "-") {
                Some(help) => help,
                None if call.target.is_some() => {
                    "check its target and its arguments; see docs/expressions.md".to_owned()
                }
                None => conversion(&usage.operands).to_owned(),
            };
            return Err(format!("`{name}` does not take ({})\nhelp: {help}", types.join(", ")));
        }
        match (call.func_name.as_str(), &given[..], &known[..]) {
            (operators::IN, [item, list], [item_known, list_known]) if list_known.own == Types::of(&[Kind::List]) => {
                self.equality(item, item_known.own, list, list_known.parts)?;
            }
            ("regex_replace", [_, pattern, replacement], _) => check_groups(pattern, replacement)?,
            ("orValue", _, [optional, default]) if optional.is_optional() => {
                return Ok((optional.parts | default.own).into());
            }
            (LOOKUP, ..) => return Ok(self.variable(Variable::Item)),
            ("split", ..) => return Ok(Known { parts: Types::of(&[Kind::String]), ..Types::of(&[Kind::List]).into() }),
            _ => {}
        }
        match is_constant.then(|| self.interpreter.kind_of(tree)) {
            // The operators take a decimal with any number, which the samples cannot show.
            Some(Ok(_)) if decimals::FUNCTIONS.contains(&name) => Ok(own.into()),
            Some(Ok(kind)) => Ok(Known { is_constant, ..Types::of(&[kind]).into() }),
            Some(Err(_)) if !place.is_conditional || matches!(name, "timestamp" | "duration") => Err(format!(
                "`{name}` refuses the constant that it is given\nhelp: correct it; a time is written as \"2026-01-31T09:00:00Z\", and a duration as \"1h30m\""
            )),
            _ => Ok(own.into()),
        }
    }
}

/// The help for operands that do not go together.
fn conversion(operands: &[Types]) -> &'static str {
    if operands.contains(&Types::of(&[Kind::Opaque])) {
        "end the optional with `orValue()`, as in `value.?a.orValue(0) == 1`"
    } else if operands.contains(&Types::of(&[Kind::Type])) {
        "write a type's name without quotes, as in `type(value.a) == string`"
    } else {
        "convert one side, as with `int()`, `double()`, `string()` or `timestamp()`"
    }
}

fn check_groups(pattern: &IdedExpr, replacement: &IdedExpr) -> Result<(), String> {
    let (Some(pattern), Some(replacement)) = (text_literal(pattern), text_literal(replacement)) else { return Ok(()) };
    match patterns::missing_group(&*patterns::literal(pattern)?, replacement) {
        Some(group) => Err(format!(
            "the replacement names the group `{group}`, which the pattern lacks\nhelp: `$1` is the first group, and `$$` a dollar"
        )),
        None => Ok(()),
    }
}

/// A constant could be a secret, so it is not shown.
fn described(tree: &IdedExpr) -> String {
    match (paths::path_of(tree), &tree.expr) {
        (Some(path), _) => format!("`{}`", path.selector),
        (_, Expr::Literal(LiteralValue::Null)) => "null".to_owned(),
        (_, Expr::Literal(_)) => "a constant".to_owned(),
        (_, Expr::List(_)) => "an element of the list".to_owned(),
        _ => "an operand".to_owned(),
    }
}
