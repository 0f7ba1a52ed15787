//! Carries data into CEL.
//!
//! CEL's maps have no order, its numbers no digits, and nothing has the name of a type. So such data goes
//! in as a `Sourced`, which acts as CEL's own value and still knows what it was made from. Its parts are
//! converted when they are first read, and its clones share them, so a macro can read a record for each item.

use std::any::Any;
use std::borrow::Cow;
use std::cmp::Ordering;
use std::collections::HashMap;
use std::sync::{Arc, Mutex, OnceLock};

use cel::ExecutionError;
use cel::common::traits::{
    Adder, Comparer, Container, Divider, Indexer, Iterable, Modder, Multiplier, Negator, Sizer, Subtractor, Zeroer,
};
use cel::common::types::{
    CelBool, CelBytes, CelDouble, CelInt, CelList, CelMap, CelMapKey, CelNull, CelString, CelUInt, DYN_TYPE, NULL_TYPE,
    Type,
};
use cel::common::value::{Builtin, BuiltinRef, CowVal, StaticVal, Val};
use wasm_router_sdk::Result;
use wasm_router_sdk::codec::{Data, Number, NumberKind};

use crate::{bridge, decimals};

type Boxed<'v> = Box<dyn Val + 'v>;

/// A number as CEL takes it.
#[derive(Clone, Copy)]
pub enum Numeric {
    Int(i64),
    UInt(u64),
    Double(f64),
}

impl Numeric {
    #[inline]
    pub fn of(number: &Number<'_>) -> Self {
        let exact = number.as_i64().map(Self::Int).or_else(|| number.as_u64().map(Self::UInt));
        exact.unwrap_or_else(|| Self::Double(number.as_f64()))
    }
}

pub fn val<'v>(data: &'v Data<'v>) -> Boxed<'v> {
    match data {
        Data::Text(text) => Box::new(CelString::from(&**text)),
        Data::Bytes(bytes) => Box::new(CelBytes::from(&**bytes)),
        _ => convert(Cow::Borrowed(data)),
    }
}

pub fn owned_val<'v>(data: Data<'_>) -> Boxed<'v> {
    convert(Cow::Owned(data.into_owned()))
}

fn convert<'v>(data: Cow<'v, Data<'v>>) -> Boxed<'v> {
    let loses_nothing = match &*data {
        Data::Number(number) => number.kind() == NumberKind::Plain && number.as_i64().is_some(),
        other => matches!(other, Data::Null | Data::Bool(_) | Data::Text(_) | Data::Bytes(_)),
    };
    if loses_nothing { scalar(&data) } else { Sourced::boxed(Origin::Data(data), OnceLock::new(), OnceLock::new()) }
}

fn scalar<'v>(data: &Data<'_>) -> Boxed<'v> {
    match data {
        Data::Bool(boolean) => Box::new(CelBool::from(*boolean)),
        Data::Text(text) => Box::new(CelString::from(text.to_string())),
        Data::Bytes(bytes) | Data::Extension(_, bytes) => Box::new(CelBytes::from(bytes.to_vec())),
        Data::Number(number) => match Numeric::of(number) {
            Numeric::Int(number) => Box::new(CelInt::from(number)),
            Numeric::UInt(number) => Box::new(CelUInt::from(number)),
            Numeric::Double(number) => Box::new(CelDouble::from(number)),
        },
        _ => Box::new(CelNull),
    }
}

/// A map that is visited and written in the order of `names`.
pub fn ordered_map<'v>(map: CelMap<'v>, names: Vec<Boxed<'v>>) -> Boxed<'v> {
    Sourced::boxed(Origin::Literal, OnceLock::from(Box::new(map) as Boxed<'v>), OnceLock::from(CelList::from(names)))
}

/// `new` as it is, but written as data that has taken the place of `old`.
pub fn in_place_of<'v>(old: Data<'static>, new: Boxed<'v>) -> Boxed<'v> {
    Sourced::boxed(Origin::InPlaceOf(old), OnceLock::from(new), OnceLock::new())
}

/// The data that a value stands for, if it knows.
pub fn origin_of(val: &dyn Val) -> Option<Result<Data<'static>>> {
    let probe = Probe::default();
    val.equals(&probe);
    probe.0.into_inner().ok()?
}

/// A `Val` that borrows cannot be downcast. A `Sourced` that is compared with this leaves its data in it.
#[derive(Debug, Default)]
struct Probe(Mutex<Option<Result<Data<'static>>>>);

impl StaticVal for Probe {}

impl Val for Probe {
    fn get_type(&self) -> &Type {
        Self::cel_type()
    }

    fn cel_type() -> &'static Type {
        &NULL_TYPE
    }

    fn clone_as_boxed<'v>(&self) -> Boxed<'v> {
        Box::new(Self::default())
    }

    fn as_any(&self) -> Option<&dyn Any> {
        Some(self)
    }
}

#[derive(Clone, Debug)]
struct Sourced<'v>(Arc<Node<'v>>);

#[derive(Debug)]
struct Node<'v> {
    origin: Origin<'v>,
    /// CEL's own value.
    plain: OnceLock<Boxed<'v>>,
    /// Of a map, in order.
    names: OnceLock<CelList<'v>>,
}

