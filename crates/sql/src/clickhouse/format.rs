//! The formats in which rows come and go.

use crate::Error;

/// The lines that come before the rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Header {
    Absent,
    Names,
    NamesAndTypes,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    TabSeparated(Header),
    Csv(Header),
    Json,
    JsonCompact,
    JsonEachRow,
    Values,
    Native,
    Parquet,
    Arrow,
    ArrowStream,
}

impl Format {
    pub fn named(name: &str) -> Result<Self, Error> {
        let lower = name.to_ascii_lowercase();
        let (family, header) = match lower.split_once("with") {
            Some((family, "names")) => (family, Header::Names),
            Some((family, "namesandtypes")) => (family, Header::NamesAndTypes),
            _ => (lower.as_str(), Header::Absent),
        };
        Ok(match (family, header) {
            ("tabseparated" | "tsv", _) => Self::TabSeparated(header),
            ("csv", _) => Self::Csv(header),
            ("json", Header::Absent) => Self::Json,
            ("jsoncompact", Header::Absent) => Self::JsonCompact,
            ("jsoneachrow" | "jsonlines" | "ndjson", Header::Absent) => Self::JsonEachRow,
            ("values", Header::Absent) => Self::Values,
            ("native", Header::Absent) => Self::Native,
            ("parquet", Header::Absent) => Self::Parquet,
            ("arrow", Header::Absent) => Self::Arrow,
            ("arrowstream", Header::Absent) => Self::ArrowStream,
            _ => return Err(Error::unsupported(format!("the format {name}"))),
        })
    }

    pub fn content_type(self) -> &'static str {
        match self {
            Self::TabSeparated(_) => "text/tab-separated-values; charset=UTF-8",
            Self::Csv(Header::Absent) => "text/csv; charset=UTF-8; header=absent",
            Self::Csv(_) => "text/csv; charset=UTF-8; header=present",
            Self::Json | Self::JsonCompact => "application/json; charset=UTF-8",
            Self::JsonEachRow => "application/x-ndjson; charset=UTF-8",
            Self::Values => "text/plain; charset=UTF-8",
            Self::Native | Self::Parquet | Self::Arrow | Self::ArrowStream => {
                "application/octet-stream"
            }
        }
    }
}
