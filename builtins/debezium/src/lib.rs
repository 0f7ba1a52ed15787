//! `builtin:debezium`: turns a change event into its row, as Debezium's `ExtractNewRecordState` does.

mod settings;
mod times;

use std::collections::HashMap;

use wasm_router_derive::{Derived, NamedField, Outline};
use wasm_router_sdk::codec::{Codec, Data, Decoded, Encoded, Format, Part, Path, Subjects, Target};
use wasm_router_sdk::{Config, Context, Edits, Module, Record, Result, Verdict, bail, ensure, explain};

use self::settings::{Deletes, Settings, Times};

const DELETED: &str = "__deleted";

struct Debezium {
    settings: Settings,
    added: Vec<NamedField>,
    codec: Codec,
    key_codec: Codec,
    output: Codec,
    rows: Derived,
    /// For each partition whose last record was one.
    last_deletes: HashMap<(String, i32), Delete>,
}

struct Delete {
    offset: i64,
    key: Option<Vec<u8>>,
}

wasm_router_sdk::export!(
    impl Module for Debezium {
        fn configure(config: &Config) -> Result<Self> {
            let (settings, added) = Settings::read(config)?;
            let subjects = Subjects { strategy: settings.subject_strategy, record_name: settings.record_name.clone() };
            let output = settings.output_format.map_or(Codec::new(settings.format), |format| Codec::new(format).converting());
            Ok(Self {
                codec: Codec::keeping_types(settings.format),
                key_codec: Codec::keeping_types(settings.key_format.unwrap_or(settings.format)),
                output: output.with_subjects(subjects),
                rows: Derived::new(settings.subject_strategy),
                last_deletes: HashMap::new(),
                settings,
                added,
            })
        }

        fn route(&mut self, record: &Record) -> Result<Verdict> {
            let follows_its_delete = self.follows_its_delete(record);
            if record.is_tombstone() {
                // Compaction can leave a tombstone without its delete, and then it is all that says the row is gone.
                let is_needed = self.settings.deletes == Deletes::Tombstone && !follows_its_delete;
                if is_needed {
                    return Ok(self.with_key(record)?.into());
                }
                explain!("its delete stands for this tombstone, or `deletes` asks for none");
                return Ok(Verdict::Discard);
            }
            let event = self.codec.read(record, Part::Value)?;
            let (Some(Data::Text(op)), Some(_)) = (event.data.field("op").map(Data::plain), event.data.field("source")) else {
                return Ok(Verdict::Keep);
            };
            let is_delete = match (&**op, self.settings.deletes) {
                ("c" | "r" | "u", _) => false,
                ("t" | "m", _) | ("d", Deletes::Discard) => {
                    explain!("an event whose `op` is `{op}` gives no row");
                    return Ok(Verdict::Discard);
                }
                ("d", Deletes::Rewrite) => true,
                ("d", Deletes::Tombstone) => {
                    let tombstone = self.with_key(record)?.replace(record, Part::Value, None);
                    let delete = Delete { offset: record.offset(), key: record.key().map(Vec::from) };
                    self.last_deletes.insert((record.topic().to_owned(), record.partition()), delete);
                    return Ok(tombstone.into());
                }
                _ => bail!("the event's `op` is none of Debezium's: `c`, `r`, `u`, `d`, `t` or `m`"),
            };
            let row = self.row(record, &event, is_delete)?;
            Ok(self.with_key(record)?.rewrite(record, row).into())
        }
    }
);

impl Debezium {
    fn follows_its_delete(&mut self, record: &Record) -> bool {
        !self.last_deletes.is_empty()
            && (self.last_deletes.remove(&(record.topic().to_owned(), record.partition())))
                .is_some_and(|Delete { offset, key }| offset < record.offset() && key.as_deref() == record.key())
    }

    /// A table with no primary key has no keys.
    fn with_key(&self, record: &Record) -> Result<Edits> {
        let Some(path) = self.settings.key.as_ref().filter(|_| record.key().is_some()) else { return Ok(Edits::new()) };
        let key = self.key_codec.read(record, Part::Key).context("reading the key as a value")?;
        let found = key.data.get(path).filter(|field| **field != Data::Null);
        let mut field =
            found.with_context(|| format!("the key has no field `{path}`{}", hint(path, &key.data)))?.clone();
        if self.settings.times == Times::Iso {
            field.write_times_as_text(&times::iso);
        }
        Ok(Edits::new().replace(record, Part::Key, Some(field.to_bytes().into_owned())))
    }

    fn row(&mut self, record: &Record, event: &Decoded<'_>, is_delete: bool) -> Result<Encoded> {
        let (name, target) = (if is_delete { "before" } else { "after" }, Target::value(record.destination()));
        let given = event.data.field(name).unwrap_or(&Data::Null);
        let mut row = match given.plain() {
            Data::Map(_) => given.clone(),
            // MongoDB's documents.
            Data::Text(json) => {
                Codec::new(Format::Json).decode(json.as_bytes()).with_context(|| format!("in `{name}`"))?.data
            }
            Data::Null if is_delete => Data::Map(Vec::new()),
            other => bail!("the event's `{name}` is {}, and not a row", other.kind()),
        };
        ensure!(matches!(row.plain(), Data::Map(_)), "the event's `{name}` holds {}, and not a row", row.kind());
        let marks: &[_] = if self.settings.deletes == Deletes::Rewrite { &[DELETED] } else { &[] };
        for mark in marks {
            row.set(&Path::of_field(mark), is_delete.to_string().into())?;
        }
        let added: Vec<_> = self.added.iter().map(|field| locate(field, &event.data)).collect::<Result<_>>()?;
        for NamedField { name, path } in &added {
            row.set(&Path::of_field(name), event.data.get(path).cloned().unwrap_or(Data::Null))?;
        }
        let has_text_times = self.settings.times == Times::Iso;
        if has_text_times {
            ensure!(
                event.avro.is_some() || event.origin.is_wrapped(),
                "`times: iso` needs Avro or Connect's wrapper, whose schemas say which numbers are times"
            );
            row.write_times_as_text(&times::iso);
        }

        match (&event.avro, self.settings.output_format, row.own_type()) {
            (Some(written), None, _) if !matches!(given.plain(), Data::Text(_)) => {
                let derive = || Outline::of(written.schema.source())?.row(name, marks, &added, has_text_times);
                self.rows.get(event, target, derive)?.encode(&row, Part::Value, None)
            }
            // The envelope's schema has nothing to say about it.
            (_, None, None) if event.origin.is_wrapped() => Ok(Encoded::new(Part::Value, self.output.encode(&row)?)),
            _ => self.output.write(&row, &event.origin, target.piece(true)),
        }
    }
}

/// As in Debezium, a name that the envelope lacks is one in `source`. Under null, a field is null.
fn locate(NamedField { name, path }: &NamedField, event: &Data<'_>) -> Result<NamedField> {
    let is_under_null =
        path.parts().len() > 1 && event.field(&path.parts()[0]).is_none_or(|parent| *parent == Data::Null);
    let path = match event.get(path) {
        None if !is_under_null => {
            let in_source = format!("source.{path}").parse().ok().filter(|path| event.get(path).is_some());
            in_source.with_context(|| format!("add_fields: the event has no field `{path}`{}", hint(path, event)))?
        }
        _ => path.clone(),
    };
    Ok(NamedField { name: name.clone(), path })
}

fn hint(path: &Path, data: &Data<'_>) -> String {
    path.selector().near_miss(data).map(|hint| format!("; {hint}")).unwrap_or_default()
}
