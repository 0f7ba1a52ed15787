//! `builtin:rekey`: makes a new key of a record's fields, as ksqlDB's `PARTITION BY` does.

mod settings;

use wasm_router_derive::{Derived, NamedField};
use wasm_router_sdk::__private::ONE_ARRAY;
use wasm_router_sdk::codec::{
    Codec, Data, Decoded, Encoded, FieldWatch, Format, Origin, Part, Path, Schema, Subjects, Target,
};
use wasm_router_sdk::{Config, Context, Edits, Module, Record, Result, Verdict, bail, ensure};

use self::settings::{KeyFormat, NullField, Settings, Source, Tombstones};

struct Rekey {
    settings: Settings,
    fields: Vec<NamedField>,
    removed: Vec<Path>,
    key_format: KeyFormat,
    codec: Codec,
    key_codec: Codec,
    keys: Derived,
    values: Derived,
    watch: FieldWatch,
}

wasm_router_sdk::export!(
    impl Module for Rekey {
        fn configure(config: &Config) -> Result<Self> {
            let (settings, fields, key_format) = Settings::read(config)?;
            let codec = Codec::keeping_types(settings.format).with_proto("proto", settings.proto.as_ref())?;
            let key_codec = Codec::new(key_format.format()).converting().with_proto("key_proto", settings.key_proto.as_ref())?;
            let key_codec = key_codec.with_subjects(Subjects { strategy: settings.key_subject_strategy, record_name: None });
            let mut removed = fields.iter().filter(|_| settings.remove_from_value).map(|it| it.path.clone()).collect();
            Path::order_for_removal(&mut removed);
            let mut watch = FieldWatch::default();
            for field in &fields {
                watch.add(field.path.selector().clone());
            }
            let (keys, values) = (Derived::new(settings.key_subject_strategy), Derived::new(settings.subject_strategy));
            Ok(Self { settings, fields, removed, key_format, codec, key_codec, keys, values, watch })
        }

        fn route(&mut self, record: &Record) -> Result<Verdict> {
            let source = match (self.settings.from, record.value()) {
                (_, None) if self.settings.tombstones == Tombstones::Discard => {
                    wasm_router_sdk::explain!("it is a tombstone, and `tombstones` is `discard`");
                    return Ok(Verdict::Discard);
                }
                (Source::Value, None) => {
                    bail!("a tombstone has no fields for its new key; use `from: key`, or `tombstones: discard`")
                }
                (Source::Value, Some(_)) => self.codec.read(record, Part::Value)?,
                (Source::Key, _) => self.codec.read(record, Part::Key).context("reading the key as a value")?,
            };
            self.watch.observe_all(&source.data);
            // Hashed outright, so that no earlier edit and no partitioner places it otherwise.
            let edits = match self.key(record, &source)? {
                Some(key) => Edits::new().rewrite(record, key.clone()).partition_by(key.bytes),
                None => Edits::new().replace(record, Part::Key, None).any_partition(),
            };
            Ok(Verdict::edit(match self.value(record, source)? {
                Some(value) => edits.rewrite(record, value),
                None => edits,
            }))
        }

        fn close(&mut self) {
            self.watch.close();
        }
    }
);

impl Rekey {
    fn key(&mut self, record: &Record, source: &Decoded<'_>) -> Result<Option<Encoded>> {
        let (Settings { name, namespace, null_field, .. }, target) =
            (&self.settings, Target::key(record.destination()));
        let is_derived =
            self.key_codec.uses_registry() && (self.key_format != KeyFormat::Avro || source.avro.is_some());
        let schema = match source.origin.schema().filter(|_| is_derived) {
            Some(schema) => Some(self.keys.get(source, target, || {
                let own_name = source.origin.record_name().unwrap_or_default();
                wasm_router_derive::key(schema, &own_name, &self.fields, name.as_deref(), namespace.as_deref())
            })?),
            None => None,
        };
        let mut entries = Vec::new();
        for NamedField { name, path } in &self.fields {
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
        let is_bare = self.settings.format == Format::Connect && !source.origin.is_wrapped();
        Ok(Some(match (self.key_format, schema) {
            (KeyFormat::String, _) => Encoded::new(Part::Key, entries[0].1.to_bytes().into_owned()),
            (KeyFormat::Connect, _) if is_bare => Encoded::new(Part::Key, Data::Map(entries).to_json()),
            (_, Some(schema)) => schema.encode(&Data::Map(entries), Part::Key, None)?,
            (_, None) => self.key_codec.write(&Data::Map(entries), &Origin::default(), target)?,
        }))
    }

    /// `None` if its bytes stay.
    fn value(&mut self, record: &Record, source: Decoded<'_>) -> Result<Option<Encoded>> {
        let mut value = match self.settings.from {
            _ if record.is_tombstone() => return Ok(None),
            Source::Value => source,
            Source::Key if self.settings.format == Format::Avro || source.avro.is_some() => {
                self.codec.read(record, Part::Value)?
            }
            Source::Key => return Ok(None),
        };
        let (target, mut is_changed) = (Target::value(record.destination()), false);
        for path in &self.removed {
            is_changed |= value.data.remove(path)?.is_some();
        }
        // An Avro value is always registered for its destination, as in ksqlDB. Any Protobuf field can be left unset.
        let is_derived = |schema: &&std::sync::Arc<Schema>| {
            value.avro.is_some() || (is_changed && matches!(***schema, Schema::Json(_)))
        };
        let Some(own) = value.origin.schema().filter(is_derived) else {
            return is_changed.then(|| self.codec.write(&value.data, &value.origin, target)).transpose();
        };
        let schema = self.values.get(&value, target, || wasm_router_derive::without(own, &self.removed))?;
        (is_changed || schema.source().id != own.source().id)
            .then(|| schema.encode(&value.data, Part::Value, None))
            .transpose()
    }
}
