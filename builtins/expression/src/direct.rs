//! Evaluates the common forms of CEL without the interpreter, and gives up on anything unusual.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::convert::identity;
use std::rc::Rc;

use cel::IdedExpr;
use cel::common::ast::{CallExpr, Expr, LiteralValue, operators};
use wasm_router_sdk::codec::{Data, Format};
use wasm_router_sdk::{Record, Records, Result};

use crate::keys_ahead::KeysAhead;
use crate::lookup::{LOOKUP, Table};
use crate::scope::{Formats, Locals, Scope, Variable};
use crate::sourced::Numeric;
use crate::tree::{selection, text_literal};

pub enum Form {
    Constant(Data<'static>),
    Field(Field),
    Test(Field, Test),
    Lookup(Lookup),
    LookupTest(Box<(Lookup, Test)>),
    Not(Box<Form>),
    /// `||` if true, and `&&` if false: the operand that decides it.
    Either(bool, Box<[Form; 2]>),
}

pub struct Field {
    variable: Variable,
    names: Vec<String>,
}

/// The value that a table has for a field, or a field inside that value.
pub struct Lookup {
    table: Rc<Table>,
    key: Field,
    names: Vec<String>,
    /// Empty unless it is prefetched.
    ahead: KeysAhead,
}

pub enum Test {
    /// True if whether it equals one of the literals is as given.
    Among(Vec<Literal>, bool),
    /// True if whether it compares so is as given.
    Compares(Literal, Ordering, bool),
    Has(String),
    Text(fn(&str, &str) -> bool, String),
}

pub enum Literal {
    Null,
    Bool(bool),
    Number(Numeric),
    Text(String),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Truth {
    Is(bool),
    Missing,
    /// The interpreter must say.
    Unsettled,
}

impl Form {
    pub fn of(tree: &IdedExpr) -> Option<Self> {
        match &tree.expr {
            Expr::Literal(LiteralValue::Boolean(boolean)) => Some(Self::Constant(Data::Bool(*boolean.inner()))),
            Expr::Literal(_) => Some(Self::Constant(text_literal(tree)?.to_owned().into())),
            Expr::Select(select) if select.test => Self::test(&select.operand, Test::Has(select.field.clone())),
            Expr::Call(call) if !matches!(&*call.func_name, operators::INDEX | LOOKUP) => Self::of_call(call),
            _ => Field::of(tree).map(Self::Field).or_else(|| Lookup::of(tree).map(Self::Lookup)),
        }
    }

    fn test(operand: &IdedExpr, test: Test) -> Option<Self> {
        Some(match Field::of(operand) {
            Some(field) => Self::Test(field, test),
            None => Self::LookupTest(Box::new((Lookup::of(operand)?, test))),
        })
    }

    fn of_call(CallExpr { func_name, target, args }: &CallExpr) -> Option<Self> {
        let either = |decisive, a, b| Some(Self::Either(decisive, Box::new([Self::of(a)?, Self::of(b)?])));
        let (field, test) = match (func_name.as_str(), target.as_deref(), &args[..]) {
            (operators::LOGICAL_NOT, None, [operand]) => return Some(Self::Not(Box::new(Self::of(operand)?))),
            (operators::LOGICAL_OR, None, [a, b]) => return either(true, a, b),
            (operators::LOGICAL_AND, None, [a, b]) => return either(false, a, b),
            (operators::IN, None, [field, IdedExpr { expr: Expr::List(list), .. }]) => {
                (field, Test::Among(list.elements.iter().map(Literal::of).collect::<Option<_>>()?, true))
            }
            (name, Some(field), [argument]) => {
                let holds: fn(&str, &str) -> bool = match name {
                    "startsWith" => |text, part| text.starts_with(part),
                    "endsWith" => |text, part| text.ends_with(part),
                    "contains" => |text, part| text.contains(part),
                    _ => return None,
                };
                (field, Test::Text(holds, text_literal(argument)?.to_owned()))
            }
            (operator, None, [a, b]) => match Literal::of(b) {
                Some(literal) => (a, Test::of(operator, literal, Ordering::Less)?),
                None => (b, Test::of(operator, Literal::of(a)?, Ordering::Greater)?),
            },
            _ => return None,
        };
        Self::test(field, test)
    }

