//! Writes JSON straight into a reply.

use std::fmt::Write;

use serde_json::Value as Json;

use crate::error::{Error, Result};
use crate::value::Value;

const MOST_REPLY_MIB: usize = 512;

#[derive(Default)]
pub struct Writer(pub String);

impl Writer {
    #[inline]
    pub fn raw(&mut self, json: &str) -> &mut Self {
        self.0.push_str(json);
        self
    }

    /// Starts an array's next item.
    pub fn item(&mut self) -> &mut Self {
        if self.0.ends_with(['{', '[']) { self } else { self.raw(",") }
    }

    /// Starts an object's next member.
    pub fn key(&mut self, name: &str) -> &mut Self {
        self.item().text(name).raw(":")
    }

    pub fn text(&mut self, text: &str) -> &mut Self {
        // Without an early exit, the loop is vectorised.
        if text.bytes().fold(false, |found, byte| found | matches!(byte, ..b' ' | b'"' | b'\\')) {
            self.json(&text.into())
        } else {
            self.raw("\"").raw(text).raw("\"")
        }
    }

    pub fn json(&mut self, json: &Json) -> &mut Self {
        // Writing to a string cannot fail.
        let _ = write!(self.0, "{json}");
        self
    }

    pub fn integer(&mut self, integer: impl itoa::Integer) -> &mut Self {
        self.raw(itoa::Buffer::new().format(integer))
    }

    /// JSON has no NaN and no infinity, so those come as strings.
    pub fn float(&mut self, float: f64) -> &mut Self {
        if float.is_finite() {
            self.raw(zmij::Buffer::new().format_finite(float))
        } else {
            self.text(&java_text(float))
        }
    }

    /// With the fewest digits that tell a `float` from its neighbours.
    pub fn single(&mut self, float: f64) -> &mut Self {
        let single = float as f32;
        if single.is_finite() { self.raw(&format!("{single:?}")) } else { self.float(float) }
    }

    pub fn finite_or_null(&mut self, float: f64) -> &mut Self {
        if float.is_finite() { self.float(float) } else { self.raw("null") }
    }

    pub fn value(&mut self, value: &Value) -> &mut Self {
        match value {
            Value::Null => self.raw("null"),
            Value::Integer(integer) => match i64::try_from(*integer) {
                Ok(narrow) => self.integer(narrow),
                Err(_) => self.integer(*integer),
            },
            Value::Float(float) => self.float(*float),
            Value::Text(text) => self.text(text),
        }
    }
}

/// A small request can repeat a long name in every bucket, or ask for many large documents.
pub fn check_reply_size(bytes: usize) -> Result<()> {
    if bytes > MOST_REPLY_MIB << 20 {
        return Err(Error::argument(format!("a reply has at most {MOST_REPLY_MIB} MiB")));
    }
    Ok(())
}

/// As Java prints a double, which is how numbers appear in the names of buckets.
pub fn java_text(float: f64) -> String {
    if float.is_infinite() {
        return if float > 0.0 { "Infinity" } else { "-Infinity" }.to_owned();
    }
    if float == 0.0 || float.is_nan() || (1e-3..1e7).contains(&float.abs()) {
        return format!("{float:?}");
    }
    let text = format!("{float:E}");
    if text.contains('.') { text } else { text.replace('E', ".0E") }
}
