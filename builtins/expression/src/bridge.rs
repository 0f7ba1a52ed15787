//! Carries data into CEL and out again.
//!
//! CEL's maps have no order and its numbers no digits. So a map or an inexact number goes in as a
//! `Sourced`, which acts as CEL's own type and still knows what it was made from.

use std::any::Any;
use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::{Mutex, OnceLock};

use cel::ExecutionError;
use cel::common::traits::{
    Adder, Comparer, Container, Divider, Indexer, Iterable, Multiplier, Negator, Sizer, Subtractor, Zeroer,
};
use cel::common::types::{
    CelBool, CelBytes, CelDouble, CelDuration, CelInt, CelList, CelMap, CelMapKey, CelNull, CelOptional, CelString,
    CelTimestamp, CelUInt, DOUBLE_TYPE, Kind, MAP_TYPE, NULL_TYPE, Type,
};
use cel::common::value::{BuiltinRef, CowVal, StaticVal, Val};
use wasm_router_sdk::codec::{Data, Number};
use wasm_router_sdk::{Result, bail};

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

pub fn val<'v>(data: &'v Data<'v>) -> Box<dyn Val + 'v> {
    convert(Cow::Borrowed(data))
}

pub fn owned_val<'v>(data: Data<'_>) -> Box<dyn Val + 'v> {
    convert(Cow::Owned(data.into_owned()))
}

fn convert<'v>(data: Cow<'v, Data<'v>>) -> Box<dyn Val + 'v> {
    match (&data, &*data) {
        (Cow::Borrowed(Data::Text(text)), _) => Box::new(CelString::from(&**text)),
        (Cow::Borrowed(Data::List(items)), _) => Box::new(CelList::from(items.iter().map(val).collect::<Vec<_>>())),
        (_, Data::Text(text)) => Box::new(CelString::from(text.to_string())),
        (_, Data::List(items)) => Box::new(CelList::from(items.iter().cloned().map(owned_val).collect::<Vec<_>>())),
        (_, Data::Bool(boolean)) => Box::new(CelBool::from(*boolean)),
        (_, Data::Bytes(bytes) | Data::Extension(_, bytes)) => Box::new(CelBytes::from(bytes.to_vec())),
        (_, Data::Number(number)) => match Numeric::of(number) {
            Numeric::Int(number) => Box::new(CelInt::from(number)),
            Numeric::UInt(number) => Box::new(CelUInt::from(number)),
            Numeric::Double(_) => Box::new(Sourced { data, plain: OnceLock::new() }),
        },
        (_, Data::Map(_)) => Box::new(Sourced { data, plain: OnceLock::new() }),
        _ => Box::new(CelNull),
    }
}

/// `map_literals` gives maps that the expression made their order back.
pub fn to_data<'a>(val: &dyn Val, map_literals: &[Vec<String>]) -> Result<Data<'a>> {
    let probe = Probe::default();
    val.equals(&probe);
    if let Ok(Some(data)) = probe.0.into_inner() {
        return Ok(data);
    }
    macro_rules! scalars {
        ($($kind:ty => $convert:expr),*) => {
            $(if let Some(scalar) = val.downcast_ref::<$kind>() {
                return Ok($convert(scalar.inner().to_owned()));
            })*
        };
    }
    scalars!(
        CelString => Data::from, CelInt => Data::from, CelUInt => Data::from, CelDouble => Data::from,
        CelBool => Data::Bool, CelBytes => |bytes: Vec<u8>| Data::Bytes(bytes.into())
    );
    if let Some(time) = val.downcast_ref::<CelTimestamp>() {
        return Ok(time.inner().timestamp_millis().into());
    } else if let Some(duration) = val.downcast_ref::<CelDuration>() {
        return Ok(duration.inner().num_milliseconds().into());
    } else if let Some(optional) = val.downcast_ref::<CelOptional>() {
        return optional.option().map_or(Ok(Data::Null), |inner| to_data(inner, map_literals));
    } else if let Some(list) = val.downcast_ref::<CelList>() {
        return list.inner().iter().map(|item| to_data(&**item, map_literals)).collect::<Result<_>>().map(Data::List);
    } else if let Some(map) = val.downcast_ref::<CelMap>() {
        return map_data(map, map_literals);
    }
    match val.get_type().kind() {
        Kind::NullType => Ok(Data::Null),
        _ => bail!("it gives a value of the type `{}`, which cannot be written", val.get_type().name()),
    }
}

fn map_data<'a>(map: &CelMap<'_>, map_literals: &[Vec<String>]) -> Result<Data<'a>> {
    let entries = map.inner().iter().map(|(name, val)| {
        let name = String::from_utf8_lossy(&to_data(name.inner(), &[])?.to_bytes()).into_owned();
        Ok((Cow::Owned(name), to_data(&**val, map_literals)?))
    });
    let mut entries: Vec<(Cow<'a, str>, _)> = entries.collect::<Result<_>>()?;
    let shared = |names: &Vec<String>| entries.iter().filter(|(name, _)| names.iter().any(|it| it == name)).count();
    let order = map_literals.iter().min_by_key(|names| (entries.len() - shared(names), names.len()));
    let place = |name: &str| order.and_then(|names| names.iter().position(|it| it == name)).unwrap_or(usize::MAX);
    entries.sort_by(|(a, _), (b, _)| (place(a), a).cmp(&(place(b), b)));
    Ok(Data::map(entries))
}

