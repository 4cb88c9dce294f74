//! ClickHouse's types, their names, and the Arrow types that hold them.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use chrono_tz::Tz;
use datafusion::arrow::datatypes::{DataType, Field, TimeUnit};

use super::syntax::Cursor;
use crate::Error;

/// Field metadata: the type as declared, which says more than Arrow's.
const DECLARED: &str = "clickhouse.type";
const MAX_LEVELS: u8 = 8;

#[derive(Clone, Debug, PartialEq)]
pub struct Type {
    pub kind: Kind,
    pub nullable: bool,
    /// Only a hint about storage, which is kept for `DESCRIBE`.
    pub low_cardinality: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Kind {
    /// The type of `NULL`.
    Nothing,
    Bool,
    Integer {
        signed: bool,
        bits: u8,
    },
    Float {
        bits: u8,
    },
    Decimal {
        precision: u8,
        scale: u8,
    },
    String,
    /// `Date32` if wide.
    Date {
        wide: bool,
    },
    /// `DateTime64` if it has `digits` after the second: 0, 3 or 6.
    Time {
        digits: Option<u8>,
        zone: Option<Tz>,
    },
    Array(Box<Type>),
    Tuple(Vec<Type>),
}

impl Kind {
    pub const UINT8: Self = Self::unsigned(8);
    pub const UINT32: Self = Self::unsigned(32);
    pub const UINT64: Self = Self::unsigned(64);
    pub const INT64: Self = Self::Integer { signed: true, bits: 64 };
    pub const FLOAT64: Self = Self::Float { bits: 64 };
    pub const DATE: Self = Self::Date { wide: false };
    /// The finest time, in which the others are computed.
    pub const INSTANT: Self = Self::Time { digits: Some(6), zone: None };

    pub const fn unsigned(bits: u8) -> Self {
        Self::Integer { signed: false, bits }
    }

    pub fn or_null(self, nullable: bool) -> Type {
        let nullable = match self {
            Self::Nothing => true,
            Self::Array(_) | Self::Tuple(_) => false,
            _ => nullable,
        };
        Type { kind: self, nullable, low_cardinality: false }
    }

    /// The sign and size of an integer, which a `Bool` also is.
    pub fn integer(&self) -> Option<(bool, u8)> {
        match *self {
            Self::Integer { signed, bits } => Some((signed, bits)),
            Self::Bool => Some((false, 8)),
            _ => None,
        }
    }

    pub fn is_float(&self) -> bool {
        matches!(self, Self::Float { .. })
    }

    pub fn is_number(&self) -> bool {
        self.integer().is_some() || self.is_float() || matches!(self, Self::Decimal { .. })
    }

    pub fn is_temporal(&self) -> bool {
        matches!(self, Self::Date { .. } | Self::Time { .. })
    }

    /// The last day or second, for the types that start in 1970 and end within reach.
    pub fn last(&self) -> Option<i64> {
        match self {
            Self::Date { wide: false } => Some(u16::MAX.into()),
            Self::Time { digits: None, .. } => Some(u32::MAX.into()),
            _ => None,
        }
    }

    pub fn zone(&self) -> Option<Tz> {
        if let Self::Time { zone, .. } = self { *zone } else { None }
    }

    pub fn time(digits: Option<i128>, zone: Option<Tz>) -> Result<Self, Error> {
        match digits {
            None | Some(0 | 3 | 6) => Ok(Self::Time { digits: digits.map(|d| d as u8), zone }),
            Some(other) => Err(Error::Unsupported(format!(
                "DateTime64({other}) is not supported: its precision must be 0, 3 or 6"
            ))),
        }
    }

    pub fn decimal(precision: i128, scale: i128) -> Result<Self, Error> {
        if !(1..=38).contains(&precision) || !(0..=precision).contains(&scale) {
            return Err(Error::unsupported(format!("Decimal({precision}, {scale})")));
        }
        Ok(Self::Decimal { precision: precision as u8, scale: scale as u8 })
    }

    /// The number type with this name, if it takes no arguments.
    pub fn number_named(name: &str) -> Option<Self> {
        let (family, bits) = name.split_at(name.find(|c: char| c.is_ascii_digit())?);
        match (family, bits.parse().ok()?) {
            ("UInt", bits @ (8 | 16 | 32 | 64)) => Some(Self::unsigned(bits)),
            ("Int", bits @ (8 | 16 | 32 | 64)) => Some(Self::Integer { signed: true, bits }),
            ("Float", bits @ (32 | 64)) => Some(Self::Float { bits }),
            _ => None,
        }
    }

