//! Chooses the branch of a union: by the name of the data's type if it has one, and else by what fits best.

use std::collections::HashMap;

use super::avro_schema::{Meaning, Shape, Type, Union};
use super::avro_write::Writer;
use super::logical::Time;
use super::{Data, NumberKind};
use crate::{Error, Result, anyhow, bail};

/// By the addresses of a union and of a list or a map. Without it, nested unions take exponential time.
pub type Choices = HashMap<(usize, usize), Result<usize, String>>;

impl Writer<'_> {
    /// Returns the branch, and what to write in it.
    pub fn choose<'d, 'a>(&mut self, union: &Union, data: &'d Data<'a>) -> Result<(usize, &'d Data<'a>)> {
        let (types, is_null) = (self.types, *data == Data::Null);
        if union.names.is_none() || is_null {
            let index = union.branches.iter().position(|&branch| types[branch].is_null() == is_null);
            return index.map(|index| (index, data)).ok_or_else(|| no_branch(data));
        }
        if let Data::Typed(typed) = data
            && !typed.is_assumed
            && let Some(index) = self.named_branch(union, typed.name.as_str())
        {
            return Ok((index, data));
        }
        let misfit = match self.remembered_fit(union, data) {
            Ok(index) => return Ok((index, data)),
            Err(misfit) => misfit,
        };
        // As in Avro's own JSON, `{"Credit": {…}}` names a branch.
        match data.plain() {
            Data::Map(entries)
                if let [(name, inner)] = &entries[..]
                    && let Some(index) = self.named_branch(union, name) =>
            {
                Ok((index, inner))
            }
            _ => Err(misfit),
        }
    }

    fn named_branch(&self, union: &Union, name: &str) -> Option<usize> {
        let tests: [fn(&Type, &str) -> bool; 4] = [
            |branch, name| branch.name.as_str() == name,
            |branch, name| branch.aliases.iter().any(|alias| alias == name),
            |branch, name| branch.is_named() && branch.name.as_str().rsplit('.').next() == name.rsplit('.').next(),
            // `builtin:rekey` numbers the copy of a type that loses a field.
            |branch, name| {
                let numbered = branch.name.as_str().rsplit_once('_');
                numbered.is_some_and(|(stem, number)| stem == name && number.parse::<u32>().is_ok())
            },
        ];
        tests.iter().find_map(|test| union.branches.iter().position(|&branch| test(&self.types[branch], name)))
    }

    fn remembered_fit(&mut self, union: &Union, data: &Data<'_>) -> Result<usize> {
        if data.part_count() == 0 {
            return self.best_fit(union, data);
        }
        let key = (std::ptr::from_ref(union).addr(), std::ptr::from_ref(data).addr());
        if let Some(known) = self.choices.get(&key) {
            return known.clone().map_err(Error::msg);
        }
        let choice = self.best_fit(union, data);
        self.choices.insert(key, choice.as_ref().copied().map_err(|error| format!("{error:#}")));
        choice
    }

    fn best_fit(&mut self, union: &Union, data: &Data<'_>) -> Result<usize> {
        let types = self.types;
        let branch = |index: usize| &types[union.branches[index]];
        let has_own_branch = || union.branches.iter().any(|&branch| is_own_type(&types[branch], data));
        if let Data::Typed(typed) = data
            && let Some(assumed) = self.named_branch(union, typed.name.as_str())
            && (branch(assumed).is_named() || is_own_type(branch(assumed), data) || !has_own_branch())
            && self.try_branch(union, assumed, data).is_ok()
        {
            return Ok(assumed);
        }
        let mut ranked: Vec<_> = (0..union.branches.len()).filter(|&index| !branch(index).is_null()).collect();
        if !self.is_in_default {
            ranked.sort_by_key(|&index| looseness(branch(index), data));
        }
        // The records that fit, each with its number of fields.
        let (mut records, mut misfit) = (Vec::new(), None);
        for index in ranked {
            match (self.try_branch(union, index, data), &branch(index).shape) {
                (Ok(()), Shape::Record(fields)) if !self.is_in_default => records.push((fields.len(), index)),
                (Ok(()), _) if records.is_empty() => return Ok(index),
                (Ok(()), _) => {}
                (Err(error), _) => misfit = misfit.or(Some(error)),
            }
        }
        records.sort_unstable();
        match records[..] {
            [] => Err(misfit.unwrap_or_else(|| no_branch(data))),
            [(fewest, first), (next, second), ..] if fewest == next => {
                let (first, second) = (branch(first).name.as_str(), branch(second).name.as_str());
                bail!("it fits both `{first}` and `{second}`; name the branch, as in `{{\"{second}\": {{…}}}}`")
            }
            [(_, index), ..] => Ok(index),
        }
    }

    fn try_branch(&mut self, union: &Union, index: usize, data: &Data<'_>) -> Result<()> {
        let (start, had_filled_in) = (self.bytes.len(), self.has_filled_in);
        let written = self.write(union.branches[index], data);
        self.bytes.truncate(start);
        self.has_filled_in = had_filled_in;
        written
    }
}

fn no_branch(data: &Data<'_>) -> Error {
    anyhow!("{} fits no branch of its union", data.kind())
}

fn number_kind(data: &Data<'_>) -> Option<NumberKind> {
    if let Data::Number(number) = data.plain() { Some(number.kind()) } else { None }
}

/// Whether the data is of this type by what its source knew, and does not merely fit it.
fn is_own_type(branch: &Type, data: &Data<'_>) -> bool {
    matches!(
        (&branch.shape, data.plain(), number_kind(data)),
        (Shape::String { .. }, Data::Text(_), _)
            | (Shape::Binary { size: None, meaning: Meaning::Bytes }, Data::Bytes(_), _)
            | (Shape::Integer { is_long: true, time: None }, _, Some(NumberKind::Long))
            | (Shape::Integer { time: Some(Time::Since1970(_)), .. }, _, Some(NumberKind::Timestamp { .. }))
            | (Shape::Integer { time: Some(Time::OfDay(_)), .. }, _, Some(NumberKind::TimeOfDay(_)))
            | (Shape::Float, _, Some(NumberKind::Float))
            | (Shape::Double, _, Some(NumberKind::Double))
            | (
                Shape::Binary { meaning: Meaning::Decimal { .. }, .. },
                _,
                Some(NumberKind::Decimal { .. } | NumberKind::Exact)
            )
    )
}

/// Lowest for the type that the data had, and highest for those that take what another would hold more exactly.
fn looseness(branch: &Type, data: &Data<'_>) -> u8 {
    match &branch.shape {
        // JSON has no other way to write an enum, so text goes to whichever comes first.
        Shape::String { .. } => 1,
        _ if is_own_type(branch, data) => 0,
        Shape::Double if number_kind(data) == Some(NumberKind::Computed) => 0,
        Shape::Binary { meaning: Meaning::Decimal { .. }, .. } => 1,
        Shape::Double => 2,
        Shape::Float | Shape::Binary { .. } => 3,
        _ => 1,
    }
}
