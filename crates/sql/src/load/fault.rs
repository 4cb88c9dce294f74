//! What is wrong with a file, and where.

use std::fmt;

/// How much of a value a message quotes.
const QUOTED_CHARS: usize = 60;

#[derive(Debug, Default)]
pub struct Fault {
    pub file: Option<String>,
    /// Counted from 1, as an editor does.
    pub line: Option<usize>,
    pub column: Option<String>,
    pub cause: String,
}

impl Fault {
    pub(super) fn new(cause: impl ToString) -> Self {
        Self { cause: cause.to_string(), ..Self::default() }
    }

    pub(super) fn at(line: usize, cause: impl ToString) -> Self {
        Self { line: Some(line), ..Self::new(cause) }
    }

    pub(super) fn in_column(self, column: &str) -> Self {
        Self { column: Some(column.to_owned()), ..self }
    }

    pub(super) fn in_file(self, file: &str) -> Self {
        Self { file: Some(file.to_owned()), ..self }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let line = self.line.map(|line| format!("line {line}"));
        let column = self.column.as_deref().map(|name| format!("column {}", quoted(name)));
        let place: Vec<_> = [self.file.clone(), line, column].into_iter().flatten().collect();
        if !place.is_empty() {
            write!(f, "{}: ", place.join(", "))?;
        }
        f.write_str(&self.cause)
    }
}

impl std::error::Error for Fault {}

impl From<std::io::Error> for Fault {
    fn from(error: std::io::Error) -> Self {
        Self::new(error)
    }
}

impl From<datafusion::arrow::error::ArrowError> for Fault {
    fn from(error: datafusion::arrow::error::ArrowError) -> Self {
        Self::new(error)
    }
}

/// Shortened, and with control characters escaped, so that it is safe to print.
pub(super) fn quoted(value: &str) -> String {
    match value.char_indices().nth(QUOTED_CHARS) {
        Some((end, _)) => format!("{:?}…", &value[..end]),
        None => format!("{value:?}"),
    }
}

/// A value that a message can point at.
#[derive(Clone, Debug)]
pub(super) struct Example {
    pub line: usize,
    pub value: String,
}

impl Example {
    pub fn keep_first(slot: &mut Option<Self>, line: usize, value: &str) {
        slot.get_or_insert_with(|| Self { line, value: value.to_owned() });
    }

    pub fn fault(&self, complaint: impl fmt::Display) -> Fault {
        Fault::at(self.line, format!("{} {complaint}", quoted(&self.value)))
    }
}

impl fmt::Display for Example {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} on line {}", quoted(&self.value), self.line)
    }
}
