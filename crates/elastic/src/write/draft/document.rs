//! Reads one document's values, and extends the mapping by the fields that are new.

use std::hash::BuildHasher;
use std::sync::LazyLock;

use serde_json::{Value as Json, json};

use super::Draft;
use crate::date::{DateFormat, Zone};
use crate::error::{Error, Result};
use crate::mapping::{self, Field, Kind, is_reserved};
use crate::object::text_of;
use crate::scanner::{self, MOST_DEPTH, Scanner, Token};
use crate::value::is_longer;
use crate::write::cells::{Cell, Cells};

const SLASHED_DATES: &str = "yyyy/MM/dd HH:mm:ss||yyyy/MM/dd||epoch_millis";
static SLASHED: LazyLock<DateFormat> =
    LazyLock::new(|| DateFormat::new(SLASHED_DATES).unwrap_or_default());

impl Draft {
    pub(super) fn read(&mut self, source: &str) -> Result<()> {
        self.number += 1;
        self.path.clear();
        self.cells.clear();
        self.texts.clear();
        self.listed.clear();
        self.other_keys.clear();
        self.may_repeat = false;
        let mut scanner = Scanner::new(source);
        let parsed = match scanner.token() {
            Ok(Token::Object) => self.object(&mut scanner, 0).and_then(|()| scanner.end()),
            _ => Err(Error::mapping("failed to parse: a document must be a JSON object")),
        };
        parsed.and_then(|()| self.check_keys(source)).map_err(|error| match error.kind {
            "json_parse_exception" | "x_content_parse_exception" => Error::mapping(error),
            _ => error,
        })?;
        let refuse = |column: usize, why| {
            Err(Error::mapping(format!("field [{}] {why}", self.columns[column].field.name)))
        };
        if let Some(column) =
            self.required.iter().find(|column| self.columns[**column].seen_in != self.number)
        {
            return refuse(*column, "is required");
        }
        match self.listed.iter().find(|column| Some(**column) == self.time_column()) {
            Some(time) => refuse(*time, "is the index's time, and takes one value"),
            None => Ok(()),
        }
    }

    /// No object may have a key twice. Only a document that gave cause is parsed again to settle it.
    #[inline]
    fn check_keys(&mut self, source: &str) -> Result<()> {
        self.other_keys.sort_unstable();
        if self.may_repeat || self.other_keys.array_windows().any(|[a, b]| a == b) {
            scanner::parse(source)?;
        }
        Ok(())
    }

    /// The objects after an open one lie inside it, so a column that is new to it has a lower number.
    #[inline]
    fn note_key(&mut self, position: usize, object: usize) {
        let named_in = &mut self.columns[position].named_in;
        self.may_repeat |= std::mem::replace(named_in, object) >= object;
    }

    fn object(&mut self, scanner: &mut Scanner<'_>, depth: usize) -> Result<()> {
        self.objects += 1;
        let (object, outer, mut is_first) = (self.objects, self.path.len(), true);
        loop {
            let is_first = std::mem::take(&mut is_first);
            self.path.truncate(outer);
            // The usual field at this place needs no path and no look-up.
            if let Some(position) = self.usual.get(self.cells.len()).copied()
                && let Cells { field, key, outer: own, .. } = &self.columns[position]
                && *own == outer
                && (outer == 0 && depth == 0 || outer > 0 && field.name.starts_with(&self.path))
                && scanner.take_key(is_first, key)
            {
                self.note_key(position, object);
                match scanner.token()? {
                    token @ (Token::Text(_) | Token::Number(_) | Token::Bool(_)) => {
                        self.cell(position, token, scanner, depth + 1)?
                    }
                    token => {
                        self.path.clone_from(&self.columns[position].field.name);
                        self.value(Some(position), token, scanner, depth + 1)?
                    }
                }
                continue;
            }
            let Some(key) = scanner.key(is_first)? else { return Ok(()) };
            self.path.push_str(if depth == 0 { "" } else { "." });
            self.path.push_str(&key);
            if is_reserved(&self.path) {
                return Err(Error::mapping(format!(
                    "Field [{}] is a metadata field and cannot be added inside a document",
                    self.path
                )));
            }
            let known = self.columns.get_index_of(&self.path);
            match known {
                Some(position) => self.note_key(position, object),
                None => self.other_keys.push(self.columns.hasher().hash_one((object, &*key))),
            }
            self.value(known, scanner.token()?, scanner, depth + 1)?;
        }
    }

