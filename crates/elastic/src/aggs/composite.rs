//! `composite`: every combination of some values, a page at a time.

use std::cmp::Ordering;

use super::dimension::{Reshape, Role};
use super::format::Format;
use super::rows::{Bucket, Builder, Fault, Output, Partition, Row, of_reads, too_many_buckets};
use super::steps::{DATE_KEYS, NUMBER_KEYS, Steps};
use super::{Asked, Level, Lowering, Parent, Scope};
use crate::error::{Error, Result};
use crate::mapping::Kind;
use crate::object::{MOST_CRITERIA, Object, only_member};
use crate::value::{Value, float_of};

pub struct Composite {
    pub level: Level,
    pub sources: Vec<Source>,
    size: usize,
    after: Option<Vec<Value>>,
}

pub struct Source {
    pub name: String,
    pub format: Format,
    descends: bool,
    may_lack: bool,
    /// Where a missing value sorts, if not as the least.
    missing_first: Option<bool>,
}

impl<'a> Lowering<'a> {
    pub(super) fn composite(
        &mut self,
        scopes: &[Scope<'a>],
        asked: Asked<'_>,
        parent: Parent,
    ) -> Result<Composite> {
        let options = Object::of(asked.kind, asked.body, "sources size after")?;
        if parent != Parent::Top {
            return Err(Error::argument(
                "[composite] aggregation cannot be used with a parent aggregation, other than a filter",
            ));
        }
        let size = options.count("size", 1)?.unwrap_or(10);
        if size > self.most_buckets {
            return Err(too_many_buckets(self.most_buckets));
        }
        let after = options.named("after")?;
        let (mut scopes, mut sources, mut after_values) =
            (scopes.to_vec(), Vec::<Source>::new(), Vec::new());
        options.required("sources")?;
        let listed = options.short_list("sources", MOST_CRITERIA)?;
        for json in listed {
            let (name, json) = only_member("sources", json)?;
            if sources.iter().any(|source| source.name == name) {
                return Err(Error::argument(format!(
                    "Composite source names must be unique, found duplicates: [{name}]"
                )));
            }
            let (kind, body) = only_member(name, json)?;
            let keys = match kind {
                "terms" => "field value_type format",
                "histogram" => NUMBER_KEYS,
                "date_histogram" => DATE_KEYS,
                _ => {
                    return Err(Error::parsing(format!(
                        "Unknown or unsupported composite source [{kind}]"
                    )));
                }
            };
            let source =
                Object::of(kind, body, &format!("{keys} order missing_bucket missing_order"))?;
            let (subject, steps) = match kind {
                "terms" => (self.subject(source, "keyword")?, None),
                _ => self.stepped(source).map(|(subject, steps)| (subject, Some(steps)))?,
            };
            let reshape = steps.map_or(Reshape::Same, Steps::reshape);
            let may_lack = source.flag("missing_bucket")? == Some(true);
            if subject.is_range {
                return Err(Error::unsupported(format!(
                    "a [composite] of the ranges in [{}]",
                    subject.name
                )));
            }
            let descends = source.word("order", &["asc", "desc"])? == Some("desc");
            let is_whole =
                kind != "histogram" && matches!(subject.field.kind, Kind::Integer(_) | Kind::Date);
            let is_walked = sources.is_empty() && is_whole && !descends && !may_lack;
            let role = Role::Source { may_lack, is_walked };
            scopes =
                scopes.iter().map(|scope| scope.grouped_by(&subject, &reshape, role)).collect();
            // A date is a number here, unless a format is asked for.
            let is_raw = subject.field.kind == Kind::Date && !source.has("format");
            if let Some(after) = after {
                let json = after.get(name).filter(|_| after.len() == listed.len());
                let json = json.ok_or_else(|| {
                    Error::argument("[after] needs one value for each of the [sources]")
                })?;
                after_values.push(match (json.as_f64(), steps) {
                    _ if json.is_null() && may_lack => Value::Null,
                    (Some(number), Some(steps)) => steps.key(number),
                    (None, Some(steps)) => steps.key(float_of(&subject.value(json, self.now)?)),
                    (Some(number), None) if is_raw => Value::Integer(number as i128),
                    _ => subject.key(json, self.now)?,
                });
            }
            let missing_order = source.word("missing_order", &["default", "first", "last"])?;
            let missing_first =
                missing_order.filter(|word| *word != "default").map(|word| word == "first");
            if missing_first.is_some() && !may_lack {
                return Err(Error::argument("[missing_order] needs [missing_bucket]"));
            }
            sources.push(Source {
                name: name.to_owned(),
                format: if is_raw { Format::Raw } else { subject.format },
                descends,
                may_lack,
                missing_first,
            });
        }
        if sources.is_empty() {
            return Err(Error::argument("Composite [sources] cannot be null or empty"));
        }
        let level = self.level(&scopes, asked.inner, Parent::Other)?;
        Ok(Composite { level, sources, size, after: after.map(|_| after_values) })
    }
}

impl Composite {
    pub(super) fn build(&self, builder: &mut Builder<'_>, rows: &[Row]) -> Result<Output, Fault> {
        let may_lack = Vec::from_iter(self.sources.iter().map(|source| source.may_lack));
        let mut pairs = builder.combinations(of_reads(rows, &self.level.reads), 0, &may_lack)?;
        if let Some(after) = self.after.as_ref().map(Vec::from_iter) {
            pairs.retain(|(key, _)| self.compare(key, &after).is_gt());
        }
        let partition = Partition::of(pairs, |a, b| self.compare(a, b));
        let buckets = partition.groups().take(self.size).map(|(key, rows)| {
            Ok(Bucket {
                keys: key.iter().copied().cloned().collect(),
                ..builder.bucket(&self.level, rows)?
            })
        });
        let mut buckets = buckets.collect::<Result<Vec<_>, Fault>>()?;
        self.level.run_pipelines(&mut buckets);
        Ok(Output::Buckets(buckets, 0))
    }

    fn compare(&self, a: &[&Value], b: &[&Value]) -> Ordering {
        let orders = self.sources.iter().zip(a.iter().zip(b)).map(|(source, (a, b))| {
            let placed = source.missing_first.filter(|_| a.is_null() || b.is_null());
            if placed.map_or(source.descends, |first| !first) { b.cmp(a) } else { a.cmp(b) }
        });
        orders.fold(Ordering::Equal, Ordering::then)
    }
}
