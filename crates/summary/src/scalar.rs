//! The values of table columns, and a column of them on its way into cells.

use std::cmp::Ordering;
use std::hash::{Hash, Hasher};

use indexmap::Equivalent;
use serde::{Deserialize, Serialize};

/// Ordered as SQL orders: both zeros are equal, and NaN is above every number.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub enum Scalar<T = Box<str>> {
    #[default]
    Null,
    /// Also a boolean, a date, a timestamp or an unscaled decimal.
    Integer(i128),
    Float(f64),
    Text(T),
}

impl<T: AsRef<str>> Scalar<T> {
    /// Samples differ as their texts do, so the two zeros are two values and all NaNs are one.
    #[inline]
    pub fn of_sample(value: f64) -> Self {
        Self::Integer(if value.is_nan() { canonical(value) } else { value }.to_bits().into())
    }

    pub fn as_sample(&self) -> Option<f64> {
        if let Self::Integer(bits) = self { Some(f64::from_bits(*bits as u64)) } else { None }
    }

    #[inline]
    pub fn borrowed(&self) -> Scalar<&str> {
        self.map(AsRef::as_ref)
    }

    pub fn owned(&self) -> Scalar {
        self.map(|text| text.as_ref().into())
    }

    #[inline]
    fn map<'a, U>(&'a self, convert: impl FnOnce(&'a T) -> U) -> Scalar<U> {
        match self {
            Self::Null => Scalar::Null,
            Self::Integer(integer) => Scalar::Integer(*integer),
            Self::Float(float) => Scalar::Float(*float),
            Self::Text(text) => Scalar::Text(convert(text)),
        }
    }

    #[inline]
    pub fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    pub fn heap_bytes(&self) -> usize {
        if let Self::Text(text) = self { text.as_ref().len() } else { 0 }
    }
}

/// One NaN and one zero.
#[inline]
pub fn canonical(float: f64) -> f64 {
    if float.is_nan() { f64::NAN.abs() } else { float + 0.0 }
}

impl<T: AsRef<str>> Ord for Scalar<T> {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        match (self, other) {
            (Self::Integer(a), Self::Integer(b)) => a.cmp(b),
            (Self::Float(a), Self::Float(b)) => canonical(*a).total_cmp(&canonical(*b)),
            (Self::Text(a), Self::Text(b)) => a.as_ref().cmp(b.as_ref()),
            // The values of a column share their variant, apart from NULL.
            _ => other.is_null().cmp(&self.is_null()),
        }
    }
}

impl<T: AsRef<str>> PartialOrd for Scalar<T> {
    #[inline]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl<T: AsRef<str>> PartialEq for Scalar<T> {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl<T: AsRef<str>> Eq for Scalar<T> {}

impl<T: AsRef<str>> Scalar<T> {
    /// Equal values have equal bytes. Stored sketches depend on them.
    #[inline]
    fn with_bytes<R>(&self, take: impl FnOnce(&[u8]) -> R) -> R {
        match self {
            Self::Null => take(&[]),
            Self::Integer(integer) => take(&integer.to_le_bytes()),
            Self::Float(float) => take(&canonical(*float).to_le_bytes()),
            Self::Text(text) => take(text.as_ref().as_bytes()),
        }
    }

    #[inline]
    pub(crate) fn stable_hash(&self) -> u64 {
        self.with_bytes(xxhash_rust::xxh3::xxh3_64)
    }
}

impl<T: AsRef<str>> Hash for Scalar<T> {
    #[inline]
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.with_bytes(|bytes| state.write(bytes));
    }
}

/// Finds a value in a set without copying its text.
#[derive(Hash)]
pub struct Lookup<'a>(pub Scalar<&'a str>);

impl Equivalent<Scalar> for Lookup<'_> {
    #[inline]
    fn equivalent(&self, known: &Scalar) -> bool {
        self.0 == known.borrowed()
    }
}

#[derive(Clone, Copy)]
pub enum Input<'a> {
    Nulls,
    Floats(&'a [f64]),
    Integers(&'a [i64]),
    Decimals(&'a [i128]),
    Texts(&'a [&'a str]),
}

#[derive(Clone, Copy)]
pub struct Rows<'a> {
    /// The cell that each row goes into. A position past the last cell leaves the row out.
    pub cells: &'a [u32],
    /// Each row's time.
    pub micros: &'a [i64],
    pub input: Input<'a>,
}
