//! The samples of a batch that were not stored.

use std::fmt;

use panewise_summary::InvalidHistogram;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Cause {
    #[error("another value is already stored for that timestamp")]
    Conflict,
    #[error("it is older than the retention")]
    Expired,
    #[error("it is later than `lateness` allows without raw data, so its range is now incomplete")]
    TooLate,
    #[error("it is more than ten minutes ahead of the server's clock")]
    Ahead,
    #[error("the stored samples that it would join are damaged")]
    Unverifiable,
    #[error(
        "the series is new, and the server holds as many as --max-series allows: raise that to take more"
    )]
    TooManySeries,
    #[error("the series has no metric name")]
    Unnamed,
    #[error("the series has a label name that is empty or repeated")]
    BadLabelName,
    #[error("the series' labels are not UTF-8")]
    NotUtf8,
    #[error("the series' labels are longer than 256 KiB")]
    LabelsTooLong,
    #[error("the histogram is invalid: {0}")]
    Histogram(InvalidHistogram),
}

/// How many samples were refused, and one of them as an example.
#[derive(Clone, Debug, Default)]
pub struct Refusals {
    count: usize,
    example: Option<(String, Cause)>,
}

impl Refusals {
    pub fn count(&self) -> usize {
        self.count
    }

    pub fn cause(&self) -> Option<Cause> {
        self.example.as_ref().map(|(_, cause)| *cause)
    }

    pub(crate) fn add(&mut self, count: usize, cause: Cause, subject: impl FnOnce() -> String) {
        if count > 0 {
            self.count += count;
            self.example.get_or_insert_with(|| (subject().chars().take(500).collect(), cause));
        }
    }

    pub(crate) fn merge(&mut self, other: Self) {
        self.count += other.count;
        self.example = self.example.take().or(other.example);
    }
}

impl fmt::Display for Refusals {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.example {
            Some((subject, cause)) if self.count == 1 => write!(f, "refused {subject}: {cause}"),
            Some((subject, cause)) => {
                write!(f, "refused {} samples, among them {subject}: {cause}", self.count)
            }
            None => f.write_str("refused nothing"),
        }
    }
}
