//! Exact arithmetic. To CEL a decimal is a double, or an int if it is whole, so the operators are replaced with
//! ones that look at what each operand was made from.

use std::cmp::Ordering;
use std::num::NonZeroU64;

use bigdecimal::{BigDecimal, RoundingMode, Zero};
use cel::common::ast::{Expr, operators};
use cel::common::types::{CelInt, DYN_TYPE, INT_TYPE, Kind};
use cel::common::value::{CowVal, Val};
use cel::{Env, ExecutionError, IdedExpr};
use wasm_router_sdk::codec::{Codec, Data, Format};

use crate::functions::{Answer, Arguments, data};
use crate::tree::children_mut;
use crate::{bridge, sourced};

/// Those that make a decimal of any number.
pub const FUNCTIONS: [&str; 2] = ["decimal", "round"];
/// Of a quotient that does not end, as in IEEE 754's decimal128.
const QUOTIENT_DIGITS: u64 = 34;
const MOST_PLACES: i64 = 1000;

pub fn add(env: &mut Env) -> Result<(), cel::DeclarationError> {
    let mut add = |name, types, function| env.add_overload(name, name, types, function);
    let two = || vec![DYN_TYPE, DYN_TYPE];
    add("decimal", vec![DYN_TYPE], decimal)?;
    add("round", vec![DYN_TYPE, INT_TYPE], round)?;
    add("-_ ", vec![DYN_TYPE], negate)?;
    add("_+_ ", two(), |it| operate(operators::ADD, &it))?;
    add("_-_ ", two(), |it| operate(operators::SUBSTRACT, &it))?;
    add("_*_ ", two(), |it| operate(operators::MULTIPLY, &it))?;
    add("_/_ ", two(), |it| operate(operators::DIVIDE, &it))?;
    add("_%_ ", two(), |it| operate(operators::MODULO, &it))
}

pub fn make_exact(tree: &mut IdedExpr) {
    use operators::{ADD, DIVIDE, MODULO, MULTIPLY, NEGATE, SUBSTRACT};
    children_mut(tree).into_iter().for_each(make_exact);
    // A macro adds to its list in place, which it can only with the operator that it wrote.
    if let Expr::Call(call) = &mut tree.expr
        && matches!(&*call.func_name, ADD | SUBSTRACT | MULTIPLY | DIVIDE | MODULO | NEGATE)
        && !call.args.iter().any(|operand| matches!(operand.expr, Expr::List(_)))
    {
        call.func_name.push(' ');
    }
}

fn is_number(val: &dyn Val) -> bool {
    matches!(val.get_type().kind(), Kind::Int | Kind::UInt | Kind::Double)
}

fn any_number(val: &dyn Val) -> Option<BigDecimal> {
    let data = is_number(val).then(|| bridge::to_data(val))?.ok()?;
    if let Data::Number(number) = data.plain() { number.to_decimal() } else { None }
}

fn source_decimal(val: &dyn Val) -> Option<BigDecimal> {
    match is_number(val).then(|| sourced::origin_of(val))??.ok()?.plain() {
        Data::Number(number) if number.is_decimal() => number.to_decimal(),
        _ => None,
    }
}

/// `None` unless both are decimals.
pub fn compare(left: &dyn Val, right: &dyn Val) -> Option<Ordering> {
    Some(source_decimal(left)?.cmp(&source_decimal(right)?))
}

fn answer<'b, 'v>(function: &str, exact: BigDecimal) -> Answer<'b, 'v> {
    match Data::from(exact) {
        Data::Number(number) if number.to_decimal().is_none() => {
            Err(ExecutionError::function_error(function, "it has too many digits"))
        }
        data => Ok(CowVal::Owned(sourced::owned_val(data))),
    }
}

