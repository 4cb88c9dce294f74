//! JSONEachRow.

use std::borrow::Cow;
use std::fmt;

use datafusion::arrow::array::ArrayBuilder;
use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::Target;
use super::fields::{Fields, without_bom};
use crate::Error;

pub fn read(data: &[u8], target: &mut Target) -> Result<(), Error> {
    let mut fields = Fields::new(target);
    let mut rest = without_bom(data).trim_ascii();
    rest = rest.strip_prefix(b"[").and_then(|rest| rest.strip_suffix(b"]")).unwrap_or(rest);
    let mut entries = Vec::new();
    loop {
        let between = rest.iter().take_while(|byte| byte.is_ascii_whitespace() || **byte == b',');
        rest = &rest[between.count()..];
        let mut objects = serde_json::Deserializer::from_slice(rest).into_iter::<&RawValue>();
        let Some(object) = objects.next() else { return fields.flush() };
        entries.clear();
        let read = object.and_then(|object| object.deserialize_map(Entries(&mut entries)));
        read.map_err(|error| fields.target.fault(fields.rows, None, error))?;
        rest = &rest[objects.byte_offset()..];
        for (name, value) in &entries {
            let column = fields.target.column_for(&name.0);
            let column = column.map_err(|error| fields.target.fault(fields.rows, None, error))?;
            let slot = fields.columns.iter_mut().find(|(own, _)| *own == column);
            let Some((_, texts)) = slot else { continue };
            let fault = |cause: &dyn fmt::Display| fields.target.fault(fields.rows, column, cause);
            match value.get() {
                _ if texts.len() > fields.rows => return Err(fault(&"it is given twice")),
                "null" => texts.append_null(),
                text if text.starts_with('"') => {
                    let Text(text) = serde_json::from_str(text).map_err(|error| fault(&error))?;
                    texts.append_value(text.as_bytes());
                }
                other => texts.append_value(other),
            }
        }
        let omitted = fields.columns.iter_mut().filter(|(_, texts)| texts.len() == fields.rows);
        omitted.for_each(|(_, texts)| texts.append_null());
        fields.end_row()?;
    }
}

/// Borrowed unless it has escapes.
#[derive(serde::Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

struct Entries<'v, 'a>(&'v mut Vec<(Text<'a>, &'a RawValue)>);

impl<'a> Visitor<'a> for Entries<'_, 'a> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<M: MapAccess<'a>>(self, mut map: M) -> Result<(), M::Error> {
        while let Some(entry) = map.next_entry()? {
            self.0.push(entry);
        }
        Ok(())
    }
}