    /// Instants are held in UTC, whatever zone they are shown in.
    pub fn arrow(&self) -> DataType {
        match *self {
            Self::Nothing => DataType::Null,
            Self::Bool => DataType::Boolean,
            Self::Integer { signed, bits } => match (signed, bits) {
                (false, 8) => DataType::UInt8,
                (false, 16) => DataType::UInt16,
                (false, 32) => DataType::UInt32,
                (false, _) => DataType::UInt64,
                (true, 8) => DataType::Int8,
                (true, 16) => DataType::Int16,
                (true, 32) => DataType::Int32,
                (true, _) => DataType::Int64,
            },
            Self::Float { bits: 32 } => DataType::Float32,
            Self::Float { .. } => DataType::Float64,
            Self::Decimal { precision, scale } => DataType::Decimal128(precision, scale as i8),
            Self::String => DataType::Utf8,
            Self::Date { .. } => DataType::Date32,
            Self::Time { digits, zone: _ } => {
                let unit = match digits {
                    None | Some(0) => TimeUnit::Second,
                    Some(3) => TimeUnit::Millisecond,
                    Some(_) => TimeUnit::Microsecond,
                };
                DataType::Timestamp(unit, Some("UTC".into()))
            }
            Self::Array(ref item) => {
                DataType::List(Arc::new(Field::new_list_field(item.kind.arrow(), true)))
            }
            Self::Tuple(ref items) => {
                let field = |(at, item): (usize, &Type)| {
                    Field::new((at + 1).to_string(), item.kind.arrow(), true)
                };
                DataType::Struct(items.iter().enumerate().map(field).collect())
            }
        }
    }

    pub fn of(data_type: &DataType) -> Result<Self, Error> {
        Ok(match data_type {
            DataType::Null => Self::Nothing,
            DataType::Boolean => Self::Bool,
            DataType::Utf8 | DataType::Utf8View | DataType::LargeUtf8 => Self::String,
            DataType::Date32 => Self::Date { wide: true },
            DataType::Decimal128(digits, scale) => {
                Self::decimal((*digits).into(), (*scale).into())?
            }
            DataType::Timestamp(unit, zone) => {
                let digits = match unit {
                    TimeUnit::Second => None,
                    TimeUnit::Millisecond => Some(3),
                    TimeUnit::Microsecond | TimeUnit::Nanosecond => Some(6),
                };
                let zone = zone.as_ref().and_then(|zone| zone.parse().ok());
                Self::Time { digits, zone: zone.filter(|zone| *zone != Tz::UTC) }
            }
            other => Self::number_named(&other.to_string())
                .ok_or_else(|| Error::unsupported(format!("the type {other}")))?,
        })
    }
}

impl From<Kind> for Type {
    fn from(kind: Kind) -> Self {
        kind.or_null(false)
    }
}

pub fn zone_named(name: &str) -> Result<Tz, Error> {
    name.parse().map_err(|_| Error::Invalid(format!("{name} is not a time zone")))
}

impl Type {
    pub fn of(field: &Field) -> Result<Self, Error> {
        match field.metadata().get(DECLARED) {
            Some(declared) => Self::parse(declared),
            None => Ok(Kind::of(field.data_type())?.or_null(field.is_nullable())),
        }
    }

    pub fn field(&self, name: &str) -> Field {
        Field::new(name, self.kind.arrow(), self.nullable)
            .with_metadata(HashMap::from([(DECLARED.to_owned(), self.to_string())]))
    }

    pub fn parse(text: &str) -> Result<Self, Error> {
        let mut cursor = Cursor::new(text.as_bytes(), None);
        let ty = Self::read(&mut cursor)?;
        if cursor.is_done() { Ok(ty) } else { Err(cursor.expected("the end of the type")) }
    }

    pub fn read(cursor: &mut Cursor<'_>) -> Result<Self, Error> {
        Self::read_within(cursor, MAX_LEVELS)
    }