    /// Whether it does more with `value` than to test its top-level fields.
    pub fn needs_tree(&self) -> bool {
        match self {
            Self::Constant(_) => false,
            Self::Field(field) => field.variable == Variable::Value,
            Self::Test(field, Test::Has(_)) => field.variable == Variable::Value && !field.names.is_empty(),
            Self::Test(field, _) | Self::Lookup(Lookup { key: field, .. }) => field.needs_tree(),
            Self::LookupTest(both) => both.0.key.needs_tree(),
            Self::Not(operand) => operand.needs_tree(),
            Self::Either(_, operands) => operands.iter().any(Self::needs_tree),
        }
    }

    pub fn truth(&self, scope: &Scope<'_>) -> Result<Truth> {
        let of_data =
            |data: &Data<'_>| if let Data::Bool(truth) = data.plain() { Truth::Is(*truth) } else { Truth::Unsettled };
        Ok(match self {
            Self::Constant(data) => of_data(data),
            Self::Field(field) => field.find(scope, Locals::default())?.map_or_else(identity, |data| of_data(&data)),
            Self::Test(Field { variable: Variable::Headers, names }, Test::Has(name)) if names.is_empty() => {
                Truth::Is(scope.header(name).is_some())
            }
            Self::Test(Field { variable: Variable::Value, names }, test) => test.in_value(names, scope)?,
            Self::Test(field, test) => {
                field.find(scope, Locals::default())?.map_or_else(identity, |data| test.on(&data))
            }
            Self::Lookup(lookup) => lookup.find(scope, Locals::default(), of_data)?.unwrap_or_else(identity),
            Self::LookupTest(both) => {
                both.0.find(scope, Locals::default(), |data| both.1.on(data))?.unwrap_or_else(identity)
            }
            Self::Not(operand) => match operand.truth(scope)? {
                Truth::Is(truth) => Truth::Is(!truth),
                other => other,
            },
            Self::Either(decisive, operands) => {
                let is_final = |truth| truth == Truth::Is(*decisive) || truth == Truth::Unsettled;
                match operands[0].truth(scope)? {
                    left if is_final(left) => left,
                    Truth::Missing => {
                        Some(operands[1].truth(scope)?).filter(|&it| is_final(it)).unwrap_or(Truth::Missing)
                    }
                    _ => operands[1].truth(scope)?,
                }
            }
        })
    }

    /// `None` leaves it to the interpreter.
    pub fn data<'a>(&'a self, scope: &'a Scope<'_>, locals: Locals<'a>) -> Result<Option<Cow<'a, Data<'a>>>> {
        match self {
            Self::Constant(data) => Ok(Some(Cow::Borrowed(data))),
            Self::Field(field) => Ok(field.find(scope, locals)?.ok()),
            Self::Lookup(lookup) => Ok(lookup.find(scope, locals, |data| Cow::Owned(data.clone().into_owned()))?.ok()),
            _ => Ok(None),
        }
    }

    /// The lookup that it makes for every record, if there is one.
    pub fn first_lookup(&mut self) -> Option<&mut Lookup> {
        match self {
            Self::Lookup(lookup) => Some(lookup),
            Self::LookupTest(both) => Some(&mut both.0),
            Self::Not(operand) => operand.first_lookup(),
            Self::Either(_, operands) => operands[0].first_lookup(),
            Self::Constant(_) | Self::Field(_) | Self::Test(..) => None,
        }
    }
}

impl Lookup {
    pub fn prefetch(&mut self, records: Records<'_>, formats: Formats) {
        self.ahead.clear();
        records.for_each(|record| self.ahead.push(self.key.plain_bytes(&record, formats)));
        self.table.prefetch(self.ahead.all());
    }

    fn of(tree: &IdedExpr) -> Option<Self> {
        match &tree.expr {
            Expr::Call(CallExpr { func_name, args, .. }) if let (LOOKUP, [table, key]) = (&**func_name, &args[..]) => {
                let table = Table::named(text_literal(table)?).ok()?;
                Some(Self { table, key: Field::of(key)?, names: Vec::new(), ahead: KeysAhead::default() })
            }
            Expr::Select(select) if select.test => None,
            _ => {
                let (parent, name) = selection(tree)?;
                let mut lookup = Self::of(parent)?;
                lookup.names.push(name.to_owned());
                Some(lookup)
            }
        }
    }

