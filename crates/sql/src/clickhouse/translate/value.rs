//! A translated expression.

use chrono::DateTime;
use chrono_tz::Tz;

use crate::clickhouse::calendar::Unit;
use crate::clickhouse::syntax::Literal;
use crate::clickhouse::types::{Kind, Type};
use crate::syntax::text_literal;

#[derive(Clone, Debug)]
pub struct Value {
    /// An operand: safe to put next to any operator.
    pub text: String,
    pub ty: Type,
    pub form: Form,
    /// A time bucket within the text that the value maps one to one, and so can be grouped by.
    pub bucket: Option<String>,
}

/// What is known of a value beyond its type.
#[derive(Clone, Debug)]
pub enum Form {
    Plain,
    /// A float column of a table.
    Stored,
    /// A `UInt8` whose text is a boolean.
    Condition,
    /// A time is in microseconds, and a date in days.
    Constant(Literal),
    /// `floor(time / width) * factor`, with the time in microseconds since the epoch.
    Steps {
        time: String,
        width: i64,
        factor: i64,
    },
    /// A time's seconds since the epoch as a float, times `factor`.
    Seconds {
        time: String,
        factor: i64,
    },
    /// The date of a time.
    Day {
        time: String,
        zone: Tz,
    },
    /// The items of a tuple or array that is written out.
    Items(Vec<Value>),
    Interval(Box<Value>, Unit),
}

pub fn as_kind(sql: &str, kind: &Kind) -> String {
    format!("arrow_cast({sql}, '{}')", kind.arrow())
}

pub fn time_literal(micros: i64) -> String {
    let time = DateTime::from_timestamp_micros(micros).unwrap_or(DateTime::<chrono::Utc>::MAX_UTC);
    format!("TIMESTAMP '{}'", time.naive_utc())
}

impl Value {
    pub fn new(text: String, ty: impl Into<Type>) -> Self {
        Self { text, ty: ty.into(), form: Form::Plain, bucket: None }
    }

    pub fn test(text: String, nullable: bool) -> Self {
        Self::new(text, Kind::UINT8.or_null(nullable)).with_form(Form::Condition)
    }

    pub fn with_form(self, form: Form) -> Self {
        Self { form, ..self }
    }

    /// For a value that is a one-to-one function of `input`.
    pub fn mapping(self, input: &Self) -> Self {
        Self { bucket: input.bucket.clone(), ..self }
    }

    /// A literal has the smallest type that holds it.
    pub fn literal(literal: Literal) -> Self {
        let kind = match literal {
            Literal::Null => Kind::Nothing,
            Literal::Bool(_) => Kind::Bool,
            Literal::Float(_) => Kind::FLOAT64,
            Literal::Text(_) => Kind::String,
            Literal::Integer(value) => {
                let signed = value < 0;
                let fits = |bits: &u8| matches!(value >> (bits - u8::from(signed)), 0 | -1);
                Kind::Integer { signed, bits: [8, 16, 32].into_iter().find(fits).unwrap_or(64) }
            }
        };
        Self::constant(literal, kind)
    }

    pub fn constant(literal: Literal, kind: Kind) -> Self {
        let text = match (&literal, &kind) {
            (Literal::Null, Kind::Nothing) => "NULL".to_owned(),
            (Literal::Text(text), _) => text_literal(text),
            (Literal::Bool(truth), _) => truth.to_string(),
            (Literal::Float(value), _) => as_kind(&format!("'{value:e}'"), &kind),
            (Literal::Integer(micros), Kind::Time { .. }) => time_literal(*micros as i64),
            (other, _) => as_kind(&other.to_string(), &kind),
        };
        Self::new(text, kind.or_null(literal == Literal::Null)).with_form(Form::Constant(literal))
    }

    /// What ClickHouse gives where there is no value and the type is not Nullable.
    pub fn default_of(kind: &Kind) -> String {
        match kind {
            Kind::Nothing | Kind::Tuple(_) => "NULL".to_owned(),
            Kind::Array(_) => "make_array()".to_owned(),
            Kind::String => "''".to_owned(),
            Kind::Bool => "false".to_owned(),
            other => as_kind("0", other),
        }
    }

    pub fn or_default(self) -> Self {
        if self.ty.nullable {
            return self;
        }
        Self::new(format!("coalesce({}, {})", self.sql(), Self::default_of(self.kind())), self.ty)
    }

    pub fn kind(&self) -> &Kind {
        &self.ty.kind
    }

    /// The value in its own type.
    pub fn sql(&self) -> String {
        match self.form {
            Form::Condition => as_kind(&self.text, &Kind::UINT8),
            _ => self.text.clone(),
        }
    }

    /// The value as a number, which a `Bool` is not in the default dialect.
    pub fn number(&self) -> String {
        if *self.kind() == Kind::Bool { as_kind(&self.text, &Kind::UINT8) } else { self.sql() }
    }

    pub fn int64(&self) -> String {
        match (self.integer(), self.kind()) {
            (Some(value), _) => format!("({value})"),
            (None, Kind::Time { .. }) => {
                let micros = as_kind(&self.text, &Kind::INSTANT);
                as_kind(&micros, &Kind::INT64)
            }
            _ => as_kind(&self.text, &Kind::INT64),
        }
    }

    pub fn float64(&self) -> String {
        if *self.kind() == Kind::FLOAT64 { self.sql() } else { as_kind(&self.text, &Kind::FLOAT64) }
    }

    pub fn integer(&self) -> Option<i128> {
        if let Form::Constant(Literal::Integer(value)) = self.form { Some(value) } else { None }
    }

    /// A constant that is a whole number and no date or time.
    pub fn count(&self) -> Option<i64> {
        self.integer().filter(|_| self.kind().is_number())?.try_into().ok()
    }

    pub fn float(&self) -> Option<f64> {
        match self.form {
            Form::Constant(Literal::Float(value)) => Some(value),
            _ => self.count().map(|count| count as f64),
        }
    }

    pub fn string(&self) -> Option<&str> {
        if let Form::Constant(Literal::Text(text)) = &self.form { Some(text) } else { None }
    }

    pub fn reads_columns(&self) -> bool {
        self.text.contains("\"#")
    }
}