    fn read_within(cursor: &mut Cursor<'_>, levels: u8) -> Result<Self, Error> {
        if levels == 0 {
            return Err(Error::Limit(format!("a type nests deeper than {MAX_LEVELS} levels")));
        }
        let name = cursor.word().ok_or_else(|| cursor.expected("a type"))?;
        if matches!(name, "Nullable" | "LowCardinality" | "Array" | "Tuple") {
            cursor.expect("(")?;
            let mut inner = cursor.list_until(")", |inner| Self::read_within(inner, levels - 1))?;
            return match (name, inner.len()) {
                ("Tuple", 1..) => Ok(Kind::Tuple(inner).into()),
                ("Array", 1) => Ok(Kind::Array(Box::new(inner.remove(0))).into()),
                ("Nullable", 1) => Ok(inner.remove(0).kind.or_null(true)),
                (_, 1) => Ok(Self { low_cardinality: true, ..inner.remove(0) }),
                _ => Err(Error::Syntax(format!("{name} takes one type"))),
            };
        }
        let unknown = || Error::unsupported(format!("the type {name}"));
        let (mut numbers, mut zone) = (Vec::new(), None);
        if cursor.take("(") {
            let arguments = cursor.list_until(")", |cursor| {
                match cursor.number() {
                    Some(number) => numbers.push(number.parse::<i128>().map_err(|_| unknown())?),
                    None => zone = Some(cursor.string()?),
                }
                Ok(())
            });
            arguments.map_err(|_| unknown())?;
        }
        let zone = zone.as_deref().map(zone_named).transpose()?;
        let kind = match (name.to_ascii_lowercase().as_str(), numbers.as_slice()) {
            ("nothing", []) => Kind::Nothing,
            ("bool" | "boolean", []) => Kind::Bool,
            ("string" | "text", []) | ("varchar", _) => Kind::String,
            ("smallint", []) => Kind::Integer { signed: true, bits: 16 },
            ("int" | "integer", []) => Kind::Integer { signed: true, bits: 32 },
            ("bigint", []) => Kind::INT64,
            ("float" | "real", []) => Kind::Float { bits: 32 },
            ("double", []) => Kind::FLOAT64,
            ("date", []) => Kind::DATE,
            ("date32", []) => Kind::Date { wide: true },
            ("datetime" | "timestamp", []) => Kind::time(None, zone)?,
            ("datetime64", []) => Kind::time(Some(3), zone)?,
            ("datetime64", [digits]) => Kind::time(Some(*digits), zone)?,
            ("decimal" | "numeric", [precision]) => Kind::decimal(*precision, 0)?,
            ("decimal" | "numeric", [precision, scale]) => Kind::decimal(*precision, *scale)?,
            ("decimal32", [scale]) => Kind::decimal(9, *scale)?,
            ("decimal64", [scale]) => Kind::decimal(18, *scale)?,
            ("decimal128", [scale]) => Kind::decimal(38, *scale)?,
            _ => Kind::number_named(name).ok_or_else(unknown)?,
        };
        Ok(kind.into())
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Nothing => f.write_str("Nothing"),
            Self::Bool => f.write_str("Bool"),
            Self::Integer { signed: true, bits } => write!(f, "Int{bits}"),
            Self::Integer { signed: false, bits } => write!(f, "UInt{bits}"),
            Self::Float { bits } => write!(f, "Float{bits}"),
            Self::Decimal { precision, scale } => write!(f, "Decimal({precision}, {scale})"),
            Self::String => f.write_str("String"),
            Self::Date { wide } => f.write_str(if *wide { "Date32" } else { "Date" }),
            Self::Time { digits, zone } => match (digits, zone) {
                (None, None) => f.write_str("DateTime"),
                (None, Some(zone)) => write!(f, "DateTime('{zone}')"),
                (Some(digits), None) => write!(f, "DateTime64({digits})"),
                (Some(digits), Some(zone)) => write!(f, "DateTime64({digits}, '{zone}')"),
            },
            Self::Array(item) => write!(f, "Array({item})"),
            Self::Tuple(items) => {
                write!(f, "Tuple({})", Vec::from_iter(items.iter().map(Type::to_string)).join(", "))
            }
        }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.low_cardinality, self.nullable) {
            (false, false) => self.kind.fmt(f),
            (false, true) => write!(f, "Nullable({})", self.kind),
            (true, false) => write!(f, "LowCardinality({})", self.kind),
            (true, true) => write!(f, "LowCardinality(Nullable({}))", self.kind),
        }
    }
}