    #[inline(never)]
    fn find<T>(&self, scope: &Scope<'_>, locals: Locals<'_>, read: impl FnOnce(&Data<'_>) -> T) -> Result<Found<T>> {
        let (ahead, is_in_value) = (self.ahead.current(), self.key.variable == Variable::Value);
        let lone = (is_in_value && ahead.is_none()).then(|| scope.only_field()).flatten();
        let key = match lone.map(|field| (field.as_str(), field.raw())) {
            _ if let Some(key) = ahead => {
                scope.was_read_ahead.set(scope.was_read_ahead.get() || is_in_value);
                Ok(Cow::Owned(Data::Bytes(key.into())))
            }
            Some((Some(text), _)) => Ok(Cow::Owned(text.into())),
            Some((None, Some(raw))) => Ok(Cow::Owned(scope.codec().decode(raw.as_bytes())?.data)),
            _ => self.key.find(scope, locals)?,
        };
        Ok(key.and_then(|key| {
            let found = self.table.with_value(&key, self.names.get(..1), |value| inside(&value, &self.names).map(read));
            found.unwrap_or(Err(Truth::Unsettled))
        }))
    }
}

impl Field {
    /// Its bytes, if it is the key, or text or digits at the top of a JSON value. Finding those builds no tree.
    #[inline]
    pub fn plain_bytes<'r>(&self, record: &'r Record<'_>, formats: Formats) -> Option<&'r [u8]> {
        match (self.variable, &self.names[..], record.value()) {
            (Variable::Key, [], _) if formats.key.is_none() => record.key(),
            (Variable::Value, [name], Some([b'{', ..])) if formats.value == Format::Json => {
                let field = record.field_at(&[name]).ok()?;
                let digits = || field.raw().filter(|raw| raw.bytes().all(|byte| byte.is_ascii_digit()));
                field.as_str().or_else(digits).map(str::as_bytes)
            }
            _ => None,
        }
    }

    fn needs_tree(&self) -> bool {
        self.variable == Variable::Value && self.names.len() != 1
    }

    fn of(tree: &IdedExpr) -> Option<Self> {
        match &tree.expr {
            Expr::Ident(name) => Some(Self { variable: Variable::named(name)?, names: Vec::new() }),
            Expr::Select(select) if select.test => None,
            _ => {
                let (parent, name) = selection(tree)?;
                let mut field = Self::of(parent)?;
                field.names.push(name.to_owned());
                Some(field)
            }
        }
    }

    fn find<'a>(&self, scope: &'a Scope<'_>, locals: Locals<'a>) -> Result<Found<Cow<'a, Data<'a>>>> {
        Ok(match (self.variable, &self.names[..], locals.get(self.variable)) {
            (Variable::Value, ..) => inside(&scope.value()?.data, &self.names).map(Cow::Borrowed),
            (Variable::Key, ..) if let Some(key) = scope.key() => inside(&key?.data, &self.names).map(Cow::Borrowed),
            (.., Some(local)) => inside(local, &self.names).map(Cow::Borrowed),
            (Variable::Headers, [], _) => Ok(Cow::Owned(scope.headers())),
            (Variable::Headers, [name], _) => scope.header(name).map(Cow::Owned).ok_or(Truth::Missing),
            (variable, [], _) => Ok(Cow::Owned(scope.scalar(variable))),
            _ => Err(Truth::Unsettled),
        })
    }
}

/// A field, or what any test of it comes to.
type Found<T> = Result<T, Truth>;

#[inline(always)]
fn inside<'a>(root: &'a Data<'a>, names: &[String]) -> Found<&'a Data<'a>> {
    names.iter().try_fold(root, |data, name| match data.plain() {
        Data::Map(_) | Data::Null => data.field(name).ok_or(Truth::Missing),
        _ => Err(Truth::Unsettled),
    })
}

