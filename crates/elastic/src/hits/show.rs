//! What a hit shows of its document.

use arrow::array::{Array, AsArray, RecordBatch};
use serde_json::Value as Json;

use super::highlight::{Highlight, Marker};
use super::source::SourceFilter;
use super::{MOST_PATTERNS, each_value};
use crate::aggs::Format;
use crate::error::{Error, Result};
use crate::mapping::{Field, ID, Index, Kind, SOURCE, fits};
use crate::object::Object;
use crate::value::Value;
use crate::writer::Writer;

pub struct Shown<'a> {
    source: Option<SourceFilter<'a>>,
    /// The last that fits a field holds for it.
    fields: Vec<Wanted<'a>>,
    highlight: Option<Highlight<'a>>,
}

/// An item of `docvalue_fields` or of `fields`.
struct Wanted<'a> {
    pattern: &'a str,
    /// Only if they have a `format`.
    options: Option<Object<'a>>,
    is_doc_values: bool,
}

/// What is [`Shown`] of one index.
pub struct Layout<'a> {
    index: &'a Index,
    source: Option<&'a SourceFilter<'a>>,
    fields: Vec<Listed<'a>>,
    markers: Vec<Marker<'a>>,
}

struct Listed<'a> {
    field: &'a Field,
    format: Format,
    /// Whether its values are as Lucene keeps them, and not as the document gave them.
    is_doc_values: bool,
}

impl<'a> Shown<'a> {
    pub fn of(search: Object<'a>, now: i64) -> Result<Self> {
        if let Some(json) = search.get("script_fields") {
            Object::of("script_fields", json, "")?;
        }
        let mut fields = Vec::new();
        for (key, is_doc_values) in [("docvalue_fields", true), ("fields", false)] {
            for json in search.short_list(key, MOST_PATTERNS)? {
                fields.push(Wanted::of(key, json, is_doc_values)?);
            }
        }
        Ok(Self {
            source: SourceFilter::of(search)?,
            fields,
            highlight: Highlight::of(search, now)?,
        })
    }

    pub fn layout<'b>(&'b self, index: &'b Index) -> Result<Layout<'b>> {
        let mut fields = Vec::new();
        for field in index.fields.values() {
            if let Some(wanted) = self.fields.iter().rfind(|it| fits(it.pattern, &field.name)) {
                fields.extend(wanted.listed(field)?);
            }
        }
        let highlight: Option<&Highlight<'b>> = self.highlight.as_ref();
        let markers = highlight.map_or(Ok(Vec::new()), |highlight| highlight.markers(index))?;
        Ok(Layout { index, source: self.source.as_ref(), fields, markers })
    }
}

impl<'a> Wanted<'a> {
    fn of(key: &'a str, json: &'a Json, is_doc_values: bool) -> Result<Self> {
        let (pattern, options) = match json.as_str() {
            Some(pattern) => (pattern, None),
            None => {
                let options = Object::of(key, json, "field format")?;
                let format =
                    options.text("format")?.filter(|format| *format != "use_field_mapping");
                (options.required_text("field")?, format.and(Some(options)))
            }
        };
        if is_doc_values && pattern == ID {
            return Err(Error::unsupported(format!("[{ID}] in [{key}]")));
        }
        Ok(Self { pattern, options, is_doc_values })
    }

    /// A wildcard passes over the fields whose values cannot be read.
    fn listed<'b>(&self, field: &'b Field) -> Result<Option<Listed<'b>>> {
        let is_doc_values = self.is_doc_values;
        match field.kind {
            Kind::Range | Kind::Opaque if self.pattern != field.name => return Ok(None),
            Kind::Text if !is_doc_values => {}
            _ => _ = field.with_values()?,
        }
        let format = match self.options {
            None => Format::plain(field),
            Some(options) if is_doc_values || field.kind == Kind::Date => {
                Format::of(field, options)?
            }
            Some(_) => {
                return Err(Error::argument(format!(
                    "Field [{}] of type [{}] takes no [format] in [fields]",
                    field.name, field.type_name
                )));
            }
        };
        Ok(Some(Listed { field, format, is_doc_values }))
    }
}

impl Layout<'_> {
    /// Takes one row with all columns.
    pub fn write(&self, row: &RecordBatch, score: &str, out: &mut Writer) -> Result<()> {
        let text = |name| {
            let array = row.column_by_name(name)?.as_string_opt::<i32>()?;
            array.is_valid(0).then(|| array.value(0))
        };
        out.key("_index").text(&self.index.name).key("_id").text(text(ID).unwrap_or_default());
        out.key("_score").raw(score);
        if let Some(filter) = self.source {
            match text(SOURCE).filter(|_| self.index.has_documents()) {
                Some(source) => filter.write(source, out.key(SOURCE))?,
                None => filter.write(&source_of(self.index, row)?, out.key(SOURCE))?,
            }
        }
        let (mut fields, mut highlights) = (Writer("{".to_owned()), Writer("{".to_owned()));
        for listed in &self.fields {
            listed.write_list(&listed.values(row)?, &mut fields);
        }
        for marker in &self.markers {
            let listed = Listed::plain(marker.field);
            listed.write_list(&marker.fragments(&listed.values(row)?)?, &mut highlights);
        }
        for (name, object) in [("fields", fields), ("highlight", highlights)] {
            if object.0 != "{" {
                out.key(name).raw(&object.0).raw("}");
            }
        }
        Ok(())
    }
}

impl<'a> Listed<'a> {
    fn plain(field: &'a Field) -> Self {
        Self { field, format: Format::plain(field), is_doc_values: false }
    }

    fn values(&self, row: &RecordBatch) -> Result<Vec<Value>> {
        let mut values = Vec::new();
        each_value(self.field, row, |_, value| values.push(value))?;
        if self.is_doc_values {
            values.sort();
            if !self.field.kind.is_numeric() {
                values.dedup();
            }
        }
        Ok(values)
    }

    fn write_list(&self, values: &[Value], out: &mut Writer) {
        if !values.is_empty() {
            out.key(&self.field.name).raw("[");
            values.iter().for_each(|value| self.write(value, out.item()));
            out.raw("]");
        }
    }

    fn write(&self, value: &Value, out: &mut Writer) {
        match value {
            Value::Float(float) if self.field.kind == Kind::Float && !self.is_doc_values => {
                _ = out.single(*float)
            }
            _ => self.format.write(value, out),
        }
    }
}

/// For a row that SQL stored.
fn source_of(index: &Index, row: &RecordBatch) -> Result<String> {
    let mut out = Writer("{".to_owned());
    for field in index.fields.values().filter(|field| field.name == field.column) {
        let listed = Listed::plain(field);
        match listed.values(row)?.as_slice() {
            [only] => listed.write(only, out.key(&field.name)),
            values => listed.write_list(values, &mut out),
        }
    }
    Ok(out.0 + "}")
}
