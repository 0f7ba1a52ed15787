//! Finds the schema of a value that has been edited: the one that it had, changed as little as it takes.

use std::collections::HashMap;
use std::sync::Arc;

use super::schema::{DECIMAL, Fields, Shape, Type};
use crate::codec::logical::{self, CONNECT_TIMES, Time};
use crate::codec::{Data, Number, NumberKind, TimeUnit, decimal};
use crate::{Context, Result, bail, ensure};

/// One type for all the `values`, such as the elements of a list. `old` is the type that stood in their place.
pub fn fit(old: Option<&Arc<Type>>, values: &[&Data<'_>]) -> Result<Arc<Type>> {
    let present: Vec<_> = values.iter().copied().filter(|data| **data != Data::Null).collect();
    let own = present.first().and_then(|data| Type::of(data.own_type()?));
    let old = own.as_ref().or(old);
    let fitted = match old.map(|old| adapt(old, &present)).transpose()?.flatten() {
        Some(adapted) => adapted,
        None => infer(&present, old.is_none_or(|old| old.is_optional()))?,
    };
    // Connect reads null in a field with a default as that default.
    if present.len() < values.len() && (!fitted.is_optional() || fitted.property("default").is_some()) {
        return Ok(fitted.changed(fitted.shape.clone(), true));
    }
    Ok(fitted)
}

/// `None` if the values are of another type altogether.
fn adapt(old: &Arc<Type>, values: &[&Data<'_>]) -> Result<Option<Arc<Type>>> {
    let all = |test: &dyn Fn(&Data<'_>) -> bool| values.iter().all(|data| test(data.plain()));
    let (are_maps, are_lists) = (all(&|data| matches!(data, Data::Map(_))), all(&|data| matches!(data, Data::List(_))));
    let shape = match &old.shape {
        _ if values.is_empty() => None,
        Shape::Struct(fields) if are_maps => {
            let new = fit_fields(fields, values)?;
            let is_kept = |(at, (name, kind)): (usize, &(String, _))| {
                fields.get(name, at).is_some_and(|old| Arc::ptr_eq(old, kind))
            };
            (new.len() != fields.all.len() || !new.iter().enumerate().all(is_kept))
                .then(|| Shape::Struct(Fields::new(new)))
        }
        Shape::Array(items) if are_lists => {
            Some(fit(Some(items), &parts_of(values))?).filter(|new| !Arc::ptr_eq(new, items)).map(Shape::Array)
        }
        Shape::Map { keys, values: old_values } => {
            let (parts, has_names) = (parts_of(values), matches!(keys.shape, Shape::String));
            let side = |side| parts.iter().filter_map(|pair| pair.part(side)).collect::<Vec<_>>();
            let is_pair = |part: &&Data<'_>| matches!(part.plain(), Data::List(pair) if pair.len() == 2);
            let (new_keys, new_values) = match has_names {
                true if are_maps => (Arc::clone(keys), fit(Some(old_values), &parts)?),
                false if are_lists && parts.iter().all(is_pair) => {
                    (fit(Some(keys), &side(0))?, fit(Some(old_values), &side(1))?)
                }
                _ => return Ok(None),
            };
            ensure!(
                has_names || !matches!(new_keys.shape, Shape::String),
                "the keys of a list of pairs have become text"
            );
            let is_same = Arc::ptr_eq(keys, &new_keys) && Arc::ptr_eq(old_values, &new_values);
            (!is_same).then_some(Shape::Map { keys: new_keys, values: new_values })
        }
        scalar if all(&|data| holds(scalar, data)) => None,
        _ => return Ok(None),
    };
    Ok(Some(shape.map_or_else(|| Arc::clone(old), |shape| old.changed(shape, old.is_optional()))))
}

fn parts_of<'d, 'a>(values: &[&'d Data<'a>]) -> Vec<&'d Data<'a>> {
    values.iter().flat_map(|data| (0..data.part_count()).filter_map(|position| data.part(position))).collect()
}

/// A field that only some of the maps have is null in the others.
fn fit_fields(old: &Fields, maps: &[&Data<'_>]) -> Result<Vec<(String, Arc<Type>)>> {
    let (mut columns, mut positions) = (Vec::<(&str, Vec<_>)>::new(), HashMap::new());
    for map in maps {
        let Data::Map(entries) = map.plain() else { continue };
        for (name, data) in entries {
            let position =
                if maps.len() > 1 { *positions.entry(&**name).or_insert(columns.len()) } else { columns.len() };
            match columns.get_mut(position) {
                Some((_, column)) => column.push(data),
                None => columns.push((name, vec![data])),
            }
        }
    }
    let fields = columns.into_iter().enumerate().map(|(position, (name, mut column))| {
        column.extend((column.len() < maps.len()).then_some(&Data::Null));
        Ok((name.to_owned(), fit(old.get(name, position), &column).with_context(|| format!("in `{name}`"))?))
    });
    fields.collect()
}

fn holds(shape: &Shape, data: &Data<'_>) -> bool {
    match (shape, data) {
        (Shape::Boolean, Data::Bool(_))
        | (Shape::String, Data::Text(_))
        | (Shape::Bytes, Data::Bytes(_) | Data::Extension(..)) => true,
        (Shape::Float | Shape::Double, Data::Text(text)) => matches!(&**text, "NaN" | "Infinity" | "-Infinity"),
        (&Shape::Integer { bits, time }, Data::Number(_)) => {
            logical::integer(data, time).ok().flatten().is_some_and(|number| matches!(number >> (bits - 1), 0 | -1))
        }
        (Shape::Float, Data::Number(number)) => number.to_float().is_some(),
        (Shape::Double, Data::Number(number)) => number.to_double().is_some(),
        (&Shape::Decimal { scale, precision }, Data::Number(number)) => {
            let scaled = number.to_decimal().and_then(|exact| decimal::at_scale(&exact, scale));
            scaled.is_some_and(|scaled| precision.is_none_or(|precision| scaled.digits() <= precision.into()))
        }
        (Shape::VariableScaleDecimal(_), Data::Number(number)) => number.to_decimal().is_some(),
        _ => false,
    }
}

fn infer(values: &[&Data<'_>], is_optional: bool) -> Result<Arc<Type>> {
    let first = values.first().map_or(&Data::Null, |first| first.plain());
    if let Some(other) = values.iter().find(|other| other.kind() != first.kind()) {
        bail!("it holds both {} and {}, and a Connect schema can give only one type", first.kind(), other.kind());
    }
    let inner = |key: &'static str| vec![(key, Data::Null)];
    let (name, shape, more) = match first {
        Data::Bool(_) => ("boolean", Shape::Boolean, Vec::new()),
        Data::Bytes(_) | Data::Extension(..) => ("bytes", Shape::Bytes, Vec::new()),
        Data::Number(_) => {
            let numbers =
                values.iter().filter_map(|data| if let Data::Number(it) = data.plain() { Some(it) } else { None });
            infer_number(&numbers.collect::<Vec<_>>())?
        }
        Data::List(_) => ("array", Shape::Array(fit(None, &parts_of(values))?), inner("items")),
        Data::Map(_) => {
            ("struct", Shape::Struct(Fields::new(fit_fields(&Fields::default(), values)?)), inner("fields"))
        }
        _ => ("string", Shape::String, Vec::new()),
    };
    let properties = [("type", name.into())].into_iter().chain(more).chain([("optional", Data::Bool(is_optional))]);
    Ok(Type::new(shape, properties.map(|(key, data)| (key.into(), data)).collect()))
}

type Inferred = (&'static str, Shape, Vec<(&'static str, Data<'static>)>);

fn infer_number(numbers: &[&Number<'_>]) -> Result<Inferred> {
    let all = |test: &dyn Fn(&Number<'_>) -> bool| numbers.iter().all(|number| test(number));
    let logical = |name: &'static str| vec![("name", name.into()), ("version", 1_i64.into())];
    for (name, time) in CONNECT_TIMES {
        let bits =
            if matches!(time, Time::Since1970(TimeUnit::Days) | Time::OfDay(TimeUnit::Milliseconds)) { 32 } else { 64 };
        // Connect's own `Time` takes nothing longer than a day.
        let most = if name.ends_with("data.Time") {
            0..=86_400_000
        } else {
            i64::MIN >> (64 - bits)..=i64::MAX >> (64 - bits)
        };
        if all(&|number| time_of(number) == Some(time) && number.as_i64().is_some_and(|whole| most.contains(&whole))) {
            return Ok((
                if bits == 32 { "int32" } else { "int64" },
                Shape::Integer { bits, time: Some(time) },
                logical(name),
            ));
        }
    }
    if all(&|number| !number.is_decimal() && number.as_i64().is_some()) {
        return Ok(("int64", Shape::Integer { bits: 64, time: None }, Vec::new()));
    }
    if all(&|number| !number.is_decimal() && number.survives_as_double()) {
        return Ok(("double", Shape::Double, Vec::new()));
    }
    let scale =
        numbers.iter().try_fold(0, |most, number| Some(number.to_decimal()?.fractional_digit_count().max(most)));
    let scale = scale.context("a number is neither a double nor a decimal")?;
    let parameters = ("parameters", Data::Map(vec![("scale".into(), scale.to_string().into())]));
    Ok(("bytes", Shape::Decimal { scale, precision: None }, [logical(DECIMAL), vec![parameters]].concat()))
}

fn time_of(number: &Number<'_>) -> Option<Time> {
    match number.kind() {
        NumberKind::Timestamp { unit, .. } => Some(Time::Since1970(unit)),
        NumberKind::TimeOfDay(unit) => Some(Time::OfDay(unit)),
        _ => None,
    }
}
