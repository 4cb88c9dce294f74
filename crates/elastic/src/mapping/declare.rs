//! From a request's `mappings` to a table's columns.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use arrow::datatypes::{DataType, Field as Column, Schema};
use panewise_engine::{Changes, TableDefinition};
use serde_json::Value as Json;

use super::{DEFINITION, ID, Kind, LIST_SUFFIX, SOURCE, UNDATED, VERSION};
use crate::date::DateFormat;
use crate::error::{Error, Result};
use crate::object::{Object, members};

const OPTIONS: &str = "elastic.options";
const MOST_FIELDS: usize = 1_000;
/// The parts of a dotted name. `_mapping` nests its reply by them.
const MOST_DEPTH: usize = 20;
const TIME_FIELD: &str = "@timestamp";
/// Those beyond `format` and `ignore_above` only say how Lucene stores or analyses a field.
const FIELD_KEYS: &str = "type fields format ignore_above index doc_values store norms meta \
    index_options eager_global_ordinals analyzer search_analyzer";

/// The columns of an index that is to be.
#[derive(Clone, Default)]
pub struct Declaration {
    pub columns: Vec<Column>,
    /// The root's settings, such as `dynamic`.
    pub options: serde_json::Map<String, Json>,
}

pub fn is_reserved(name: &str) -> bool {
    [ID, SOURCE, VERSION, UNDATED, "_index"].contains(&name) || name.ends_with(LIST_SUFFIX)
}

/// Takes a definition that was checked.
pub fn column(name: &str, definition: &Json) -> Column {
    let kind = definition["type"].as_str().and_then(Kind::named).unwrap_or(Kind::Opaque);
    let metadata = HashMap::from([(DEFINITION.to_owned(), definition.to_string())]);
    Column::new(name, kind.data_type(), true).with_metadata(metadata)
}

impl Declaration {
    pub fn parse(mappings: &Json) -> Result<Self> {
        let root = Object::of("mappings", mappings, "properties dynamic date_detection _meta")?;
        root.word("dynamic", &["true", "false", "strict"])?;
        root.flag("date_detection")?;
        let mut declaration =
            Self { columns: Vec::new(), options: members("mappings", mappings)?.clone() };
        if let Some(properties) = declaration.options.remove("properties") {
            declaration.add_properties("", &properties)?;
        }
        Ok(declaration)
    }

    /// That of an index without fields.
    pub fn blank() -> Self {
        Self::of(&Self::default().table())
    }

    pub fn of(table: &TableDefinition) -> Self {
        let options =
            table.schema.metadata().get(OPTIONS).and_then(|text| serde_json::from_str(text).ok());
        let columns = table.schema.fields().iter().map(|column| (**column).clone());
        Self { columns: columns.collect(), options: options.unwrap_or_default() }
    }

    /// `@timestamp`, or else the first date.
    pub fn time_column(&self) -> Option<usize> {
        let dates =
            || (0..self.columns.len()).filter(|at| self.columns[*at].data_type().is_temporal());
        dates().find(|at| self.columns[*at].name() == TIME_FIELD).or(dates().next())
    }

    pub fn table(self) -> TableDefinition {
        let (time_column, mut columns) =
            (self.time_column().map(|at| self.columns[at].name().clone()), self.columns);
        if columns.iter().all(|column| column.name() != ID) {
            columns.splice(..0, [ID, SOURCE].map(|name| Column::new(name, DataType::Utf8, true)));
        }
        let time_column =
            columns.iter().position(|column| Some(column.name()) == time_column.as_ref());
        for (position, column) in columns.iter_mut().enumerate() {
            column.set_nullable(Some(position) != time_column && column.name() != ID);
        }
        let metadata = HashMap::from([(OPTIONS.to_owned(), Json::from(self.options).to_string())]);
        let schema = Arc::new(Schema::new_with_metadata(columns, metadata));
        let changes =
            Changes { unique_key: Vec::from_iter(schema.index_of(ID)), ..Changes::default() };
        TableDefinition { schema, time_column, retention: None, changes }
    }

    /// Takes the table that it was made [`Self::of`], and has only added columns to.
    pub fn widening(self, table: &TableDefinition) -> TableDefinition {
        let schema = Schema::new_with_metadata(self.columns, table.schema.metadata().clone());
        TableDefinition { schema: Arc::new(schema), ..table.clone() }
    }

    /// Fields are limited in number and depth, and none may be an object as well.
    pub fn check(&self) -> Result<()> {
        let names: HashSet<&str> =
            self.columns.iter().map(|column| column.name().as_str()).collect();
        if names.iter().filter(|name| !is_reserved(name)).count() > MOST_FIELDS {
            return Err(Error::argument(format!(
                "Limit of total fields [{MOST_FIELDS}] has been exceeded"
            )));
        }
        if let Some(name) = names.iter().find(|name| name.split('.').count() > MOST_DEPTH) {
            return Err(Error::argument(format!(
                "Limit of mapping depth [{MOST_DEPTH}] has been exceeded by field [{name:.100}]"
            )));
        }
        let mut objects =
            names.iter().flat_map(|name| name.match_indices('.').map(|(end, _)| &name[..end]));
        let both = objects.find(|object| names.contains(object));
        both.map_or(Ok(()), |name| {
            Err(Error::mapping(format!("[{name}] cannot be both an object and a value")))
        })
    }

    fn add_properties(&mut self, prefix: &str, properties: &Json) -> Result<()> {
        for (name, definition) in members("properties", properties)? {
            let name = format!("{prefix}{name}");
            if is_reserved(&name) || name.split('.').any(str::is_empty) {
                return Err(Error::mapping(format!("[{name}] cannot be the name of a field")));
            }
            let is_disabled = definition["enabled"] == false;
            if definition.get("type").is_none_or(|kind| kind == "object") && !is_disabled {
                let object = Object::of(&name, definition, "type properties enabled")?;
                if let Some(properties) = object.get("properties") {
                    self.add_properties(&format!("{name}."), properties)?;
                }
            } else {
                check(&name, definition)?;
                self.columns.push(column(&name, definition));
            }
        }
        Ok(())
    }
}

fn check(name: &str, definition: &Json) -> Result<()> {
    let type_name = definition["type"].as_str().unwrap_or("object");
    let unknown =
        || Error::mapping(format!("No handler for type [{type_name}] declared on field [{name}]"));
    if Kind::named(type_name).ok_or_else(unknown)? == Kind::Opaque {
        return Ok(());
    }
    let field = Object::of(name, definition, FIELD_KEYS).map_err(Error::mapping)?;
    field.text("format")?.map(DateFormat::new).transpose()?;
    field.read("ignore_above", |json| json.as_u64().filter(|length| *length <= i32::MAX as u64))?;
    let multi_fields = field.named("fields")?;
    multi_fields
        .into_iter()
        .flatten()
        .try_for_each(|(suffix, inner)| check(&format!("{name}.{suffix}"), inner))
}
