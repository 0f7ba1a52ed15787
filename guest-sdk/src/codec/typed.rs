//! The names of types, which decide between the branches of a union.
//!
//! Two branches can hold the same data, as `Debit {amount}` and `Credit {amount}` do. So the name
//! travels with the data, wherever an edit or an expression moves it.

use std::any::Any;
use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;

use super::Data;

/// Data with the type that its source gave it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Typed<'a> {
    pub name: TypeName,
    pub data: Data<'a>,
    /// It has only taken the place of data with this type, and need not fit it.
    pub is_assumed: bool,
    /// The fields of a Protobuf message that its schema does not name, as they were read.
    pub(super) unknown_fields: Vec<u8>,
}

#[derive(Clone, Debug)]
pub struct TypeName {
    pub(super) own: Arc<str>,
    /// The branches of the union that it was read from. The others are what it is known not to be.
    pub(super) union: Option<Arc<[Arc<str>]>>,
    /// The type itself, in a format whose values carry their schemas.
    #[cfg_attr(not(feature = "connect"), expect(dead_code))]
    pub(super) definition: Option<Arc<dyn Any + Send + Sync>>,
}

impl PartialEq for TypeName {
    fn eq(&self, other: &Self) -> bool {
        self.own == other.own && self.union == other.union
    }
}

impl Eq for TypeName {}

impl TypeName {
    pub fn as_str(&self) -> &str {
        &self.own
    }
}

impl From<&str> for TypeName {
    fn from(name: &str) -> Self {
        Self { own: name.into(), union: None, definition: None }
    }
}

impl<'a> Data<'a> {
    pub fn with_type(self, name: TypeName) -> Self {
        let data = if let Self::Typed(typed) = self { typed.data } else { self };
        Self::Typed(Box::new(Typed { name, data, is_assumed: false, unknown_fields: Vec::new() }))
    }

    /// Without the name of its type. What is inside it may have names of its own.
    #[inline(always)]
    pub fn plain(&self) -> &Self {
        if let Self::Typed(typed) = self { &typed.data } else { self }
    }

    /// The name that its source gave its type, unless it has only assumed it.
    pub fn own_type(&self) -> Option<&TypeName> {
        if let Self::Typed(typed) = self { (!typed.is_assumed).then_some(&typed.name) } else { None }
    }

    pub fn plain_mut(&mut self) -> &mut Self {
        if let Self::Typed(typed) = self { &mut typed.data } else { self }
    }

    pub(super) fn forget_types(&mut self) {
        if let Self::Typed(typed) = self {
            *self = std::mem::replace(&mut typed.data, Self::Null);
        }
        match self {
            Self::List(items) => items.iter_mut().for_each(Self::forget_types),
            Self::Map(entries) => entries.iter_mut().for_each(|(_, data)| data.forget_types()),
            _ => {}
        }
    }

    /// Whether it, or anything inside it, has the name of a type.
    pub fn has_types(&self) -> bool {
        match self {
            Self::Typed(_) => true,
            Self::List(items) => items.iter().any(Self::has_types),
            Self::Map(entries) => entries.iter().any(|(_, data)| data.has_types()),
            _ => false,
        }
    }

    /// For data that takes the place of `old`: each part with no type of its own assumes that of the part it replaces.
    /// A list's elements assume nothing, because any of them may have moved.
    pub fn assume_types_of(&mut self, old: &Data<'_>) {
        self.take_types_of(old, false);
    }

    /// For data that is `original` without the names of its types, and has perhaps been edited since.
    pub(super) fn with_types_of(&self, original: Option<&Data<'_>>) -> Cow<'_, Self> {
        let mut typed = Cow::Borrowed(self);
        if let Some(original) = original {
            typed.to_mut().take_types_of(original, true);
        }
        typed
    }

    fn take_types_of(&mut self, old: &Data<'_>, is_copy: bool) {
        match (&mut *self, old.plain()) {
            (Self::Typed(_) | Self::Null, _) => return,
            (Self::Map(entries), Data::Map(old)) if old.iter().any(|(_, data)| data.has_types()) => {
                let old: HashMap<&str, _> = old.iter().map(|(name, data)| (&**name, data)).collect();
                for (name, data) in entries {
                    if let Some(old) = old.get(&**name) {
                        data.take_types_of(old, is_copy);
                    }
                }
            }
            (Self::List(items), Data::List(old)) if is_copy => restore_element_types(items, old),
            _ => {}
        }
        if let Data::Typed(old) = old {
            let data = std::mem::replace(self, Self::Null);
            let is_as_read = is_copy && matches!(data, Self::Text(_)) && data == old.data;
            let unknown_fields = if is_copy { old.unknown_fields.clone() } else { Vec::new() };
            *self =
                Self::Typed(Box::new(Typed { name: old.name.clone(), data, is_assumed: !is_as_read, unknown_fields }));
        }
    }
}

/// Elements that have moved are found by their content. One that could be either of two gets no type.
fn restore_element_types(items: &mut [Data<'_>], old: &[Data<'_>]) {
    if items.iter().all(|item| matches!(item, Data::Typed(_) | Data::Null)) || !old.iter().any(Data::has_types) {
        return;
    }
    let (contents, old_contents) = (contents_of(items), contents_of(old));
    let is_reordered = contents != old_contents && sorted(&contents) == sorted(&old_contents);
    if items.len() == old.len() && !is_reordered {
        for (item, old) in items.iter_mut().zip(old) {
            item.take_types_of(old, true);
        }
        return;
    }
    let mut by_content = HashMap::new();
    for (content, element) in old_contents.iter().zip(old) {
        let same = by_content.entry(content).or_insert(Some(element));
        *same = same.filter(|same| *same == element);
    }
    for (item, content) in items.iter_mut().zip(&contents) {
        if let Some(Some(old)) = by_content.get(content) {
            item.take_types_of(old, true);
        }
    }
}

fn contents_of(items: &[Data<'_>]) -> Vec<Vec<u8>> {
    items.iter().map(Data::to_json).collect()
}

fn sorted(contents: &[Vec<u8>]) -> Vec<&Vec<u8>> {
    let mut sorted: Vec<_> = contents.iter().collect();
    sorted.sort();
    sorted
}
