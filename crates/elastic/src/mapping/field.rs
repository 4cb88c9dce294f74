//! One field of an index: its type, and how searches reach its column.

use arrow::datatypes::{DataType, TimeUnit};
use serde_json::Value as Json;

use super::UNDATED;
use crate::date::DateFormat;
use crate::error::{Error, Result};
use crate::expr::{Expr, Function};

/// For a field without `ignore_above`.
pub const ANY_LENGTH: usize = i32::MAX as usize;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Keyword,
    Text,
    /// With the number of its bits.
    Integer(u32),
    Float,
    Double,
    Boolean,
    Date,
    Ip,
    /// Of numbers or dates.
    Range,
    /// Kept in `_source` alone.
    Opaque,
}

impl Kind {
    pub fn named(name: &str) -> Option<Self> {
        Some(match name {
            "keyword" | "wildcard" => Self::Keyword,
            "text" | "match_only_text" => Self::Text,
            "long" => Self::Integer(64),
            "integer" => Self::Integer(32),
            "short" => Self::Integer(16),
            "byte" => Self::Integer(8),
            "float" => Self::Float,
            "double" => Self::Double,
            "boolean" => Self::Boolean,
            "date" | "date_nanos" => Self::Date,
            "ip" => Self::Ip,
            "date_range" | "long_range" | "integer_range" | "double_range" | "float_range" => {
                Self::Range
            }
            "geo_point" | "geo_shape" | "nested" | "flattened" | "flat_object" | "binary"
            | "object" | "ip_range" => Self::Opaque,
            _ => return None,
        })
    }

    pub fn data_type(self) -> DataType {
        match self {
            Self::Keyword | Self::Text | Self::Ip | Self::Range => DataType::Utf8,
            Self::Integer(_) => DataType::Int64,
            Self::Float | Self::Double => DataType::Float64,
            Self::Date => DataType::Timestamp(TimeUnit::Millisecond, None),
            Self::Boolean | Self::Opaque => DataType::Boolean,
        }
    }

    pub fn is_string(self) -> bool {
        matches!(self, Self::Keyword | Self::Text)
    }

    /// Dates and booleans count.
    pub fn is_numeric(self) -> bool {
        !self.is_string() && !matches!(self, Self::Ip | Self::Range | Self::Opaque)
    }
}

#[derive(Clone)]
pub struct Field {
    pub name: String,
    /// A multi-field, such as `host.keyword`, reads its parent's.
    pub column: String,
    pub type_name: String,
    pub kind: Kind,
    pub format: DateFormat,
    /// Its `ignore_above`.
    pub longest: usize,
    /// The column that lists the values of a document with several, or with one that is too long.
    pub list: Option<String>,
    /// Whether its column holds just what searches compare.
    pub is_plain: bool,
    pub is_time: bool,
    /// Whether it is the time column, and some documents came without it.
    pub has_undated: bool,
}

impl Field {
    /// Takes a definition that was checked.
    pub fn new(name: &str, definition: &Json) -> Self {
        let type_name = definition["type"].as_str().unwrap_or("object").to_owned();
        let kind = Kind::named(&type_name).unwrap_or(Kind::Opaque);
        let format = definition["format"].as_str().and_then(|text| DateFormat::new(text).ok());
        Self {
            name: name.to_owned(),
            column: name.to_owned(),
            type_name,
            kind,
            format: format.unwrap_or_default(),
            longest: definition["ignore_above"]
                .as_u64()
                .map_or(ANY_LENGTH, |length| length as usize),
            list: None,
            is_plain: kind != Kind::Date,
            is_time: false,
            has_undated: false,
        }
    }

    /// One that no index maps.
    pub fn of_type(name: &str, type_name: &str) -> Self {
        Self::new(name, &serde_json::json!({"type": type_name}))
    }

    /// For a field of ranges, one with the kind of their ends. Any other is itself.
    pub fn ends(&self) -> Self {
        let kind = self.type_name.strip_suffix("_range").filter(|_| self.kind == Kind::Range);
        Self { kind: kind.and_then(Kind::named).unwrap_or(self.kind), ..self.clone() }
    }

    /// The value of a document that has no list.
    pub fn value(&self) -> Expr {
        let column = Expr::Column(self.column.clone());
        match (self.is_plain, self.has_undated) {
            (true, _) => column,
            (false, false) => Expr::Call(Function::Value, vec![column]),
            (false, true) => {
                Expr::Call(Function::Value, vec![column, Expr::Column(UNDATED.to_owned())])
            }
        }
    }

    /// [`Self::value`], to be compared with numbers. SQL would turn those into booleans instead.
    pub fn number(&self) -> Expr {
        if self.kind == Kind::Boolean {
            Expr::Call(Function::Value, vec![self.value()])
        } else {
            self.value()
        }
    }

    /// Whether a test of [`Self::value`] holds for any of a document's values.
    pub fn any(&self, test: Expr) -> Expr {
        match &self.list {
            Some(list) if !matches!(test, Expr::Constant(_)) => {
                let [column, list] = [&self.column, list].map(|name| Expr::Column(name.clone()));
                Expr::Call(
                    Function::Any,
                    vec![column, list, Expr::integer(self.longest as i64), test],
                )
            }
            _ => test,
        }
    }

    pub fn exists(&self) -> Expr {
        if self.is_time && !self.has_undated {
            return Expr::Constant(true);
        }
        let test = Expr::Exists(self.value().into());
        if self.longest == ANY_LENGTH { test } else { self.any(test) }
    }

    /// For aggregations and sorting.
    pub fn with_values(&self) -> Result<&Self> {
        let Self { name, type_name, .. } = self;
        match self.kind {
            Kind::Text => Err(Error::argument(format!(
                "Text fields cannot be aggregated or sorted. Use a keyword field instead of [{name}], such as [{name}.keyword]"
            ))),
            Kind::Range | Kind::Opaque => {
                Err(Error::unsupported(format!("reading field [{name}] of type [{type_name}]")))
            }
            _ => Ok(self),
        }
    }
}