/// A `Val` that borrows cannot be downcast. A `Sourced` that is compared with this leaves its data in it.
#[derive(Debug, Default)]
struct Probe(Mutex<Option<Data<'static>>>);

impl StaticVal for Probe {}

impl Val for Probe {
    fn get_type(&self) -> &Type {
        Self::cel_type()
    }

    fn cel_type() -> &'static Type {
        &NULL_TYPE
    }

    fn clone_as_boxed<'v>(&self) -> Box<dyn Val + 'v> {
        Box::new(Self::default())
    }

    fn as_any(&self) -> Option<&dyn Any> {
        Some(self)
    }
}

#[derive(Debug)]
struct Sourced<'v> {
    data: Cow<'v, Data<'v>>,
    /// CEL's own map or double. Reading one field does not need it.
    plain: OnceLock<Box<dyn Val + 'v>>,
}

impl<'v> Sourced<'v> {
    fn plain(&self) -> &(dyn Val + 'v) {
        let made = self.plain.get_or_init(|| match &*self.data {
            Data::Map(entries) => {
                let fields = entries.iter().enumerate();
                let fields = fields.map(|(index, (name, _))| (CelMapKey::from(name.to_string()), self.child(index)));
                Box::new(CelMap::from(fields.collect::<HashMap<_, _>>()))
            }
            Data::Number(number) => Box::new(CelDouble::from(number.as_f64())),
            _ => Box::new(CelNull),
        });
        &**made
    }

    fn child(&self, index: usize) -> Box<dyn Val + 'v> {
        match self.data {
            Cow::Borrowed(Data::Map(entries)) => val(&entries[index].1),
            Cow::Owned(Data::Map(ref entries)) => convert(Cow::Owned(entries[index].1.clone())),
            _ => Box::new(CelNull),
        }
    }

    fn field(&self, index: &dyn Val) -> Result<Box<dyn Val + 'v>, ExecutionError> {
        let name = index.downcast_ref::<CelString>().map(CelString::inner);
        let entries = if let Data::Map(entries) = &*self.data { &entries[..] } else { &[] };
        let place = entries.iter().position(|(known, _)| Some(&**known) == name);
        place.map(|place| self.child(place)).ok_or_else(|| ExecutionError::no_such_key(name.unwrap_or_default()))
    }

    fn is_map(&self) -> bool {
        matches!(*self.data, Data::Map(_))
    }
}

impl Indexer for Sourced<'_> {
    fn get<'b, 'v>(&'b self, index: &dyn Val) -> Result<CowVal<'b, 'v>, ExecutionError>
    where
        Self: 'v,
    {
        Ok(CowVal::Owned(self.field(index)?))
    }

    fn steal<'v>(self: Box<Self>, index: &dyn Val) -> Result<Box<dyn Val + 'v>, ExecutionError>
    where
        Self: 'v,
    {
        self.field(index).map(|val| val as Box<dyn Val + 'v>)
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
        as_adder: Adder, as_divider: Divider, as_iterable: Iterable, as_multiplier: Multiplier, as_negator: Negator,
        as_subtractor: Subtractor;
        as_any: Any, as_comparer: Comparer, as_container: Container, as_sizer: Sizer, as_zeroer: Zeroer
    );

    fn get_type(&self) -> &Type {
        if self.is_map() { &MAP_TYPE } else { &DOUBLE_TYPE }
    }

    fn cel_type() -> &'static Type {
        &MAP_TYPE
    }

    fn as_indexer<'b, 'v>(&'b self) -> Option<&'b (dyn Indexer + 'v)>
    where
        Self: 'v,
    {
        self.is_map().then_some(self)
    }

    fn into_indexer<'v>(self: Box<Self>) -> Option<Box<dyn Indexer + 'v>>
    where
        Self: 'v,
    {
        self.is_map().then_some(self)
    }

    fn as_builtin<'b, 'v>(&'b self) -> BuiltinRef<'b, 'v>
    where
        Self: 'v,
    {
        self.plain().as_builtin()
    }

    fn equals(&self, other: &dyn Val) -> bool {
        match other.downcast_ref::<Probe>().and_then(|probe| probe.0.lock().ok()) {
            Some(mut slot) => slot.replace((*self.data).clone().into_owned()).is_some(),
            None => self.plain().equals(other),
        }
    }

    fn clone_as_boxed<'v>(&self) -> Box<dyn Val + 'v>
    where
        Self: 'v,
    {
        Box::new(Self { data: self.data.clone(), plain: OnceLock::new() })
    }
}
