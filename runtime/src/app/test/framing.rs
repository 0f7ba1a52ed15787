//! Writes a case's YAML in the schema that it names, and reads what the modules wrote, with the SDK's own codecs.

use anyhow::{Result, bail};
use router_config::{Case, CaseRecord, CaseSchema, Content, IdPlace, Step};
use router_core::{Guid, Problem, Question, Schemas, Unanswered};
use wasm_router_sdk::codec::{Codec, Data, Format, Part, Schema};

use super::cluster::Written;
use super::json;
use crate::registry::guid_of;

/// The zero byte and the id.
const ID_LENGTH: usize = 5;

struct Framed {
    schema: Schema,
    header: Option<Vec<u8>>,
    frame: Vec<u8>,
    body: Vec<u8>,
}

fn find(question: Question, schemas: &dyn Schemas) -> Result<(Schema, Guid)> {
    let found = match schemas.ask(question) {
        Ok(found) => found,
        Err(Unanswered::Refused(why) | Unanswered::Outage(why)) => bail!("{why} among the case's `schemas`"),
    };
    let references = found.references.iter().map(|it| (it.name.clone(), it.text.clone())).collect();
    let (id, format, text) = (found.id, found.format.clone(), found.text.clone());
    Ok((Schema::parse(wasm_router_sdk::schemas::Schema { id, format, text, references })?, guid_of(&found)))
}

fn question(choice: &CaseSchema) -> Question {
    match choice.id {
        Some(id) => Question::ById { id, subject: None },
        None => Question::Latest(choice.subject.clone().unwrap_or_default()),
    }
}

fn frame(content: &Content, choice: &CaseSchema, schemas: &dyn Schemas) -> Result<Framed> {
    let (schema, guid) = find(question(choice), schemas)?;
    let (written, message) = (content.bytes().unwrap_or_default(), choice.message.as_deref());
    let as_json = || schema.encode_apart(&Codec::new(Format::Json).decode(written)?.data, message);
    let as_text = || schema.encode_apart(&Data::from(str::from_utf8(written)?), message);
    // A case's scalars are all text, so the schema says which is a number.
    let (frame, body) = match (content, &schema) {
        (Content::Json(_), _) => as_json()?,
        (_, Schema::Json(_)) => as_json().or_else(|_| as_text())?,
        _ => as_text().or_else(|misfit| as_json().map_err(|_| misfit))?,
    };
    let (header, frame) = match choice.id_in {
        IdPlace::Frame => (None, frame),
        IdPlace::Header => (Some([&[1], &guid.0.to_be_bytes()[..], &frame[ID_LENGTH..]].concat()), Vec::new()),
        IdPlace::Nowhere => (None, Vec::new()),
    };
    Ok(Framed { schema, header, frame, body })
}

/// The case's steps, after an update for each record that its tables begin with.
pub fn frame_steps(case: &Case, schemas: &dyn Schemas) -> Result<Vec<Step>, Problem> {
    let mut steps = Vec::new();
    for (table, records) in &case.tables {
        for (number, record) in (1..).zip(records) {
            let record = frame_record(record, &format!("record {number} of the table `{table}`"), case, schemas)?;
            steps.push(Step::Update(table.clone(), record));
        }
    }
    for (number, step) in (1..).zip(&case.input) {
        if let Step::Record(record) | Step::Update(_, record) = steps.push_mut(step.clone()) {
            *record = frame_record(record, &format!("input {number}"), case, schemas)?;
        }
    }
    Ok(steps)
}

fn frame_record(record: &CaseRecord, which: &str, case: &Case, schemas: &dyn Schemas) -> Result<CaseRecord, Problem> {
    let mut record = record.clone();
    for (part, content, choice) in
        [(Part::Key, &mut record.key, &record.key_schema), (Part::Value, &mut record.value, &record.value_schema)]
    {
        let (Some(content), Some(choice)) = (content.as_mut().filter(|it| **it != Content::Null), choice) else {
            continue;
        };
        let Framed { header, frame, body, .. } = frame(content, choice, schemas).map_err(|error| {
            let name = part.name();
            Problem::invalid(format!("the {name} of {which} cannot be written: {error:#}")).at(case.place.clone()).help(
                format!(
                    "correct it or its `{name}_schema`, or give bytes that are wrong on purpose as `{name}_base64`"
                ),
            )
        })?;
        *content = Content::Bytes([frame, body].concat());
        record.headers.get_or_insert_default().extend(header.map(|id| (part.header().to_owned(), Content::Bytes(id))));
    }
    Ok(record)
}

fn header_of(written: &Written, part: Part) -> Option<&[u8]> {
    written.headers.iter().rfind(|(name, _)| name == part.header())?.1.as_deref()
}

/// Whether the part is as expected, and how that is shown. Both are read from bytes, so defaults need not be listed.
pub fn compare(
    expected: &Content,
    choice: &CaseSchema,
    written: &Written,
    part: Part,
    schemas: &dyn Schemas,
) -> Result<(bool, String)> {
    let Framed { schema, header, frame, body } = frame(expected, choice, schemas)?;
    let read = |body| schema.decode_body(body, choice.message.as_deref()).map(|data| data.to_json());
    let expected = String::from_utf8(read(&body)?)?;
    let actual = written.part(part).and_then(|bytes| read(bytes.strip_prefix(&frame[..])?).ok());
    let matches =
        header.as_deref() == header_of(written, part) && actual.is_some_and(|it| json::is_same(&expected, &it));
    Ok((matches, shown(&expected, &schema, choice.id_in)))
}

/// `None` for a part that is in none of the case's schemas. `hint` is the one that it was expected in.
pub fn describe(written: &Written, part: Part, hint: Option<&CaseSchema>, schemas: &dyn Schemas) -> Option<String> {
    let (bytes, header) = (written.part(part)?, header_of(written, part));
    let (question, after_id, id_in) = match (header.unwrap_or(bytes).split_first(), hint) {
        (_, Some(hint)) if hint.id_in == IdPlace::Nowhere => {
            let (schema, _) = find(question(hint), schemas).ok()?;
            let json = schema.decode_body(bytes, hint.message.as_deref()).ok()?.to_json();
            return Some(shown(str::from_utf8(&json).ok()?, &schema, IdPlace::Nowhere));
        }
        (Some((1, rest)), _) if header.is_some() => {
            let (guid, indexes) = rest.split_first_chunk()?;
            (Question::ByGuid(Guid(u128::from_be_bytes(*guid))), [indexes, bytes].concat(), IdPlace::Header)
        }
        (Some((0, rest)), _) if header.is_none() => {
            let (id, rest) = rest.split_first_chunk()?;
            (Question::ById { id: i32::from_be_bytes(*id), subject: None }, rest.to_vec(), IdPlace::Frame)
        }
        _ => return None,
    };
    let (schema, _) = find(question, schemas).ok()?;
    let json = schema.decode_after_id(&after_id).ok()?.to_json();
    Some(shown(str::from_utf8(&json).ok()?, &schema, id_in))
}

fn shown(json: &str, schema: &Schema, id_in: IdPlace) -> String {
    let how = match id_in {
        IdPlace::Frame => "",
        IdPlace::Header => ", named by a header",
        IdPlace::Nowhere => ", with no frame",
    };
    format!("{json} in the schema {}{how}", schema.source().id)
}
