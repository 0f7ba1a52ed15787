//! `builtin:fields`: routes by a record's own fields, as fluent-plugin-kafka does.

mod settings;
mod time;

use wasm_router_sdk::codec::{Codec, Data, Format, Path};
use wasm_router_sdk::{Config, Context, Edits, Module, Record, Result, Verdict, bail, host};

use self::settings::{Fallback, Output, Paths, Settings, TimeSource};

struct Fields {
    settings: Settings,
    paths: Paths,
    codec: Codec,
}

wasm_router_sdk::export!(
    impl Module for Fields {
        fn configure(config: &Config) -> Result<Self> {
            let (settings, paths) = Settings::read(config)?;
            Ok(Self { codec: Codec::new(settings.format), settings, paths })
        }

        fn route(&mut self, record: &Record) -> Result<Verdict> {
            let Settings { add_prefix, add_suffix, tag_key, time_key, time_format, .. } = &self.settings;
            let parts = [add_prefix.as_deref(), Some(record.topic()), add_suffix.as_deref()];
            let tag = parts.into_iter().flatten().collect::<Vec<_>>().join(".");
            let mut data = self.read(record)?;
            let time = self.new_time(&data)?;
            if let Some(name) = tag_key {
                data.set(&Path::of_field(name), tag.as_str().into())?;
            }
            if let Some(name) = time_key {
                data.set(&Path::of_field(name), time_format.write(time.or(record.timestamp()).unwrap_or_else(host::now))?)?;
            }

            let edits = time.into_iter().fold(self.place(record, &data, &tag)?, Edits::timestamp);
            let edits = self.add_headers(edits, &data);
            let value = if record.is_tombstone() { None } else { self.write(data)? };
            Ok(value.into_iter().fold(edits, Edits::value).into())
        }
    }
);

fn present<'a, 'd>(data: &'a Data<'d>, path: &Path) -> Option<&'a Data<'d>> {
    data.get(path).filter(|found| **found != Data::Null)
}

impl Fields {
    /// A map, or null for a tombstone.
    fn read<'a>(&'a self, record: &Record<'a>) -> Result<Data<'a>> {
        let Some(value) = record.value() else { return Ok(Data::Null) };
        match self.codec.decode(value)?.data {
            text if self.codec.format() == Format::Text => {
                Ok(Data::Map(vec![(self.settings.message_key.as_deref().unwrap_or("message").into(), text)]))
            }
            map @ Data::Map(_) => Ok(map),
            other => bail!("the value is {}, which has no fields", other.kind()),
        }
    }

    /// `None` keeps the record's own.
    fn new_time(&self, data: &Data<'_>) -> Result<Option<i64>> {
        let path = &self.paths.time;
        match self.settings.time_source {
            TimeSource::Now => Ok(Some(host::now())),
            TimeSource::Record if *data != Data::Null => {
                let field = present(data, path).with_context(|| format!("there is no field `{path}` with the time"))?;
                self.settings.time_format.read(field).map(Some).with_context(|| format!("the field `{path}`"))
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
        edits = key.clone().into_iter().fold(edits, Edits::key);
        let number = present(data, &paths.partition).map(|found| {
            let number = str::from_utf8(&found.to_bytes()).ok().and_then(|text| text.parse::<i32>().ok());
            number.with_context(|| format!("the field `{}` is not a partition's number", paths.partition))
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
        let found = self.paths.headers.iter().filter_map(|(name, path)| Some((name, present(data, path)?)));
        found.fold(edits, |edits, (name, found)| edits.set_header(name, found.to_bytes()))
    }

    /// `None` if its bytes stay.
    fn write(&self, mut data: Data<'_>) -> Result<Option<Vec<u8>>> {
        let mut is_changed = self.settings.tag_key.is_some() || self.settings.time_key.is_some();
        for path in &self.paths.excluded {
            is_changed |= data.remove(path).context("exclude_fields")?.is_some();
        }
        for path in &self.paths.nested {
            is_changed |= matches!(data.remove(path), Ok(Some(_)));
        }
        match &self.settings.output_format {
            Output::Whole(codec) => {
                (is_changed || codec.format() != self.codec.format()).then(|| codec.encode(&data)).transpose()
            }
            Output::Attribute(path) => {
                let found = present(&data, path).with_context(|| format!("there is no field `{path}` to write"))?;
                Ok(Some(found.to_bytes().into_owned()))
            }
        }
    }
}
