//! JSON Lines, as records.

use std::borrow::Cow;
use std::io::BufRead;

use foldhash::HashMap;
use serde::de::{Deserializer, Error, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::fault::{Fault, quoted};
use super::options::column_name;
use super::record::{Cell, Lines, MAX_COLUMNS, Origin, Record, Records};

pub struct JsonLines<R> {
    lines: Lines<R>,
    keys: Keys,
}

#[derive(Default)]
struct Keys {
    headings: Vec<String>,
    columns: HashMap<String, usize>,
}

impl Keys {
    /// Keys that differ only in letter case or spacing share a column.
    fn column(&mut self, key: &str, likely: usize) -> usize {
        if self.headings.get(likely).is_some_and(|heading| heading == key) {
            return likely;
        }
        if let Some(column) = self.columns.get(key) {
            return *column;
        }
        let name = column_name(key);
        let known = self.headings.iter().position(|heading| column_name(heading) == name);
        let column = known.unwrap_or_else(|| {
            self.headings.push(key.to_owned());
            self.headings.len() - 1
        });
        self.columns.insert(key.to_owned(), column);
        column
    }
}

impl<R: BufRead> JsonLines<R> {
    pub fn new(input: R) -> Self {
        Self { lines: Lines::new(input), keys: Keys::default() }
    }
}

impl<R: BufRead> Records for JsonLines<R> {
    fn read(&mut self, record: &mut Record) -> Result<bool, Fault> {
        while let Some((number, line)) = self.lines.read()? {
            let line = line.trim_end();
            if line.is_empty() {
                continue;
            }
            record.start(number);
            let mut parser = serde_json::Deserializer::from_str(line);
            let parsed = parser.deserialize_map(Object { keys: &mut self.keys, record });
            parsed.and_then(|()| parser.end()).map_err(|error| explain(number, line, &error))?;
            return Ok(true);
        }
        Ok(false)
    }

    fn headings(&self) -> &[String] {
        &self.keys.headings
    }
}

fn explain(number: usize, line: &str, error: &serde_json::Error) -> Fault {
    if line.trim_start().starts_with('[') {
        let cause = "this is a JSON array, not one object a line; `jq -c '.[]'` converts it";
        return Fault::at(number, cause);
    }
    if error.is_eof() {
        return Fault::at(number, "the object does not end on its line; JSON Lines has one a line");
    }
    let message = error.to_string();
    let cause = message.rsplit_once(" at line ").map_or(&*message, |(cause, _)| cause);
    let rest = &line[line.floor_char_boundary(error.column().saturating_sub(1))..];
    Fault::at(number, format!("not a valid JSON object: {cause} at {}", quoted(rest)))
}

/// Borrows from the line unless it has escapes.
#[derive(serde::Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

struct Object<'a> {
    keys: &'a mut Keys,
    record: &'a mut Record,
}

impl<'de> Visitor<'de> for Object<'_> {
    type Value = ();

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("an object")
    }

    /// Numbers keep their digits, for decimal columns; arrays and objects become their JSON text.
    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<(), A::Error> {
        while let Some((Text(key), value)) = entries.next_entry::<Text<'de>, &'de RawValue>()? {
            let column = self.keys.column(&key, self.record.width());
            if column >= MAX_COLUMNS {
                return Err(Error::custom("the file has more than 1,600 different keys"));
            }
            if self.record.get(column).is_some() {
                return Err(Error::custom(format!("the key {} comes twice", quoted(&key))));
            }
            let raw = value.get();
            let (text, origin) = match raw.as_bytes().first() {
                Some(b'n') => continue,
                Some(b'"') if !raw.contains('\\') => {
                    (raw[1..raw.len() - 1].into(), Origin::JsonString)
                }
                Some(b'"') => {
                    let Text(text) = serde_json::from_str(raw).map_err(Error::custom)?;
                    (text, Origin::JsonString)
                }
                Some(b'[' | b'{') => (Cow::Borrowed(raw), Origin::JsonString),
                _ => (Cow::Borrowed(raw), Origin::JsonLiteral),
            };
            self.record.set(column, Some(Cell { text: &text, origin }));
        }
        Ok(())
    }
}