fn operate<'b, 'v>(operator: &'static str, operands: &Arguments<'b, 'v>) -> Answer<'b, 'v> {
    let (left, right) = (operands[0].as_ref(), operands[1].as_ref());
    let exact = match (source_decimal(left), source_decimal(right)) {
        (None, None) => None,
        (a, b) => a.or_else(|| any_number(left)).zip(b.or_else(|| any_number(right))),
    };
    let Some((a, b)) = exact else {
        let usual = match operator {
            operators::ADD => left.as_adder().map(|it| it.add(right)),
            operators::SUBSTRACT => left.as_subtractor().map(|it| it.sub(right)),
            operators::MULTIPLY => left.as_multiplier().map(|it| it.mul(right)),
            operators::DIVIDE => left.as_divider().map(|it| it.div(right)),
            _ => left.as_modder().map(|it| it.modulo(right)),
        };
        return usual.ok_or_else(|| no_overload(operator, operands))?.map(|result| CowVal::Owned(result.into_owned()));
    };
    // The library drops the scale where an operand is 0 or 1.
    let (scale_a, scale_b) = (a.fractional_digit_count(), b.fractional_digit_count());
    let result = match operator {
        operators::ADD => (a + b).with_scale(scale_a.max(scale_b)),
        operators::SUBSTRACT => (a - b).with_scale(scale_a.max(scale_b)),
        operators::MULTIPLY => (a * b).with_scale(scale_a + scale_b),
        _ if b.is_zero() => return Err(ExecutionError::DivisionByZero(cel::Value::Null)),
        operators::DIVIDE => {
            let digits = NonZeroU64::new(QUOTIENT_DIGITS.max(a.digits())).unwrap_or(NonZeroU64::MIN);
            let quotient = (a / b).with_precision_round(digits, RoundingMode::HalfUp).normalized();
            quotient.with_scale(quotient.fractional_digit_count().max(scale_a))
        }
        _ => a % b,
    };
    answer(operator.trim_matches('_'), result)
}

fn negate<'b, 'v>(operands: Arguments<'b, 'v>) -> Answer<'b, 'v> {
    match (source_decimal(operands[0].as_ref()), operands[0].as_negator()) {
        (Some(exact), _) => answer("-", -exact),
        (None, Some(usual)) => usual.negate().map(CowVal::Owned),
        (None, None) => Err(no_overload(operators::NEGATE, &operands)),
    }
}

fn no_overload(operator: &str, operands: &Arguments<'_, '_>) -> ExecutionError {
    ExecutionError::no_such_overload(operator, operands.iter().map(|it| it.get_type().name().to_owned()).collect())
}

/// `None` for null.
fn argument(function: &str, val: &dyn Val) -> Result<Option<BigDecimal>, ExecutionError> {
    let exact = match data(function, val)?.plain() {
        Data::Null => return Ok(None),
        Data::Number(number) => number.to_decimal(),
        Data::Text(text) => match Codec::new(Format::Json).decode(text.as_bytes()).map(|read| read.data) {
            Ok(Data::Number(number)) => number.to_decimal(),
            _ => None,
        },
        _ => None,
    };
    exact.map(Some).ok_or_else(|| ExecutionError::function_error(function, "it needs a finite number, or one as text"))
}

fn decimal<'b, 'v>(mut arguments: Arguments<'b, 'v>) -> Answer<'b, 'v> {
    argument("decimal", arguments[0].as_ref())?
        .map_or_else(|| Ok(arguments.remove(0)), |exact| answer("decimal", exact))
}

/// A half goes away from zero.
fn round<'b, 'v>(mut arguments: Arguments<'b, 'v>) -> Answer<'b, 'v> {
    let places = arguments[1].downcast_ref::<CelInt>().map(|places| *places.inner());
    let places = places.filter(|places| (-MOST_PLACES..=MOST_PLACES).contains(places));
    let places = places
        .ok_or_else(|| ExecutionError::function_error("round", format!("it takes at most {MOST_PLACES} places")))?;
    match argument("round", arguments[0].as_ref())? {
        Some(exact) => answer("round", exact.with_scale_round(places, RoundingMode::HalfUp)),
        None => Ok(arguments.remove(0)),
    }
}
