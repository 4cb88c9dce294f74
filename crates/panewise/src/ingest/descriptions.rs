//! Each metric family's type, help text and unit, which query editors show.

use std::collections::BTreeMap;

use parking_lot::RwLock;
use serde_json::{Value, json};

use super::Error;
use super::message::{Message, integer, string};

/// Families that would take the total past this go undescribed.
const MAX_BYTES: usize = 32 << 20;
const BYTES_PER_FAMILY: usize = 160;

/// In memory only, as in Prometheus: senders repeat them every minute or more often.
#[derive(Default)]
pub struct Descriptions(RwLock<Families>);

#[derive(Default)]
struct Families {
    by_name: BTreeMap<Box<str>, (Type, Box<str>, Box<str>)>,
    bytes: usize,
}

#[derive(Clone, Copy, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Type {
    Unknown,
    Counter,
    Gauge,
    Histogram,
    GaugeHistogram,
    Summary,
    Info,
    StateSet,
}

impl Type {
    /// Both versions of remote write number them alike.
    pub fn numbered(number: u64) -> Self {
        use Type::*;
        let all = [Unknown, Counter, Gauge, Histogram, GaugeHistogram, Summary, Info, StateSet];
        all.get(number as usize).copied().unwrap_or(Unknown)
    }

    /// The family that a series of this type belongs to.
    pub fn family(self, metric: &str) -> &str {
        let suffixes: &[&str] = match self {
            Self::Histogram => &["_bucket", "_sum", "_count"],
            Self::GaugeHistogram => &["_bucket", "_gsum", "_gcount"],
            Self::Summary => &["_sum", "_count"],
            _ => &[],
        };
        suffixes.iter().find_map(|suffix| metric.strip_suffix(suffix)).unwrap_or(metric)
    }
}

impl Descriptions {
    /// The latest description of a family replaces any other.
    pub(super) fn set(&self, family: &str, kind: Type, help: &str, unit: &str) {
        let size =
            |help: &str, unit: &str| BYTES_PER_FAMILY + family.len() + help.len() + unit.len();
        let is_blank = kind == Type::Unknown && help.is_empty() && unit.is_empty();
        let is_known = (self.0.read().by_name.get(family))
            .is_some_and(|known| (known.0, &*known.1, &*known.2) == (kind, help, unit));
        if family.is_empty() || is_blank || is_known {
            return;
        }
        let mut families = self.0.write();
        let freed = families.by_name.get(family).map_or(0, |(_, help, unit)| size(help, unit));
        let bytes = families.bytes - freed + size(help, unit);
        if bytes <= MAX_BYTES {
            families.bytes = bytes;
            families.by_name.insert(family.into(), (kind, help.into(), unit.into()));
        }
    }

    pub(super) fn read(&self, message: &Message) -> Result<(), Error> {
        for metadata in message.metadata() {
            let metadata = metadata?;
            let text = |number| string(metadata, number).map(String::from_utf8_lossy);
            self.set(&text(2)?, Type::numbered(integer(metadata, 1)?), &text(4)?, &text(5)?);
        }
        Ok(())
    }

    /// In the form of Prometheus's `/api/v1/metadata`.
    pub fn to_json(&self, only: Option<&str>, limit: usize) -> Value {
        let families = self.0.read();
        (families.by_name.iter())
            .filter(|(name, _)| only.is_none_or(|only| only == &***name))
            .take(limit)
            .map(|(name, (kind, help, unit))| {
                (name.to_string(), json!([{"type": kind, "help": help, "unit": unit}]))
            })
            .collect()
    }
}
