//! Warns of a field that is never there, which is most often a misspelt one.

use super::{Data, Selector, Step};
use crate::malformed::is_no_break_space;
use crate::warn;

/// How many records are searched for a field.
const RECORDS: u32 = 1000;
/// Likeness takes time for each pair of letters, and a map's names can be anything.
const MOST_NAMES: usize = 500;
const LONGEST_NAME: usize = 100;

/// The fields that a module looks for. Each gets at most one warning.
#[derive(Default)]
pub struct FieldWatch {
    fields: Vec<Watched>,
    /// The missing part of each path that it has warned of.
    reported: Vec<Vec<Step>>,
}

struct Watched {
    selector: Selector,
    is_open: bool,
    records: u32,
    /// How many steps lead to the furthest one that was missed.
    missed_at: Option<usize>,
    nearest: Option<Nearest>,
}

struct Nearest {
    likeness: f64,
    name: String,
}

enum Sighting<'d, 'a> {
    Found,
    /// A null or an empty list was in the way.
    Unknown,
    Missed {
        parent: &'d Data<'a>,
        name: &'d str,
        steps_left: usize,
    },
}

impl FieldWatch {
    /// Returns the field's number, for [`observe`](Self::observe).
    pub fn add(&mut self, selector: Selector) -> usize {
        self.fields.iter().position(|known| known.selector.steps == selector.steps).unwrap_or_else(|| {
            self.fields.push(Watched { selector, is_open: true, records: 0, missed_at: None, nearest: None });
            self.fields.len() - 1
        })
    }

    /// Whether it still searches for that field.
    pub fn is_open(&self, field: usize) -> bool {
        self.fields.get(field).is_some_and(|watched| watched.is_open)
    }

    pub fn observe(&mut self, field: usize, data: &Data<'_>) {
        let Some(watched) = self.fields.get_mut(field).filter(|watched| watched.is_open) else { return };
        watched.observe(data);
        if watched.records == RECORDS {
            watched.close(&mut self.reported);
        }
    }

    pub fn observe_all(&mut self, data: &Data<'_>) {
        for field in 0..self.fields.len() {
            self.observe(field, data);
        }
    }

    /// Ends the search early, for a run with fewer records.
    pub fn close(&mut self) {
        for watched in &mut self.fields {
            watched.close(&mut self.reported);
        }
    }
}

impl Watched {
    fn observe(&mut self, data: &Data<'_>) {
        self.records += 1;
        match look(data, &self.selector.steps) {
            Sighting::Found => self.is_open = false,
            Sighting::Unknown => {}
            Sighting::Missed { parent, name, steps_left } => {
                let depth = Some(self.selector.steps.len() - steps_left);
                if depth > self.missed_at {
                    (self.missed_at, self.nearest) = (depth, None);
                }
                let best = self.nearest.as_ref().map_or(-1.0, |nearest| nearest.likeness);
                if depth == self.missed_at
                    && let Some(nearer) = nearest(parent, name).filter(|nearest| nearest.likeness > best)
                {
                    self.nearest = Some(nearer);
                }
            }
        }
    }

    fn close(&mut self, reported: &mut Vec<Vec<Step>>) {
        let (true, Some(depth)) = (std::mem::take(&mut self.is_open), self.missed_at) else { return };
        let missing = self.selector.steps[..depth].to_vec();
        if !reported.contains(&missing) {
            reported.push(missing);
            let hint = self.nearest.as_ref().map(|nearest| format!("; {}", nearest.hint())).unwrap_or_default();
            let records = if self.records == 1 { "1 record".to_owned() } else { format!("{} records", self.records) };
            warn!("the field `{}` is missing from every record so far ({records}){hint}", self.selector);
        }
    }
}

fn look<'d, 'a>(data: &'d Data<'a>, steps: &'d [Step]) -> Sighting<'d, 'a> {
    let Some((step, rest)) = steps.split_first() else { return Sighting::Found };
    let part = match (data.plain(), step) {
        (Data::Null, _) => return Sighting::Unknown,
        (_, Step::Every) => {
            let mut sighting = Sighting::Unknown;
            for part in (0..data.part_count()).filter_map(|position| data.part(position)) {
                match look(part, rest) {
                    Sighting::Found => return Sighting::Found,
                    Sighting::Unknown => {}
                    missed => sighting = missed,
                }
            }
            return sighting;
        }
        (Data::List(items), Step::Named { name, .. }) if let Ok(index) = name.parse::<usize>() => {
            items.get(index).ok_or(name)
        }
        (_, Step::Named { name, .. }) => data.field(name).ok_or(name),
    };
    part.map_or_else(|name| Sighting::Missed { parent: data, name, steps_left: rest.len() }, |part| look(part, rest))
}

/// The name in `parent` that is most like `wanted`, or `wanted` itself one level down, as inside a wrapper.
fn nearest(parent: &Data<'_>, wanted: &str) -> Option<Nearest> {
    let Data::Map(entries) = parent.plain() else { return None };
    let lower = wanted.to_lowercase();
    let names = entries.iter().take(MOST_NAMES).filter(|(name, _)| name.len() <= LONGEST_NAME);
    let scored = names.map(|(name, data)| match strsim::normalized_damerau_levenshtein(&lower, &name.to_lowercase()) {
        likeness if likeness < 1.0 && data.field(wanted).is_some() => {
            Nearest { likeness: 0.9, name: format!("{name}.{wanted}") }
        }
        likeness => Nearest { likeness, name: name.to_string() },
    });
    scored.max_by(|a, b| a.likeness.total_cmp(&b.likeness))
}

impl Selector {
    /// For an error about a field that `data` lacks: a remark on a name in it that is much like the missing one.
    pub fn near_miss(&self, data: &Data<'_>) -> Option<String> {
        let Sighting::Missed { parent, name, .. } = look(data, &self.steps) else { return None };
        nearest(parent, name).filter(|nearest| nearest.likeness >= 0.5).map(|nearest| nearest.hint())
    }
}

impl Nearest {
    fn hint(&self) -> String {
        let oddity = if self.name.contains(is_no_break_space) { ", which holds a no-break space" } else { "" };
        format!("the nearest name seen is `{}`{oddity}", self.name)
    }
}
