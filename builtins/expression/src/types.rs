//! Sets of CEL's types, and what a function makes of them.
//!
//! The `cel` crate has no checker, and hides its signatures. So a function is tried on a sample of each type.

use std::cell::RefCell;
use std::collections::HashMap;
use std::fmt;
use std::ops::BitOr;

use cel::common::ast::{CallExpr, Expr, operators};
use cel::common::types::Kind;
use cel::{ExecutionError, IdedExpr};

use crate::interpreter::Interpreter;
use crate::tree::{children, node};

/// The most common come first, so that a function is soon found to take some.
const ALL: [(Kind, &str, &str); 13] = [
    (Kind::String, "string", "'1'"),
    (Kind::Int, "int", "1"),
    (Kind::Double, "double", "1.0"),
    (Kind::UInt, "uint", "1u"),
    (Kind::Boolean, "bool", "true"),
    (Kind::Bytes, "bytes", "b'1'"),
    (Kind::List, "list", "[]"),
    (Kind::Map, "map", "{}"),
    (Kind::NullType, "null", "null"),
    (Kind::Timestamp, "timestamp", "timestamp(1)"),
    (Kind::Duration, "duration", "duration('1s')"),
    (Kind::Opaque, "optional", "optional.none()"),
    (Kind::Type, "type", "int"),
];

/// One bit for each of `ALL`.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Types(u16);

impl Types {
    pub const NONE: Self = Self(0);
    pub const ANY: Self = Self((1 << ALL.len()) - 1);

    pub fn of(kinds: &[Kind]) -> Self {
        Self(ALL.iter().enumerate().filter(|(_, (kind, ..))| kinds.contains(kind)).map(|(bit, _)| 1 << bit).sum())
    }

    pub fn meets(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }

    pub fn has(self, kinds: &[Kind]) -> bool {
        self.meets(Self::of(kinds))
    }

    /// With the types that one of these can equal.
    pub fn with_equals(self) -> Self {
        let numbers = Self::of(&[Kind::Int, Kind::UInt, Kind::Double]);
        if self.meets(numbers) { self | numbers } else { self }
    }

    fn bits(self) -> impl Iterator<Item = usize> {
        (0..ALL.len()).filter(move |bit| self.0 & 1 << bit != 0)
    }
}

impl BitOr for Types {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

/// By its most common type, or as `dyn` where it could be nearly anything.
impl fmt::Display for Types {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.bits().next().filter(|_| self.0.count_ones() <= 3).map_or("dyn", |bit| ALL[bit].1))
    }
}

/// A function as it is called.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Usage {
    pub namespace: Option<String>,
    pub name: String,
    pub is_method: bool,
    /// A method's target comes first.
    pub operands: Vec<Types>,
}

pub struct Signatures {
    samples: Vec<IdedExpr>,
    results: RefCell<HashMap<Usage, Types>>,
}

impl Signatures {
    pub fn new(interpreter: &Interpreter) -> Self {
        let samples = interpreter.parse(&format!("[{}]", ALL.map(|(.., sample)| sample).join(",")));
        let samples = children(&samples.expect("the samples are CEL")).into_iter().cloned().collect();
        Self { samples, results: RefCell::default() }
    }

    /// `NONE` if the function takes no such operands.
    pub fn result(&self, interpreter: &Interpreter, usage: &Usage) -> Types {
        /// No function has more.
        const MOST_OPERANDS: usize = 4;
        if usage.operands.len() > MOST_OPERANDS {
            return Types::NONE;
        }
        let try_all = || self.try_all(interpreter, usage, &mut Vec::new());
        let tried = *self.results.borrow_mut().entry(usage.clone()).or_insert_with(try_all);
        // The samples cannot show these: they fail on their content, or are too many to try.
        match usage.name.as_str() {
            _ if tried == Types::NONE => tried,
            "decimal" | "round" => Types::of(&[Kind::Double, Kind::Int, Kind::UInt, Kind::NullType]),
            "timestamp" | "parse_time" => Types::of(&[Kind::Timestamp]),
            "duration" => Types::of(&[Kind::Duration]),
            "type" => Types::of(&[Kind::Type]),
            "regex_replace" | "replace" | "substring" | "join" | "format" | "to_json" => Types::of(&[Kind::String]),
            _ => tried,
        }
    }

    fn try_all(&self, interpreter: &Interpreter, usage: &Usage, chosen: &mut Vec<usize>) -> Types {
        let Some(operand) = usage.operands.get(chosen.len()) else { return self.try_one(interpreter, usage, chosen) };
        let mut results = Types::NONE;
        for bit in operand.bits() {
            chosen.push(bit);
            results = results | self.try_all(interpreter, usage, chosen);
            chosen.pop();
            // With so many operands, trying the rest would take long.
            if results == Types::ANY || (results != Types::NONE && usage.operands.len() > 2) {
                return Types::ANY;
            }
        }
        results
    }

    fn try_one(&self, interpreter: &Interpreter, usage: &Usage, chosen: &[usize]) -> Types {
        let mut args: Vec<_> = chosen.iter().map(|&bit| self.samples[bit].clone()).collect();
        let target = match &usage.namespace {
            Some(namespace) => Some(node(Expr::Ident(namespace.clone()))),
            None => usage.is_method.then(|| args.remove(0)),
        };
        let call = CallExpr { func_name: usage.name.clone(), target: target.map(Box::new), args };
        let has_container = chosen.iter().any(|&bit| matches!(ALL[bit].0, Kind::List | Kind::Map | Kind::Opaque));
        let depends_on_content = match usage.name.as_str() {
            "from_json" | "dyn" => true,
            "size" | operators::IN => false,
            _ => has_container,
        };
        match interpreter.kind_of(&node(Expr::Call(call))) {
            Ok(kind) if !depends_on_content => Types::of(&[kind]),
            Err(ExecutionError::NoSuchOverload(_) | ExecutionError::UnsupportedBinaryOperator(..)) => Types::NONE,
            _ => Types::ANY,
        }
    }
}
