//! A table, seen as an index.
//!
//! Each leaf field is a column under its dotted name, with its definition in the column's metadata.
//! A table that SQL made has none, and its columns' types stand for it.

mod declare;
mod field;
mod show;

use arrow::datatypes::{DataType, Field as Column};
use foldhash::fast::RandomState;
use indexmap::IndexMap;
use panewise_engine::TableDefinition;
use serde_json::{Value as Json, json};

pub use self::declare::{Declaration, column, is_reserved};
pub use self::field::{ANY_LENGTH, Field, Kind};

pub const ID: &str = "_id";
pub const SOURCE: &str = "_source";
/// NULL for 1. Added when a document is first replaced.
pub const VERSION: &str = "_version";
/// True for a document without a time. Added when the first such document comes.
pub const UNDATED: &str = "_undated";
const LIST_SUFFIX: &str = "[]";
const DEFINITION: &str = "elastic.mapping";

#[derive(Clone)]
pub struct Index {
    pub name: String,
    pub table: TableDefinition,
    pub fields: IndexMap<String, Field, RandomState>,
}

/// Whether the table was made as an index.
pub fn is_index(table: &TableDefinition) -> bool {
    [ID, SOURCE].iter().all(|name| table.schema.fields().find(name).is_some())
}

pub fn list_name(column: &str) -> String {
    format!("{column}{LIST_SUFFIX}")
}

/// As it was declared, or as its type implies.
pub fn definition_of(column: &Column) -> Json {
    let stored = column.metadata().get(DEFINITION).and_then(|text| serde_json::from_str(text).ok());
    stored.unwrap_or_else(|| {
        let name = match column.data_type() {
            DataType::Utf8 => "keyword",
            DataType::Boolean => "boolean",
            DataType::Float32 => "float",
            whole if whole.is_integer() => "long",
            time if time.is_temporal() => "date",
            _ => "double",
        };
        json!({"type": name})
    })
}

impl Index {
    pub fn new(name: &str, table: TableDefinition) -> Self {
        let mut index = Self { name: name.to_owned(), table, fields: IndexMap::default() };
        let schema = index.table.schema.clone();
        for (position, column) in schema.fields().iter().enumerate() {
            let (name, definition) = (column.name(), definition_of(column));
            if is_reserved(name) {
                continue;
            }
            let mut field = Field::new(name, &definition);
            field.list = Some(list_name(name)).filter(|list| index.position(list).is_some());
            field.is_plain &=
                !matches!(column.data_type(), DataType::Float32 | DataType::Decimal128(..));
            field.is_time = index.table.time_column == Some(position);
            field.has_undated = field.is_time && index.position(UNDATED).is_some();
            for (suffix, definition) in definition["fields"].as_object().into_iter().flatten() {
                let own = Field::new(&format!("{name}.{suffix}"), definition);
                let shares_values =
                    own.kind == field.kind || own.kind.is_string() && field.kind.is_string();
                let kind = if shares_values { own.kind } else { Kind::Opaque };
                let Field { name, type_name, format, longest, .. } = own;
                index.fields.insert(
                    name.clone(),
                    Field { name, type_name, kind, format, longest, ..field.clone() },
                );
            }
            index.fields.insert(name.clone(), field);
        }
        index
    }

    /// Stands for a pattern that matches no index, so that a request is still checked.
    pub fn absent() -> Self {
        Self::new("", Declaration::default().table())
    }

    pub fn is_absent(&self) -> bool {
        self.name.is_empty()
    }

    pub fn position(&self, column: &str) -> Option<usize> {
        self.table.schema.fields().find(column).map(|(position, _)| position)
    }

    /// Whether it was made as an index, and so keeps each document's identifier and source.
    pub fn has_documents(&self) -> bool {
        is_index(&self.table)
    }

    pub fn field(&self, name: &str) -> Option<&Field> {
        self.fields.get(name).or_else(|| {
            // Dashboards that were made for dynamic mappings also work on a table of SQL.
            let column = name.strip_suffix(".keyword").filter(|_| !self.has_documents())?;
            self.fields.get(column).filter(|field| field.kind == Kind::Keyword)
        })
    }

    /// For an aggregation or a sort. `None` if it is not mapped.
    pub fn values_of(&self, name: &str) -> crate::error::Result<Option<&Field>> {
        if name == ID || name == "_index" {
            return Err(crate::Error::unsupported(format!("aggregating or sorting on [{name}]")));
        }
        self.field(name).map(Field::with_values).transpose()
    }

    /// The fields inside the object `path`.
    pub fn inside<'a>(&'a self, path: &'a str) -> impl Iterator<Item = &'a Field> {
        let is_inside = move |field: &&Field| {
            field.name.strip_prefix(path).is_some_and(|rest| rest.starts_with('.'))
        };
        self.fields.values().filter(is_inside)
    }

    pub fn time_field(&self) -> Option<&Field> {
        self.fields.get(self.table.schema.field(self.table.time_column?).name())
    }
}

/// Whether `name` fits a pattern in which `*` stands for anything.
pub fn fits(pattern: &str, name: &str) -> bool {
    let Some((first, rest)) = pattern.split_once('*') else { return pattern == name };
    let (middle, last) = rest.rsplit_once('*').unwrap_or(("", rest));
    let between = name.strip_prefix(first).and_then(|name| name.strip_suffix(last));
    let after_all = |between| {
        middle.split('*').try_fold(between, |rest: &str, piece| Some(rest.split_once(piece)?.1))
    };
    between.and_then(after_all).is_some()
}