impl Test {
    /// `less` is how the field compares with the literal when the left operand is the lesser.
    fn of(operator: &str, literal: Literal, less: Ordering) -> Option<Self> {
        Some(match operator {
            operators::EQUALS => Self::Among(vec![literal], true),
            operators::NOT_EQUALS => Self::Among(vec![literal], false),
            operators::LESS => Self::Compares(literal, less, true),
            operators::GREATER_EQUALS => Self::Compares(literal, less, false),
            operators::GREATER => Self::Compares(literal, less.reverse(), true),
            operators::LESS_EQUALS => Self::Compares(literal, less.reverse(), false),
            _ => return None,
        })
    }

    #[inline(always)]
    fn in_value(&self, names: &[String], scope: &Scope<'_>) -> Result<Truth> {
        if let Some(field) = scope.only_field() {
            match (self, field.as_str(), field.raw()) {
                (.., Some(raw)) if raw.starts_with(['{', '[']) => {}
                (Self::Has(_), ..) => return Ok(Truth::Is(field.exists())),
                (_, Some(text), _) => return Ok(self.on(&text.into())),
                (.., Some(raw)) => return Ok(self.on(&scope.codec().decode(raw.as_bytes())?.data)),
                (.., None) => return Ok(Truth::Missing),
            }
        } else if let Some(field) = scope.only_framed_field() {
            return Ok(match (self, field) {
                (Self::Has(_), _) => Truth::Is(field.is_some()),
                (_, Some(data)) => self.on(data),
                (_, None) => Truth::Missing,
            });
        }
        Ok(inside(&scope.value()?.data, names).map_or_else(identity, |data| self.on(data)))
    }

    #[inline(always)]
    fn on(&self, data: &Data<'_>) -> Truth {
        let data = data.plain();
        let truth = match (self, data) {
            (Self::Among(literals, expected), _) => Some(literals.iter().any(|it| it.equals(data)) == *expected),
            (Self::Compares(literal, order, expected), _) => {
                literal.compare(data).map(|it| (it == *order) == *expected)
            }
            (Self::Has(name), Data::Map(_)) => Some(data.field(name).is_some()),
            (Self::Text(holds, part), Data::Text(text)) => Some(holds(text, part)),
            _ => None,
        };
        truth.map_or(Truth::Unsettled, Truth::Is)
    }
}

impl Literal {
    fn of(tree: &IdedExpr) -> Option<Self> {
        let Expr::Literal(literal) = &tree.expr else { return None };
        Some(match literal {
            LiteralValue::Null => Self::Null,
            LiteralValue::Boolean(boolean) => Self::Bool(*boolean.inner()),
            LiteralValue::Int(number) => Self::Number(Numeric::Int(*number.inner())),
            LiteralValue::UInt(number) => Self::Number(Numeric::UInt(*number.inner())),
            LiteralValue::Double(number) => Self::Number(Numeric::Double(*number.inner())),
            LiteralValue::String(text) => Self::Text(text.inner().to_owned()),
            LiteralValue::Bytes(_) => return None,
        })
    }

    #[inline(always)]
    fn equals(&self, data: &Data<'_>) -> bool {
        match (data, self) {
            (Data::Text(text), Self::Text(literal)) => text == literal,
            (Data::Bool(boolean), Self::Bool(literal)) => boolean == literal,
            (Data::Null, Self::Null) => true,
            _ => self.compare(data) == Some(Ordering::Equal),
        }
    }

    /// How `data` compares with it.
    fn compare(&self, data: &Data<'_>) -> Option<Ordering> {
        let widen = |number| match number {
            Numeric::Int(number) => (Some(i128::from(number)), number as f64),
            Numeric::UInt(number) => (Some(i128::from(number)), number as f64),
            Numeric::Double(number) => (None, number),
        };
        match (data, self) {
            (Data::Text(text), Self::Text(literal)) => Some((**text).cmp(literal)),
            (Data::Number(number), Self::Number(literal)) => match (widen(Numeric::of(number)), widen(*literal)) {
                ((Some(a), _), (Some(b), _)) => Some(a.cmp(&b)),
                ((_, a), (_, b)) => a.partial_cmp(&b),
            },
            _ => None,
        }
    }
}
