//! `builtin:rekey`: makes a new key of a record's fields, as ksqlDB's `PARTITION BY` does.

mod derive;
mod settings;

use std::collections::HashMap;

use wasm_router_sdk::__private::ONE_ARRAY;
use wasm_router_sdk::codec::{Codec, Data, Decoded, FieldWatch, Format, Path, avro};
use wasm_router_sdk::{Config, Context, Edits, Module, Record, Result, Verdict, bail, ensure, schemas};

use self::derive::Outline;
use self::settings::{KeyField, KeyFormat, NullField, Settings, Source, Tombstones};

struct Rekey {
    settings: Settings,
    fields: Vec<KeyField>,
    removed: Vec<Path>,
    key_format: KeyFormat,
    codec: Codec,
    avro: Codec,
    registered: Registered,
    watch: FieldWatch,
}

/// By subject, and the topic and the id of the schema that each was derived from.
#[derive(Default)]
struct Registered(HashMap<(String, String, i32), avro::Schema>);

impl Registered {
    fn get(
        &mut self,
        record: &Record,
        part: &str,
        source: &schemas::Schema,
        derive: impl FnOnce(&Outline) -> Result<String>,
    ) -> Result<&avro::Schema> {
        const MOST: usize = 2000;
        let key = (subject(record, part)?, record.topic().to_owned(), source.id);
        if !self.0.contains_key(&key) {
            let (text, subject) = (derive(&Outline::of(source)?)?, &key.0);
            let id =
                schemas::register(subject, "AVRO", &text).with_context(|| format!("cannot register `{subject}`"))?;
            let schema = avro::Schema::parse(schemas::Schema { id, text, format: "AVRO".into(), references: vec![] })?;
            if self.0.len() >= MOST {
                self.0.clear();
            }
            self.0.insert(key.clone(), schema);
        }
        Ok(&self.0[&key])
    }
}

fn subject(record: &Record, part: &str) -> Result<String> {
    let topic =
        record.destination().context("Avro is registered for the destination, and there is none; give `--to`")?;
    Ok(format!("{topic}-{part}"))
}

wasm_router_sdk::export!(
    impl Module for Rekey {
        fn configure(config: &Config) -> Result<Self> {
            let (settings, fields, key_format) = Settings::read(config)?;
            let (codec, avro) = (Codec::keeping_types(settings.format), Codec::new(Format::Avro));
            let mut removed = fields.iter().filter(|_| settings.remove_from_value).map(|it| it.path.clone()).collect();
            Path::order_for_removal(&mut removed);
            let mut watch = FieldWatch::default();
            for field in &fields {
                watch.add(field.path.selector().clone());
            }
            Ok(Self { settings, fields, removed, key_format, codec, avro, registered: Registered::default(), watch })
        }

        fn route(&mut self, record: &Record) -> Result<Verdict> {
            let source = match (self.settings.from, record.value()) {
                (_, None) if self.settings.tombstones == Tombstones::Discard => return Ok(Verdict::Discard),
                (Source::Value, None) => {
                    bail!("a tombstone has no fields for its new key; use `from: key`, or `tombstones: discard`")
                }
                (Source::Value, Some(value)) => self.codec.decode(value)?,
                (Source::Key, _) => match record.key() {
                    Some(key) => self.codec.decode(key).context("reading the key as a value")?,
                    None => Data::Null.into(),
                },
            };
            self.watch.observe_all(&source.data);
            // Hashed outright, so that no earlier edit and no partitioner places it otherwise.
            let edits = match self.key(record, &source)? {
                Some(key) => Edits::new().rewrite_key(record, Some(key.clone())).partition_by(key),
                None => Edits::new().rewrite_key(record, None).any_partition(),
            };
            Ok(Verdict::edit(match self.value(record, source)? {
                Some(value) if self.settings.format == Format::Json => edits.value(value),
                Some(value) => edits.rewrite_value(record, Some(value)),
                None => edits,
            }))
        }

        fn close(&mut self) {
            self.watch.close();
        }
    }
);

impl Rekey {
    fn key(&mut self, record: &Record, source: &Decoded<'_>) -> Result<Option<Vec<u8>>> {
        let Settings { name, namespace, null_field, .. } = &self.settings;
        let schema = match source.avro.as_ref().filter(|_| self.key_format == KeyFormat::Avro) {
            Some(written) => Some(self.registered.get(record, "key", written.schema.source(), |outline| {
                outline.key(&self.fields, name.as_deref(), namespace.as_deref())
            })?),
            None => None,
        };
        let mut entries = Vec::new();
        for KeyField { name, path } in &self.fields {
            // Avro leaves no field out, so there a missing one is a mistake in the config.
            let found = path.parts().iter().try_fold(&source.data, |data, part| match data.plain() {
                Data::Map(_) => data.field(part),
                _ => Some(&Data::Null),
            });
            ensure!(found.is_some() || source.avro.is_none(), "the Avro schema has no field `{path}`");
            let data = source.data.get(path).unwrap_or(&Data::Null);
            if *data == Data::Null && *null_field == NullField::Fail {
                let array = matches!(source.data, Data::List(_)).then(|| ONE_ARRAY.to_owned());
                let cause = array.or_else(|| path.selector().near_miss(&source.data)).map(|cause| format!("; {cause}"));
                bail!("the key's field `{path}` is null or missing{}", cause.unwrap_or_default());
            }
            entries.push((name.as_str().into(), data.clone()));
        }
        // With only some null, a null key would lose the others.
        if entries.iter().all(|(_, data)| *data == Data::Null) {
            return Ok(None);
        }
        Ok(Some(match (self.key_format, schema) {
            (KeyFormat::String, _) => entries[0].1.to_bytes().into_owned(),
            (KeyFormat::Json, _) => Data::Map(entries).to_json(),
            (KeyFormat::Avro, Some(schema)) => schema.encode(&Data::Map(entries), None)?,
            (KeyFormat::Avro, None) => {
                self.avro.encode_for(&Data::Map(entries), None, Some(&subject(record, "key")?))?
            }
        }))
    }

    /// `None` if its bytes stay.
    fn value(&mut self, record: &Record, source: Decoded<'_>) -> Result<Option<Vec<u8>>> {
        let Some(bytes) = record.value() else { return Ok(None) };
        let mut value = match self.settings.from {
            Source::Value => source,
            Source::Key if self.settings.format == Format::Avro => self.codec.decode(bytes)?,
            Source::Key => return Ok(None),
        };
        let removed = &self.removed;
        let mut is_changed = false;
        for path in removed {
            is_changed |= value.data.remove(path)?.is_some();
        }
        let Some(written) = &value.avro else {
            return is_changed.then(|| self.codec.encode_framed(&value.data, value.json_schema_id)).transpose();
        };

        let source = written.schema.source();
        let schema = self.registered.get(record, "value", source, |outline| {
            let paths: Vec<_> = removed.iter().map(Path::parts).collect();
            Ok(if paths.is_empty() && source.references.is_empty() {
                source.text.clone()
            } else {
                outline.value(&paths)
            })
        })?;
        (is_changed || schema.source().id != source.id).then(|| schema.encode(&value.data, Some(written))).transpose()
    }
}
