//! `builtin:fields`: routes by a record's own fields, as fluent-plugin-kafka does.

mod settings;
mod time;

use wasm_router_sdk::__private::{ONE_ARRAY, is_no_break_space};
use wasm_router_sdk::codec::{Codec, Data, Decoded, Encoded, FieldWatch, Format, Origin, Part, Path, Target};
use wasm_router_sdk::{Config, Context, Edit, Edits, Module, Record, Result, Verdict, bail, host};

use self::settings::{Fallback, Output, Paths, Settings, TimeSource};

struct Fields {
    settings: Settings,
    paths: Paths,
    codec: Codec,
    output: Codec,
    watch: FieldWatch,
}

wasm_router_sdk::export!(
    impl Module for Fields {
        fn configure(config: &Config) -> Result<Self> {
            let (settings, paths) = Settings::read(config)?;
            let codec = Codec::keeping_types(settings.format).with_proto("proto", settings.proto.as_ref())?;
            Ok(Self { codec, output: settings.output()?, watch: settings.watch(&paths), settings, paths })
        }

        fn route(&mut self, record: &Record) -> Result<Verdict> {
            let Settings { add_prefix, add_suffix, tag_key, time_key, time_format, .. } = &self.settings;
            let parts = [add_prefix.as_deref(), Some(record.topic()), add_suffix.as_deref()];
            let tag = parts.into_iter().flatten().collect::<Vec<_>>().join(".");
            let Decoded { mut data, origin, .. } = read(&self.codec, &self.settings, record)?;
            let time = self.new_time(&data)?;
            if let Some(name) = tag_key {
                data.set(&Path::of_field(name), tag.as_str().into())?;
            }
            if let Some(name) = time_key {
                data.set(&Path::of_field(name), time_format.write(time.or(record.timestamp()).unwrap_or_else(host::now))?)?;
            }
            self.watch.observe_all(&data);

            let edits = time.into_iter().fold(self.place(record, &data, &tag)?, Edits::timestamp);
            let edits = self.add_headers(edits, &data);
            if record.is_tombstone() {
                return Ok(edits.into());
            }
            let topic = edits.as_slice().iter().find_map(|edit| if let Edit::Topic(topic) = edit { Some(&**topic) } else { None });
            Ok(Verdict::edit(match self.write(data, &origin, topic)? {
                Some(value) => edits.rewrite(record, value),
                None => edits,
            }))
        }

        fn close(&mut self) {
            self.watch.close();
        }
    }
);

fn present<'a, 'd>(data: &'a Data<'d>, path: &Path) -> Option<&'a Data<'d>> {
    data.get(path).filter(|found| **found != Data::Null)
}

/// For an error about a field that looks right and is not.
fn hidden_cause(field: &Data<'_>) -> &'static str {
    let has_space = matches!(field.plain(), Data::Text(text) if text.contains(is_no_break_space));
    if has_space { ", which holds a no-break space" } else { "" }
}

/// A map, or null for a tombstone.
fn read<'a>(codec: &Codec, settings: &'a Settings, record: &'a Record) -> Result<Decoded<'a>> {
    let decoded = codec.read(record, Part::Value)?;
    match decoded.data.plain() {
        _ if record.is_tombstone() => Ok(decoded),
        _ if codec.format() == Format::Text => {
            Ok(Data::Map(vec![(settings.message_key.as_deref().unwrap_or("message").into(), decoded.data)]).into())
        }
        Data::Map(_) => Ok(decoded),
        Data::List(_) => bail!("the value is a list, which has no fields; {ONE_ARRAY}"),
        other => bail!("the value is {}, which has no fields", other.kind()),
    }
}

impl Fields {
    /// `None` keeps the record's own.
    fn new_time(&self, data: &Data<'_>) -> Result<Option<i64>> {
        let path = &self.paths.time;
        match self.settings.time_source {
            TimeSource::Now => Ok(Some(host::now())),
            TimeSource::Record if *data != Data::Null => {
                let field = present(data, path).with_context(|| format!("there is no field `{path}` with the time"))?;
                self.settings
                    .time_format
                    .read(field)
                    .map(Some)
                    .with_context(|| format!("the field `{path}`{}", hidden_cause(field)))
            }
            _ => Ok(None),
        }
    }

    fn place(&self, record: &Record, data: &Data<'_>, tag: &str) -> Result<Edits> {
        let (settings, paths) = (&self.settings, &self.paths);
        let bytes = |path, default: &Option<String>| {
            present(data, path).map(|found| found.to_bytes().into_owned()).or_else(|| default.clone().map(Vec::from))
        };
        let topic =
            bytes(&paths.topic, &settings.default_topic).map(|name| String::from_utf8_lossy(&name).into_owned());
        // A bare tag is the source's own name, which is seldom meant where the output names a topic.
        let has_own_tag = settings.add_prefix.is_some() || settings.add_suffix.is_some();
        let mut edits =
            Edits::new().topic(topic.as_deref().or(record.destination().filter(|_| !has_own_tag)).unwrap_or(tag));

        let key = bytes(&paths.message_key, &settings.default_message_key);
        if key.is_some() {
            edits = edits.replace(record, Part::Key, key.clone());
        }
        let number = present(data, &paths.partition).map(|found| {
            let number = str::from_utf8(&found.to_bytes()).ok().and_then(|text| text.parse::<i32>().ok());
            number.with_context(|| {
                format!("the field `{}` is not a partition's number{}", paths.partition, hidden_cause(found))
            })
        });
        let number = number.transpose()?.or(settings.default_partition.map(i32::from));
        Ok(match (number, bytes(&paths.partition_key, &settings.default_partition_key).or(key)) {
            (Some(number), _) => edits.partition(number),
            (None, Some(hashed)) => edits.partition_by(hashed),
            (None, None) if settings.fallback == Fallback::Any => edits.any_partition(),
            (None, None) => edits,
        })
    }

    fn add_headers(&self, edits: Edits, data: &Data<'_>) -> Edits {
        let edits = self.paths.fixed_headers.iter().fold(edits, |edits, (name, text)| edits.set_header(name, &**text));
        let found = self
            .paths
            .headers
            .iter()
            .filter_map(|(name, paths)| Some((name, paths.iter().find_map(|path| present(data, path))?)));
        found.fold(edits, |edits, (name, found)| edits.set_header(name, found.to_bytes()))
    }

    /// `None` if its bytes stay.
    fn write(&self, mut data: Data<'_>, origin: &Origin<'_>, topic: Option<&str>) -> Result<Option<Encoded>> {
        let mut is_changed = self.settings.tag_key.is_some() || self.settings.time_key.is_some();
        for path in &self.paths.excluded {
            is_changed |= data.remove(path).context("exclude_fields")?.is_some();
        }
        for path in &self.paths.nested {
            is_changed |= matches!(data.remove(path), Ok(Some(_)));
        }
        match &self.settings.output_format {
            Output::Whole(_) => (is_changed || self.settings.converts())
                .then(|| self.output.write(&data, origin, Target::value(topic)))
                .transpose(),
            Output::Attribute(path) => {
                let found = present(&data, path).with_context(|| format!("there is no field `{path}` to write"))?;
                Ok(Some(Encoded::new(Part::Value, found.to_bytes().into_owned())))
            }
        }
    }
}
