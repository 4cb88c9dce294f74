//! Prepared statements, and the values that clients bind to them.

use std::sync::{Arc, OnceLock};

use chrono_tz::Tz;
use datafusion::arrow::datatypes::{DataType, IntervalUnit, Schema, TimeUnit};
use datafusion::common::ParamValues;
use datafusion::scalar::ScalarValue;
use datafusion_postgres::arrow_pg::datatypes::df::deserialize_parameters;
use datafusion_postgres::arrow_pg::datatypes::into_pg_type;
use datafusion_postgres::pgwire::api::Type;
use datafusion_postgres::pgwire::api::portal::Portal;
use datafusion_postgres::pgwire::api::results::FieldFormat;
use datafusion_postgres::pgwire::api::stmt::StoredStatement;
use datafusion_postgres::pgwire::messages::extendedquery::Bind;

use super::backend::Backend;
use super::command::Command;
use super::encode::format_at;
use super::failure::{Failure, code};
use crate::Description;

pub struct Prepared {
    /// `None` for the empty statement.
    pub command: Option<Command>,
    /// The types that the client gave.
    declared: Vec<Option<Type>>,
    /// Made only when it is needed, since it costs a plan.
    description: OnceLock<Description>,
    is_described_to_client: OnceLock<()>,
}

impl Prepared {
    pub fn new(command: Option<Command>, types: Vec<u32>) -> Self {
        let declared =
            types.into_iter().map(|oid| Type::from_oid(oid).filter(|kind| *kind != Type::UNKNOWN));
        Self {
            command,
            declared: declared.collect(),
            description: OnceLock::new(),
            is_described_to_client: OnceLock::new(),
        }
    }

    async fn describe(&self, backend: &Backend<'_>) -> Result<&Description, Failure> {
        let description = match (self.description.get(), &self.command) {
            (Some(known), _) => return Ok(known),
            (None, Some(command)) => backend.describe(command).await?,
            (None, None) => Description { parameters: Vec::new(), schema: None },
        };
        Ok(self.description.get_or_init(|| description))
    }

    /// The types of the parameters and the results, to which the statement is bound from then on.
    pub async fn promise(
        &self,
        backend: &Backend<'_>,
    ) -> Result<(Vec<u32>, Option<&Schema>), Failure> {
        let description = self.describe(backend).await?;
        self.is_described_to_client.get_or_init(|| ());
        let count = description.parameters.len().max(self.declared.len());
        let types = (0..count).map(|position| self.type_at(position).unwrap_or(Type::TEXT).oid());
        Ok((types.collect(), self.promised()))
    }

    pub fn promised(&self) -> Option<&Schema> {
        self.is_described_to_client.get().and(self.description.get())?.schema.as_deref()
    }

    fn type_at(&self, position: usize) -> Option<Type> {
        let inferred =
            || into_pg_type(self.description.get()?.parameters.get(position)?.as_ref()?).ok();
        self.declared.get(position).cloned().flatten().or_else(inferred)
    }

    /// Text of no known type stays text, and is read as a quoted literal in its place would be.
    pub async fn bind(
        &self,
        bind: &Bind,
        backend: &Backend<'_>,
    ) -> Result<Vec<ScalarValue>, Failure> {
        let described =
            self.description.get().map_or(0, |description| description.parameters.len());
        let (given, least) = (bind.parameters.len(), described.max(self.declared.len()));
        let formats = &bind.parameter_format_codes;
        if given < least || formats.len() > 1 && formats.len() != given {
            let cause = format!(
                "the statement takes {least} parameters, and {given} were bound in {} formats",
                formats.len()
            );
            return Err(Failure::new(code::PROTOCOL_VIOLATION, cause));
        }
        let mut values = Vec::with_capacity(given);
        for (position, bytes) in bind.parameters.iter().enumerate() {
            let is_text = format_at(formats, position) == FieldFormat::Text;
            let needs_type =
                bytes.as_ref().is_some_and(|bytes| !is_text || bytes.starts_with(b"{"));
            if needs_type && self.type_at(position).is_none() {
                self.describe(backend).await?;
            }
            let kind = self.type_at(position);
            let value = match (bytes, &kind) {
                (None, None) => Ok(ScalarValue::Null),
                _ => {
                    let (kind, zone) = (kind.unwrap_or(Type::TEXT), backend.time_zone());
                    crate::untrusted::decode(
                        || decode(bytes.clone(), kind, is_text, zone),
                        Into::into,
                    )
                }
            };
            let state = if is_text {
                code::INVALID_TEXT_REPRESENTATION
            } else {
                code::INVALID_BINARY_REPRESENTATION
            };
            values.push(value.map_err(|cause| {
                Failure::new(state, format!("parameter ${}: {cause}", position + 1))
            })?);
        }
        Ok(values)
    }
}