#[derive(Debug)]
enum Origin<'v> {
    Data(Cow<'v, Data<'v>>),
    Literal,
    InPlaceOf(Data<'static>),
}

impl<'v> Sourced<'v> {
    fn boxed(origin: Origin<'v>, plain: OnceLock<Boxed<'v>>, names: OnceLock<CelList<'v>>) -> Boxed<'v> {
        Box::new(Self(Arc::new(Node { origin, plain, names })))
    }

    fn plain(&self) -> &(dyn Val + 'v) {
        let made = self.0.plain.get_or_init(|| match &self.0.origin {
            Origin::Data(Cow::Borrowed(data)) => unfold(data.plain(), |name| name.into(), val),
            Origin::Data(data) => unfold(data.plain(), |name| name.to_owned().into(), |part| owned_val(part.clone())),
            Origin::Literal | Origin::InPlaceOf(_) => Box::new(CelNull),
        });
        &**made
    }

    fn names(&self) -> Option<&CelList<'v>> {
        let Origin::Data(data) = &self.0.origin else { return self.0.names.get() };
        let Data::Map(entries) = data.plain() else { return None };
        let names = entries.iter().map(|(name, _)| Box::new(CelString::from(name.to_string())) as Boxed<'v>);
        Some(self.0.names.get_or_init(|| names.collect::<Vec<_>>().into()))
    }

    fn data(&self) -> Option<Result<Data<'static>>> {
        match &self.0.origin {
            Origin::Data(data) => Some(Ok(Data::clone(data).into_owned())),
            Origin::Literal => None,
            Origin::InPlaceOf(old) => Some(bridge::to_data(self.plain()).map(|mut new| {
                new.assume_types_of(old);
                new
            })),
        }
    }
}

fn unfold<'d, 'v>(
    data: &'d Data<'d>,
    key: impl Fn(&'d str) -> CelMapKey<'v>,
    part: impl Fn(&'d Data<'d>) -> Boxed<'v>,
) -> Boxed<'v> {
    match data {
        Data::Map(entries) => Box::new(CelMap::from(
            entries.iter().map(|(name, data)| (key(name), part(data))).collect::<HashMap<_, _>>(),
        )),
        Data::List(items) => Box::new(CelList::from(items.iter().map(part).collect::<Vec<_>>())),
        other => scalar(other),
    }
}

impl Indexer for Sourced<'_> {
    fn get<'b, 'v>(&'b self, index: &dyn Val) -> Result<CowVal<'b, 'v>, ExecutionError>
    where
        Self: 'v,
    {
        self.plain().as_indexer().ok_or(ExecutionError::MissingArgumentOrTarget)?.get(index)
    }

    fn steal<'v>(self: Box<Self>, index: &dyn Val) -> Result<Boxed<'v>, ExecutionError>
    where
        Self: 'v,
    {
        self.get(index).map(CowVal::into_owned)
    }
}

macro_rules! delegate {
    ($($borrowing:ident: $lender:ident),*; $($plain:ident: $ability:ident),*) => {
        $(fn $borrowing<'b, 'v>(&'b self) -> Option<&'b (dyn $lender + 'v)> where Self: 'v {
            self.plain().$borrowing()
        })*
        $(fn $plain(&self) -> Option<&dyn $ability> {
            self.plain().$plain()
        })*
    };
}

impl Val for Sourced<'_> {
    delegate!(
        as_adder: Adder, as_divider: Divider, as_indexer: Indexer, as_modder: Modder, as_multiplier: Multiplier,
        as_negator: Negator, as_subtractor: Subtractor;
        as_any: Any, as_comparer: Comparer, as_container: Container, as_sizer: Sizer, as_zeroer: Zeroer
    );

    fn get_type(&self) -> &Type {
        self.plain().get_type()
    }

    fn cel_type() -> &'static Type {
        &DYN_TYPE
    }

    fn as_iterable<'b, 'v>(&'b self) -> Option<&'b (dyn Iterable + 'v)>
    where
        Self: 'v,
    {
        match self.names() {
            Some(names) => Some(names),
            None => self.plain().as_iterable(),
        }
    }

    fn into_indexer<'v>(self: Box<Self>) -> Option<Box<dyn Indexer + 'v>>
    where
        Self: 'v,
    {
        Some(self)
    }

    fn as_builtin<'b, 'v>(&'b self) -> BuiltinRef<'b, 'v>
    where
        Self: 'v,
    {
        self.plain().as_builtin()
    }

    fn into_builtin<'v>(self: Box<Self>) -> Option<Builtin<'v>>
    where
        Self: 'v,
    {
        let plain: Boxed<'v> = self.plain().clone_as_boxed();
        plain.into_builtin()
    }

    fn equals(&self, other: &dyn Val) -> bool {
        let Some(mut slot) = other.downcast_ref::<Probe>().and_then(|probe| probe.0.lock().ok()) else {
            // Decimals that differ can have the same nearest double.
            return self.plain().equals(other) && decimals::compare(self, other).is_none_or(Ordering::is_eq);
        };
        *slot = self.data();
        false
    }

    fn clone_as_boxed<'v>(&self) -> Boxed<'v>
    where
        Self: 'v,
    {
        Box::new(self.clone())
    }
}
