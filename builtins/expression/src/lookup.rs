//! `lookup(table, key)`: finds a key in one of the config's tables, and reads its value in the table's format.

use std::borrow::Cow;
use std::cell::RefCell;
use std::rc::Rc;

use cel::common::ast::Expr;
use cel::common::types::{DYN_TYPE, STRING_TYPE};
use cel::common::value::CowVal;
use cel::{Env, ExecutionError, IdedExpr};
use serde::Deserialize;
use wasm_router_sdk::codec::protobuf::Proto;
use wasm_router_sdk::codec::{Codec, Data, Format};
use wasm_router_sdk::{Context, Result, bail, tables};

use crate::functions::{self, Answer, Arguments};
use crate::sourced;

pub const LOOKUP: &str = "lookup";

pub struct Table {
    name: String,
    codec: Codec,
}

#[derive(Deserialize)]
struct Settings {
    format: Format,
    proto: Option<Proto>,
}

thread_local! {
    /// The interpreter's functions are plain pointers, which can hold nothing.
    static OPEN: RefCell<Vec<Rc<Table>>> = RefCell::default();
}

impl Table {
    pub fn named(name: &str) -> Result<Rc<Self>> {
        OPEN.with_borrow_mut(|open| {
            if let Some(table) = open.iter().find(|table| table.name == name) {
                return Ok(Rc::clone(table));
            }
            let Settings { format, proto } = tables::settings(name)?.parse()?;
            let codec = Codec::keeping_types(format).with_proto("proto", proto.as_ref());
            let codec = codec.with_context(|| format!("the table `{name}`"))?;
            Ok(Rc::clone(open.push_mut(Rc::new(Self { name: name.to_owned(), codec }))))
        })
    }

    pub fn format(&self) -> Format {
        self.codec.format()
    }

    pub fn prefetch<'k>(&self, keys: impl Iterator<Item = &'k [u8]>) {
        // Only a table that is not there is an error, and this one is.
        let _ = tables::prefetch(&self.name, keys);
    }

    /// Gives `read` the key's value, or null. With `names`, it may lack the other top-level fields.
    pub fn with_value<T>(
        &self,
        key: &Data<'_>,
        names: Option<&[String]>,
        read: impl FnOnce(Data<'_>) -> T,
    ) -> Result<T> {
        let value = key_bytes(key)?.map(|key| tables::lookup(&self.name, key)).transpose()?.flatten();
        let Some(value) = value else { return Ok(read(Data::Null)) };
        let decoded = match names {
            Some(names) => self.codec.decode_some(&value, names),
            None => self.codec.decode(&value),
        };
        let context = || format!("an entry of the table `{}` does not fit the table's `format`", self.name);
        Ok(read(decoded.with_context(context)?.data))
    }
}

/// No table has a null key.
fn key_bytes<'a>(key: &'a Data<'_>) -> Result<Option<Cow<'a, [u8]>>> {
    match key.plain() {
        Data::Null => Ok(None),
        Data::Text(_) | Data::Bytes(_) => Ok(Some(key.to_bytes())),
        // The interpreter reads it as 0.
        Data::Number(_) if *key.to_bytes() == *b"-0" => Ok(Some(Cow::Borrowed(b"0"))),
        Data::Number(number) if number.is_integer() => Ok(Some(key.to_bytes())),
        Data::Number(_) => bail!("its key is a number that is not written as a whole one; convert it with `int()`"),
        other => bail!("its key is {}, and not text, bytes or a whole number", other.kind()),
    }
}

pub fn is_call(tree: &IdedExpr) -> bool {
    matches!(&tree.expr, Expr::Call(call) if call.func_name == LOOKUP)
}

pub fn add(env: &mut Env) -> Result<(), cel::DeclarationError> {
    env.add_overload(LOOKUP, LOOKUP, vec![STRING_TYPE, DYN_TYPE], lookup)
}

fn lookup<'b, 'v>(arguments: Arguments<'b, 'v>) -> Answer<'b, 'v> {
    let key = functions::data(LOOKUP, arguments[1].as_ref())?;
    let table = Table::named(functions::text(&arguments, 0));
    let value = table.and_then(|table| table.with_value(&key, None, sourced::owned_val));
    value.map(CowVal::Owned).map_err(|error| ExecutionError::function_error(LOOKUP, format!("{error:#}")))
}
