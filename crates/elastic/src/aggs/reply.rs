//! Writes buckets as Elasticsearch does.

use super::composite::Composite;
use super::filters::Filters;
use super::format::Format;
use super::histogram::Histogram;
use super::metric::{FIRST_BOUND, Function, Metric, STATS};
use super::rows::{Bucket, Output};
use super::steps::Steps;
use super::terms::Terms;
use super::{Kind, Level};
use crate::value::Value;
use crate::writer::{Writer, check_reply_size, java_text};

#[derive(Clone, Copy, Default)]
pub struct Style {
    /// Each name starts with its aggregation's type.
    pub typed_keys: bool,
}

impl Level {
    pub fn is_empty(&self) -> bool {
        self.children.is_empty()
    }

    /// Each child, as a member of the object that is being written. It stops once the reply is too
    /// large, which the caller must check.
    pub fn write(&self, bucket: &Bucket, style: Style, out: &mut Writer) {
        for (child, output) in self.children.iter().zip(&bucket.outputs) {
            match output {
                _ if check_reply_size(out.0.len()).is_err() => return,
                Output::Absent => continue,
                _ if style.typed_keys => {
                    out.key(&format!("{}#{}", child.kind.type_name(), child.name)).raw("{")
                }
                _ => out.key(&child.name).raw("{"),
            };
            if let Some(meta) = &child.meta {
                out.key("meta").json(meta);
            }
            match (&child.kind, output) {
                (Kind::Metric(metric), _) => metric.write(output, out),
                (Kind::Pipeline(pipeline), Output::Number(number)) => {
                    write_value("value", *number, &pipeline.format, out)
                }
                (Kind::Pipeline(pipeline), Output::Numbers(numbers)) => {
                    let named = ["value", "normalized_value"].into_iter().zip(numbers);
                    named.for_each(|(name, number)| {
                        write_value(name, *number, &pipeline.format, out)
                    });
                }
                (Kind::Terms(terms), Output::Buckets(buckets, others)) => {
                    terms.write(buckets, *others, style, out)
                }
                (Kind::Histogram(histogram), Output::Buckets(buckets, _)) => {
                    histogram.write(buckets, style, out)
                }
                (Kind::Composite(composite), Output::Buckets(buckets, _)) => {
                    composite.write(buckets, style, out)
                }
                (Kind::Filters(filters), Output::Buckets(buckets, _)) => {
                    filters.write(buckets, style, out)
                }
                _ => {}
            }
            out.raw("}");
        }
    }

