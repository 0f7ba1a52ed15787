//! Changes fields inside a value.

use super::{Data, Path, Place, Selector, Step};
use crate::Result;

impl<'a> Data<'a> {
    /// Whether [`set`](Self::set) would do anything.
    pub fn has_parent_of(&mut self, path: &Path) -> Result<bool> {
        Ok(!path.selector().places(self)?.is_empty())
    }

    /// Replaces a field in its place, or adds it last. Under a parent that is absent or null, it does nothing.
    pub fn set(&mut self, path: &Path, data: Self) -> Result<()> {
        if let Some(place) = path.selector().places(self)?.first() {
            self.put(path.selector(), place, data);
        }
        Ok(())
    }

    pub fn remove(&mut self, path: &Path) -> Result<Option<Self>> {
        Ok(path.selector().places(self)?.first().and_then(|place| self.take(place)))
    }

    /// `None` for the place of a field that is absent.
    pub fn at(&self, place: &Place) -> Option<&Self> {
        place.parent.iter().try_fold(self, |data, &position| data.part(position))?.part(place.position?)
    }

    /// `place` is one that `selector` found. The new data assumes the types of the old.
    pub fn put(&mut self, selector: &Selector, place: &Place, mut data: Self) {
        let Some(parent) = self.parent_at(place) else { return };
        if let Some(old) = place.position.and_then(|position| parent.part_mut(position)) {
            data.assume_types_of(old);
            *old = data;
        } else if let (Self::Map(entries), Some(Step::Named { name, .. })) = (parent, selector.steps.last()) {
            entries.push((name.clone().into(), data));
        }
    }

    /// Removes the fields as if at once, so that removing one from a list does not move another.
    pub fn remove_all(&mut self, mut places: Vec<Place>) {
        places.sort_by(|a, b| (b.parent.len(), b).cmp(&(a.parent.len(), a)));
        places.dedup();
        for place in &places {
            self.take(place);
        }
    }

    fn take(&mut self, place: &Place) -> Option<Self> {
        let parent = self.parent_at(place)?;
        let position = place.position.filter(|&position| position < parent.part_count())?;
        match parent {
            Self::Map(entries) => Some(entries.remove(position).1),
            Self::List(items) => Some(items.remove(position)),
            _ => None,
        }
    }

    fn parent_at(&mut self, place: &Place) -> Option<&mut Self> {
        place.parent.iter().try_fold(self, |data, &position| data.part_mut(position)).map(Self::plain_mut)
    }

    /// How many elements or fields it has.
    pub fn part_count(&self) -> usize {
        match self.plain() {
            Self::Map(entries) => entries.len(),
            Self::List(items) => items.len(),
            _ => 0,
        }
    }

    /// An element or a field, by its position.
    pub fn part(&self, position: usize) -> Option<&Self> {
        match self.plain() {
            Self::Map(entries) => entries.get(position).map(|(_, data)| data),
            Self::List(items) => items.get(position),
            _ => None,
        }
    }

    fn part_mut(&mut self, position: usize) -> Option<&mut Self> {
        match self.plain_mut() {
            Self::Map(entries) => entries.get_mut(position).map(|(_, data)| data),
            Self::List(items) => items.get_mut(position),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::codec::json;

    fn changed(json: &str, change: impl Fn(&mut Data<'_>) -> Result<()>) -> Result<String> {
        let mut data = json::decode(json.as_bytes(), None)?;
        change(&mut data)?;
        Ok(String::from_utf8(data.to_json())?)
    }

    #[test]
    fn a_field_is_replaced_in_its_place_or_added_last_and_only_under_a_parent() {
        let set = |path: &str| {
            changed(r#"{"a":{"b":1,"c":[2]},"n":null}"#, |data| data.set(&path.parse()?, Data::Bool(true))).unwrap()
        };
        assert_eq!(set("a.b"), r#"{"a":{"b":true,"c":[2]},"n":null}"#);
        assert_eq!(set("a.c.0"), r#"{"a":{"b":1,"c":[true]},"n":null}"#);
        assert_eq!(set("a.d"), r#"{"a":{"b":1,"c":[2],"d":true},"n":null}"#);
        for path in ["n.x", "x.y", "a.c.1"] {
            assert_eq!(set(path), r#"{"a":{"b":1,"c":[2]},"n":null}"#);
        }
    }

    #[test]
    fn a_redaction_cannot_miss_a_repeated_or_a_buried_field() {
        let remove = |json| changed(json, |data| data.remove(&"a.ssn".parse()?).map(drop));
        assert_eq!(remove(r#"{"a":{"ssn":1},"a":{"ssn":2,"x":0,"\u0073sn":3}}"#).unwrap(), r#"{"a":{"x":0}}"#);
        assert!(remove(r#"{"a":[{"ssn":1}]}"#).is_err());
        assert!(remove(r#"{"a":"{\"ssn\":1}"}"#).is_err());
    }

    #[test]
    fn selectors_that_overlap_remove_each_field_once() {
        let removed = changed(r#"{"a":[{"b":[1,2,3]},{"b":[4,5]},{"b":[6]}],"?c":0}"#, |data| {
            let mut places = Vec::new();
            for selector in ["a[*].b[0]", "a[0].b[0]", "a[0].b[1]", "a[1]", "?c"] {
                places.extend(selector.parse::<Selector>()?.places(data)?);
            }
            data.remove_all(places);
            Ok(())
        });
        assert_eq!(removed.unwrap(), r#"{"a":[{"b":[3]},{"b":[]}]}"#);
    }
}
