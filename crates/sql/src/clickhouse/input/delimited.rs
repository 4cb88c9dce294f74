//! CSV and TabSeparated.

use super::Target;
use super::fields::{Fields, without_bom};
use crate::Error;
use crate::clickhouse::format::Header;
use crate::clickhouse::syntax::unescape;

pub fn tab_separated(data: &[u8], header: Header, target: &mut Target) -> Result<(), Error> {
    let is_tab = |byte: &u8| *byte == b'\t';
    let data = without_bom(data);
    let lines = data.strip_suffix(b"\n").unwrap_or(data).split(|byte| *byte == b'\n');
    let (mut lines, mut fields, mut text) = (lines.peekable(), Fields::new(target), Vec::new());
    let first: Vec<_> = lines.peek().into_iter().flat_map(|line| line.split(is_tab)).collect();
    let skipped = usize::from(fields.take_names(&first, header)?).max(header as usize);
    for line in lines.skip(skipped) {
        if line.ends_with(b"\r") {
            return Err(fields.target.fault(
                fields.rows,
                None,
                "the line ends in CR LF, not in LF",
            ));
        }
        fields.add_row(line.split(is_tab), |field, texts| {
            if !field.contains(&b'\\') {
                return texts.append_value(field);
            }
            text.clear();
            unescape(field, None, &mut text);
            texts.append_value(&text);
        })?;
    }
    fields.flush()
}

pub fn csv(data: &[u8], header: Header, target: &mut Target) -> Result<(), Error> {
    let mut fields = Fields::new(target);
    let mut lines = CsvLines { rest: without_bom(data), fields: Vec::new() };
    let (mut line, mut text) = (0, Vec::new());
    while !lines.rest.is_empty() {
        lines.advance().map_err(|cause| fields.target.fault(fields.rows, None, cause))?;
        line += 1;
        let names = || lines.fields.iter().map(|name| unquoted(name).unwrap_or(name));
        if line == 1 && fields.take_names(&Vec::from_iter(names()), header)?
            || line <= header as usize
            || lines.fields == [b""] && fields.columns.len() > 1
        {
            continue;
        }
        // An empty field is NULL, and an empty string is `""`.
        let row =
            lines.fields.iter().map(|field| if field.is_empty() { &b"\\N"[..] } else { field });
        fields.add_row(row, |field, texts| match unquoted(field) {
            Some(inside) if inside.contains(&b'"') => {
                text.clear();
                let mut doubled = false;
                text.extend(inside.iter().filter(|byte| {
                    doubled = **byte == b'"' && !doubled;
                    !doubled
                }));
                texts.append_value(&text);
            }
            inside => texts.append_value(inside.unwrap_or(field)),
        })?;
    }
    fields.flush()
}

fn unquoted(field: &[u8]) -> Option<&[u8]> {
    field.strip_prefix(b"\"")?.strip_suffix(b"\"")
}

/// Splits CSV and keeps the quotes, which tell `""` and `"\N"` from NULL; the csv crate drops them.
struct CsvLines<'a> {
    rest: &'a [u8],
    fields: Vec<&'a [u8]>,
}

impl CsvLines<'_> {
    fn advance(&mut self) -> Result<(), &'static str> {
        self.fields.clear();
        loop {
            let blanks = self.rest.iter().take_while(|byte| matches!(byte, b' ' | b'\t')).count();
            let rest = &self.rest[blanks..];
            let mut quoted = 0;
            while rest.get(quoted) == Some(&b'"') {
                let closing = rest[quoted + 1..].iter().position(|byte| *byte == b'"');
                quoted += 2 + closing.ok_or("a quote is never closed")?;
            }
            let end = rest[quoted..].iter().position(|byte| matches!(byte, b',' | b'\n'));
            let (field, rest) = rest.split_at(end.map_or(rest.len(), |end| quoted + end));
            let field = field.trim_ascii_end();
            if quoted > 0 && field.len() > quoted {
                return Err("text follows a closing quote");
            }
            self.fields.push(field);
            self.rest = rest.get(1..).unwrap_or_default();
            if rest.first() != Some(&b',') {
                return Ok(());
            }
        }
    }
}