    /// Of the field at the path, whose column may be `known`.
    fn value<'a>(
        &mut self,
        known: Option<usize>,
        token: Token<'a>,
        scanner: &mut Scanner<'a>,
        depth: usize,
    ) -> Result<()> {
        let position = match (&token, known) {
            _ if depth > MOST_DEPTH => return scanner.value(token, depth).map(drop),
            (Token::Null, _) => return Ok(()),
            (_, Some(position)) if self.columns[position].field.kind == Kind::Opaque => {
                return scanner.value(token, depth).map(drop);
            }
            (Token::Array, _) => {
                let mut is_first = true;
                while scanner.has_item(std::mem::take(&mut is_first))? {
                    // An earlier item may have mapped the field.
                    let known = known.or_else(|| self.columns.get_index_of(&self.path));
                    self.value(known, scanner.token()?, scanner, depth + 1)?;
                }
                return Ok(());
            }
            (Token::Object, None) => return self.object(scanner, depth),
            (_, Some(position)) => position,
            (_, None) => match self.map_dynamically(&token)? {
                Some(position) => position,
                None => return Ok(()),
            },
        };
        self.cell(position, token, scanner, depth)
    }

    #[inline]
    fn cell<'a>(
        &mut self,
        position: usize,
        token: Token<'a>,
        scanner: &mut Scanner<'a>,
        depth: usize,
    ) -> Result<()> {
        let cells = &mut self.columns[position];
        let cell = match cells.read(&token, &mut self.texts) {
            Some(cell) => cell,
            None => Some(compound(cells, &scanner.value(token, depth)?, &mut self.texts)?),
        };
        let Some(cell) = cell else { return Ok(()) };
        let is_long = matches!(&cell, Cell::Text(range) if is_longer(&self.texts[range.clone()], cells.field.longest));
        if (std::mem::replace(&mut cells.seen_in, self.number) == self.number || is_long)
            && !self.listed.contains(&position)
        {
            self.listed.push(position);
        }
        self.cells.push((position, cell));
        Ok(())
    }

    /// `None` if new fields stay in `_source` alone.
    #[cold]
    fn map_dynamically(&mut self, token: &Token<'_>) -> Result<Option<usize>> {
        let option = |key| {
            self.declaration.options.get(key).and_then(text_of).map(|text| text.to_lowercase())
        };
        match option("dynamic").as_deref() {
            Some("false") => return Ok(None),
            Some("strict") => {
                let reason = format!(
                    "mapping set to strict, dynamic introduction of [{}] is not allowed",
                    self.path
                );
                return Err(Error::new(400, "strict_dynamic_mapping_exception", reason));
            }
            _ if self.path.split('.').any(|name| name.trim().is_empty()) => {
                return Err(Error::mapping(format!(
                    "[{}] cannot be the name of a field",
                    self.path
                )));
            }
            _ => {}
        }
        let is_date = |text: &str, format: &DateFormat| {
            option("date_detection").as_deref() != Some("false")
                && text.parse::<f64>().is_err()
                && format.parse(text, Zone::UTC, false).is_some()
        };
        let definition = match token {
            Token::Number(text) if text.contains(['.', 'e', 'E']) => json!({"type": "float"}),
            Token::Number(_) => json!({"type": "long"}),
            Token::Text(text) if is_date(text, &DateFormat::default()) => json!({"type": "date"}),
            Token::Text(text) if is_date(text, &SLASHED) => {
                json!({"type": "date", "format": SLASHED_DATES})
            }
            Token::Text(_) => {
                json!({"type": "text", "fields": {"keyword": {"type": "keyword", "ignore_above": 256}}})
            }
            _ => json!({"type": "boolean"}),
        };
        let position = self.push(mapping::column(&self.path, &definition));
        self.columns[position].named_in = self.objects;
        self.declaration.check().map(|()| Some(position))
    }
}

/// What is no single value of its field may still be a range.
#[cold]
fn compound(cells: &Cells, json: &Json, texts: &mut String) -> Result<Cell> {
    let Field { name, type_name, kind, .. } = &cells.field;
    (*kind == Kind::Range).then(|| cells.read_range(json, texts)).flatten().ok_or_else(|| {
        Error::mapping(format!(
            "failed to parse field [{name}] of type [{type_name}]. Preview of field's value: '{:.100}'",
            json.to_string()
        ))
    })
}
