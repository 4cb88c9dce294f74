//! The text formats.

use chrono_tz::Tz;
use datafusion::arrow::array::RecordBatch;
use panewise_engine::parallel::{self, Lane};

use super::cell::{Style, cells, write_text};
use super::{Options, Table};
use crate::clickhouse::format::Header;
use crate::clickhouse::types::{Kind, Type};

const BATCHES_AT_ONCE: usize = 16;
const USUAL_CELL_BYTES: usize = 12;

/// The text that stands around the values of a row.
struct Layout<'a> {
    /// One for each column.
    before: Vec<Vec<u8>>,
    after_row: &'a str,
    between_rows: &'a str,
}

impl<'a> Layout<'a> {
    fn new(table: &Table<'_>, [open, separator, after_row, between_rows]: [&'a str; 4]) -> Self {
        let before = (0..table.names.len()).map(|at| if at == 0 { open } else { separator }.into());
        Self { before: before.collect(), after_row, between_rows }
    }

    fn with_keys(mut self, table: &Table<'_>, colon: &str) -> Self {
        for (before, name) in self.before.iter_mut().zip(&table.names) {
            write_text(name.as_bytes(), Style::Json { quote_64_bit_integers: false }, before);
            before.extend(colon.as_bytes());
        }
        self
    }

    /// Returns the number of rows.
    fn write(&self, table: &Table<'_>, style: Style, zone: Tz, out: &mut Vec<u8>) -> usize {
        let rows = table.batches.iter().map(RecordBatch::num_rows).sum();
        let mut is_first = true;
        // A few at a time, so that the reply is not held twice.
        for batches in table.batches.chunks(BATCHES_AT_ONCE) {
            let texts = parallel::map(Lane::Bulk, rows, batches.iter().collect(), |batch| {
                self.text_of(batch, &table.types, style, zone)
            });
            for text in texts.iter().filter(|text| !text.is_empty()) {
                let skipped =
                    if std::mem::take(&mut is_first) { self.between_rows.len() } else { 0 };
                out.extend_from_slice(&text[skipped..]);
            }
        }
        rows
    }

    /// With what stands between rows before each of them.
    fn text_of(&self, batch: &RecordBatch, types: &[Type], style: Style, zone: Tz) -> Vec<u8> {
        let columns = batch.columns().iter().zip(types);
        let columns =
            Vec::from_iter(columns.map(|(array, ty)| cells(array, &ty.kind, style, zone)));
        let mut out = Vec::with_capacity(batch.num_rows() * columns.len() * USUAL_CELL_BYTES);
        for row in 0..batch.num_rows() {
            put(self.between_rows.as_bytes(), &mut out);
            for (before, write) in self.before.iter().zip(&columns) {
                put(before, &mut out);
                write(row, &mut out);
            }
            put(self.after_row.as_bytes(), &mut out);
        }
        out
    }
}

/// Most separators are one byte or none, which needs no call to copy.
#[inline]
fn put(separator: &[u8], out: &mut Vec<u8>) {
    match separator {
        [] => {}
        [only] => out.push(*only),
        longer => out.extend_from_slice(longer),
    }
}

pub fn delimited(
    table: &Table<'_>,
    header: Header,
    style: Style,
    options: Options,
    out: &mut Vec<u8>,
) {
    /// In CSV, each part of a tuple is a column.
    fn flatten(name: String, ty: &Type, style: Style, columns: &mut Vec<[String; 2]>) {
        match &ty.kind {
            Kind::Tuple(parts) if style == Style::Csv => {
                for (part, number) in parts.iter().zip(1..) {
                    flatten(format!("{name}.{number}"), part, style, columns);
                }
            }
            _ => columns.push([name, ty.to_string()]),
        }
    }
    let separator = if style == Style::Csv { "," } else { "\t" };
    let mut columns = Vec::new();
    for (name, ty) in table.names.iter().zip(&table.types) {
        flatten(name.to_string(), ty, style, &mut columns);
    }
    for line in 0..header as usize {
        for (at, column) in columns.iter().enumerate() {
            write_text(column[line].as_bytes(), style, out);
            out.extend(if at + 1 < columns.len() { separator } else { "\n" }.as_bytes());
        }
    }
    Layout::new(table, ["", separator, "\n", ""]).write(table, style, options.zone, out);
}

pub fn values(table: &Table<'_>, options: Options, out: &mut Vec<u8>) {
    Layout::new(table, ["(", ",", ")", ","]).write(table, Style::Quoted, options.zone, out);
}

pub fn json_each_row(table: &Table<'_>, options: Options, out: &mut Vec<u8>) {
    let style = Style::Json { quote_64_bit_integers: options.quote_64_bit_integers };
    let layout = Layout::new(table, ["{", ",", "}\n", ""]).with_keys(table, ":");
    layout.write(table, style, options.zone, out);
}

pub fn json(table: &Table<'_>, with_keys: bool, options: Options, out: &mut Vec<u8>) {
    let style = Style::Json { quote_64_bit_integers: options.quote_64_bit_integers };
    out.extend(b"{\n\t\"meta\":\n\t[");
    for (at, (name, ty)) in table.names.iter().zip(&table.types).enumerate() {
        out.extend((at > 0).then_some(b','));
        out.extend(b"\n\t\t{\n\t\t\t\"name\": ");
        write_text(name.as_bytes(), style, out);
        out.extend(b",\n\t\t\t\"type\": ");
        write_text(ty.to_string().as_bytes(), style, out);
        out.extend(b"\n\t\t}");
    }
    out.extend(b"\n\t],\n\n\t\"data\":\n\t[\n");
    let layout = if with_keys {
        Layout::new(table, ["\t\t{\n\t\t\t", ",\n\t\t\t", "\n\t\t}", ",\n"]).with_keys(table, ": ")
    } else {
        Layout::new(table, ["\t\t[", ", ", "]", ",\n"])
    };
    let rows = layout.write(table, style, options.zone, out);
    out.extend(format!("\n\t],\n\n\t\"rows\": {rows}\n}}\n").as_bytes());
}
