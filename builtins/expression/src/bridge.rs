//! Carries a result out of CEL.

use std::borrow::Cow;

use cel::common::types::{
    CelBool, CelBytes, CelDouble, CelDuration, CelInt, CelList, CelOptional, CelString, CelTimestamp, CelUInt, Kind,
};
use cel::common::value::Val;
use wasm_router_sdk::codec::Data;
use wasm_router_sdk::{Result, bail, ensure};

use crate::sourced;

pub fn to_data(val: &dyn Val) -> Result<Data<'static>> {
    if let Some(data) = sourced::origin_of(val) {
        return data;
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
    if let Some(time) = val.downcast_ref::<CelTimestamp>().map(CelTimestamp::inner) {
        return Ok(Data::timestamp(time.timestamp_millis(), time.timestamp_subsec_nanos() % 1_000_000));
    } else if let Some(duration) = val.downcast_ref::<CelDuration>() {
        return Ok(Data::duration(duration.inner().num_milliseconds()));
    } else if let Some(optional) = val.downcast_ref::<CelOptional>() {
        return optional.option().map_or(Ok(Data::Null), to_data);
    } else if let Some(list) = val.downcast_ref::<CelList>() {
        return list.inner().iter().map(|item| to_data(&**item)).collect::<Result<_>>().map(Data::List);
    } else if let (Some(names), Some(fields)) = (val.as_iterable(), val.as_indexer()) {
        let (mut names, mut entries) = (names.iter(), Vec::new());
        while let Some(name) = names.next() {
            let text = String::from_utf8_lossy(&to_data(name)?.to_bytes()).into_owned();
            entries.push((Cow::Owned(text), to_data(fields.get(name)?.as_ref())?));
        }
        let (count, map) = (entries.len(), Data::map(entries));
        ensure!(map.part_count() == count, "it makes a map with a name twice");
        return Ok(map);
    }
    match val.get_type().kind() {
        Kind::NullType => Ok(Data::Null),
        _ => bail!("it gives a value of the type `{}`, which cannot be written", val.get_type().name()),
    }
}