    fn write_contents(&self, bucket: &Bucket, style: Style, out: &mut Writer) {
        out.item().raw(r#""doc_count":"#).integer(bucket.count);
        self.write(bucket, style, out);
    }

    /// `start` writes each bucket up to its count.
    fn write_buckets(
        &self,
        buckets: &[Bucket],
        is_keyed: bool,
        style: Style,
        out: &mut Writer,
        start: impl Fn(&Bucket, &mut Writer),
    ) {
        out.key("buckets").raw(if is_keyed { "{" } else { "[" });
        for bucket in buckets {
            if check_reply_size(out.0.len()).is_err() {
                return;
            }
            start(bucket, out);
            self.write_contents(bucket, style, out);
            out.raw("}");
        }
        out.raw(if is_keyed { "}" } else { "]" });
    }
}

impl Kind {
    fn type_name(&self) -> &str {
        match self {
            Self::Metric(metric) if metric.function.is_hdr() => "hdr_percentiles",
            Self::Metric(metric) if metric.type_name == "percentiles" => "tdigest_percentiles",
            Self::Metric(Metric { type_name, .. }) | Self::Filters(Filters { type_name, .. }) => {
                type_name
            }
            Self::Terms(terms) => terms.type_name,
            Self::Histogram(Histogram { steps: Steps::Dates(_), .. }) => "date_histogram",
            Self::Histogram(_) => "histogram",
            Self::Composite(_) => "composite",
            Self::Pipeline(pipeline) => pipeline.type_name(),
        }
    }
}

/// What is not finite counts as no value.
fn write_value(name: &str, number: f64, format: &Format, out: &mut Writer) {
    if number.is_finite() {
        write_number(name, number, format, out);
    } else {
        out.key(name).raw("null");
    }
}

fn write_number(name: &str, number: f64, format: &Format, out: &mut Writer) {
    out.key(name).float(number);
    if !format.is_raw() {
        out.key(&format!("{name}_as_string")).text(&format.text(&Value::Float(number)));
    }
}

impl Metric {
    fn write(&self, output: &Output, out: &mut Writer) {
        match (&self.function, output) {
            (Function::ValueCount | Function::Cardinality, Output::Number(count)) => {
                _ = out.key("value").integer(*count as u64)
            }
            // The least and the greatest of no values are infinite.
            (Function::Min | Function::Max, Output::Number(number)) if number.is_infinite() => {
                _ = out.key("value").raw("null")
            }
            (_, Output::Null) => _ = out.key("value").raw("null"),
            (_, Output::Number(number)) => write_number("value", *number, &self.format, out),
            (Function::Percentiles { percents, is_keyed, digits: _ }, Output::Numbers(numbers)) => {
                out.key("values").raw(if *is_keyed { "{" } else { "[" });
                for (percent, number) in percents.iter().zip(numbers) {
                    if *is_keyed {
                        write_value(&java_text(*percent), *number, &self.format, out);
                    } else {
                        write_value(
                            "value",
                            *number,
                            &self.format,
                            out.item().raw(r#"{"key":"#).float(*percent),
                        );
                        out.raw("}");
                    }
                }
                out.raw(if *is_keyed { "}" } else { "]" });
            }
            (_, Output::Numbers(stats)) => self.write_stats(stats, out),
            _ => {}
        }
    }

    fn write_stats(&self, stats: &[f64], out: &mut Writer) {
        let is_empty = stats[0] == 0.0;
        out.key("count").integer(stats[0] as u64);
        let suffixes =
            if self.format.is_raw() || is_empty { &[""][..] } else { &["", "_as_string"] };
        for suffix in suffixes {
            for (position, (name, number)) in STATS.iter().zip(stats).enumerate().skip(1) {
                if position == FIRST_BOUND {
                    out.key(&format!("std_deviation_bounds{suffix}")).raw("{");
                }
                if suffix.is_empty() || position >= FIRST_BOUND {
                    out.key(name)
                } else {
                    out.key(&format!("{name}{suffix}"))
                };
                match suffix.is_empty() {
                    true if is_empty => out.finite_or_null(*number),
                    true => out.float(*number),
                    false => out.text(&self.format.text(&Value::Float(*number))),
                };
            }
            out.raw(if stats.len() == STATS.len() { "}" } else { "" });
        }
    }
}

impl Terms {
    fn write(&self, buckets: &[Bucket], others: u64, style: Style, out: &mut Writer) {
        out.key("doc_count_error_upper_bound").raw("0").key("sum_other_doc_count").integer(others);
        self.level.write_buckets(buckets, false, style, out, |bucket, out| {
            out.item().raw(r#"{"key":"#);
            match self.formats.as_slice() {
                [Format::Raw] => out.value(&bucket.key),
                [Format::Ip] => out.text(&Format::Ip.text(&bucket.key)),
                [format] => {
                    out.value(&bucket.key).key("key_as_string").text(&format.text(&bucket.key))
                }
                formats => {
                    out.raw("[");
                    formats
                        .iter()
                        .zip(&bucket.keys)
                        .for_each(|(format, key)| format.write(key, out.item()));
                    let texts = Vec::from_iter(
                        formats.iter().zip(&bucket.keys).map(|(format, key)| format.text(key)),
                    );
                    out.raw("]").key("key_as_string").text(&texts.join("|"))
                }
            };
        });
    }
}

impl Histogram {
    fn write(&self, buckets: &[Bucket], style: Style, out: &mut Writer) {
        self.level.write_buckets(buckets, self.is_keyed, style, out, |bucket, out| {
            if self.is_keyed { out.key(&self.format.text(&bucket.key)) } else { out.item() }
                .raw("{");
            if !self.format.is_raw() {
                out.raw(r#""key_as_string":"#).text(&self.format.text(&bucket.key)).raw(",");
            }
            out.raw(r#""key":"#).value(&bucket.key);
        });
    }
}

impl Composite {
    fn write(&self, buckets: &[Bucket], style: Style, out: &mut Writer) {
        let key = |bucket: &Bucket, out: &mut Writer| {
            out.raw("{");
            self.sources
                .iter()
                .zip(&bucket.keys)
                .for_each(|(source, key)| source.format.write(key, out.key(&source.name)));
            out.raw("}");
        };
        buckets.last().into_iter().for_each(|last| key(last, out.key("after_key")));
        self.level.write_buckets(buckets, false, style, out, |bucket, out| {
            key(bucket, out.item().raw(r#"{"key":"#))
        });
    }
}

impl Filters {
    fn write(&self, buckets: &[Bucket], style: Style, out: &mut Writer) {
        if let ([branch], [bucket], true) = (self.branches.as_slice(), buckets, self.is_single()) {
            return branch.level.write_contents(bucket, style, out);
        }
        out.key("buckets").raw(if self.is_keyed { "{" } else { "[" });
        for (branch, bucket) in self.branches.iter().zip(buckets) {
            match &branch.key {
                Some(key) if self.is_keyed => out.key(key).raw("{"),
                Some(key) => out.item().raw(r#"{"key":"#).text(key),
                None => out.item().raw("{"),
            };
            branch.members.iter().for_each(|(name, value)| _ = out.key(name).json(value));
            branch.level.write_contents(bucket, style, out);
            out.raw("}");
        }
        out.raw(if self.is_keyed { "}" } else { "]" });
    }
}