/// Turns `a = ANY($1)` into `a = ($1)`, from which the planner can infer the type of the array's
/// items, and gives the numbers of such parameters.
pub fn without_quantifiers(sql: &str) -> (String, Vec<usize>) {
    let mut pieces = sql.split("($");
    let (mut plain, mut arrays) = (pieces.next().unwrap_or_default().to_owned(), Vec::new());
    for piece in pieces {
        let before = plain.trim_end();
        let start = before.trim_end_matches(|c: char| c.is_alphanumeric() || c == '_').len();
        let is_quantified =
            ["any", "all"].iter().any(|word| before[start..].eq_ignore_ascii_case(word));
        let number = piece.split_once(')').and_then(|(number, _)| number.parse().ok());
        if let Some(number) = number.filter(|_| is_quantified) {
            plain.truncate(start);
            arrays.push(number);
        }
        plain.extend(["($", piece]);
    }
    (plain, arrays)
}

/// Each value keeps its own type: fitting it to a column's could change what a comparison finds.
fn decode(
    bytes: Option<bytes::Bytes>,
    kind: Type,
    is_text: bool,
    zone: Tz,
) -> Result<ScalarValue, String> {
    let zoned = DataType::Timestamp(TimeUnit::Microsecond, Some(zone.name().into()));
    let text = bytes
        .as_deref()
        .filter(|_| is_text)
        .map(str::from_utf8)
        .transpose()
        .map_err(|e| e.to_string())?;
    // Arrow reads more spellings of these than the protocol's library does.
    let parsed_as = match (&kind, text) {
        (&Type::TIMESTAMPTZ, _) => Some(zoned.clone()),
        (&Type::TIMESTAMP, _) => Some(DataType::Timestamp(TimeUnit::Microsecond, None)),
        (&Type::NUMERIC, Some(text)) => Some(numeric_type(text)),
        (&Type::INTERVAL, _) => Some(DataType::Interval(IntervalUnit::MonthDayNano)),
        _ => None,
    };
    if let Some(Ok(value)) =
        text.zip(parsed_as).map(|(text, kind)| ScalarValue::try_from_string(text.into(), &kind))
    {
        return Ok(value);
    }
    // The library lets the nanoseconds of an interval overflow.
    let micros = bytes.as_deref().and_then(<[u8]>::first_chunk).map(|it| i64::from_be_bytes(*it));
    if kind == Type::INTERVAL
        && !is_text
        && micros.is_some_and(|it| it.checked_mul(1_000).is_none())
    {
        return Err("the interval is out of range".into());
    }
    let is_instant = kind == Type::TIMESTAMPTZ;
    let kind = if [Type::BPCHAR, Type::NAME].contains(&kind) { Type::TEXT } else { kind };
    let statement = Arc::new(StoredStatement::new(String::new(), (), vec![Some(kind)]));
    let bind = Bind::new(None, None, vec![i16::from(!is_text)], vec![bytes], Vec::new());
    let decoded =
        Portal::try_new(&bind, statement).and_then(|portal| deserialize_parameters(&portal, &[]));
    let ParamValues::List(mut values) = decoded.map_err(|error| error.to_string())? else {
        return Err("its type is not supported".into());
    };
    Ok(match values.pop().map_or(ScalarValue::Null, |value| value.value) {
        // The library counts the digits of 0.05 as one, and those of NULL as none.
        ScalarValue::Decimal128(value, precision, scale) => {
            ScalarValue::Decimal128(value, precision.max(scale.unsigned_abs()) + 1, scale)
        }
        ScalarValue::TimestampMicrosecond(micros, _) if is_instant => {
            ScalarValue::TimestampMicrosecond(micros, Some(zone.name().into()))
        }
        value => value,
    })
}

/// A decimal with room for just these digits, or a float for `NaN`, exponents and over 38 digits.
fn numeric_type(text: &str) -> DataType {
    let digits = |part: &str| part.bytes().filter(u8::is_ascii_digit).count();
    match (digits(text), text.split_once('.').map_or(0, |(_, fraction)| digits(fraction))) {
        (precision @ 1..=38, scale) if !text.contains(char::is_alphabetic) => {
            DataType::Decimal128(precision as u8, scale as i8)
        }
        _ => DataType::Float64,
    }
}
