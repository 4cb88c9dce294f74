//! `histogram_quantile` and `histogram_fraction`. The buckets of a classic histogram are series
//! with an `le` label.

use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::IndexMap;
use panewise_model::{Labels, LabelsRef, METRIC_NAME, Steps};
use panewise_summary::{ABSENT, Histogram, is_absent};

use super::classic::{Bucket, Classic, make_monotonic};
use super::native::{self, Estimated};
use super::{Evaluated, Evaluation};
use crate::annotation::{Annotation, Info};
use crate::matrix::{Matrix, has_values};
use crate::syntax::Site;
use crate::tree::Estimate;

const BOUND_LABEL: &str = "le";

impl Evaluation {
    pub(super) fn histogram(
        &mut self,
        estimate: &Estimate,
        mut input: Matrix,
        steps: Steps,
        site: Site,
    ) -> Evaluated {
        let natives = input.split_off_histograms();
        match estimate {
            Estimate::Quantile(q) => {
                let q = self.scalar(q, steps)?;
                let has_rank = q.iter().any(|q| (0.0..=1.0).contains(q));
                let repair =
                    |row: &mut [f64], below: &mut [f64]| make_monotonic(row, below) && has_rank;
                let classics =
                    self.of_classics(input, site, repair, |one, step| one.quantile(q[step]))?;
                self.add_natives(classics, natives, site, |one, step| {
                    native::quantile(one, q[step])
                })
            }
            Estimate::Fraction { lower, upper } => {
                let (lower, upper) = (self.scalar(lower, steps)?, self.scalar(upper, steps)?);
                let fraction = |one: Classic<'_>, step| one.fraction(lower[step], upper[step]);
                let classics = self.of_classics(input, site, |_, _| false, fraction)?;
                self.add_natives(classics, natives, site, |one, step| {
                    native::fraction(one, lower[step], upper[step])
                })
            }
        }
    }

    /// `repair` sees each bucket's row in order of bound, with a row of its own to carry along.
    fn of_classics(
        &mut self,
        mut input: Matrix,
        site: Site,
        repair: impl Fn(&mut [f64], &mut [f64]) -> bool,
        estimate: impl Fn(Classic<'_>, usize) -> f64,
    ) -> Evaluated {
        let width = input.width;
        let histograms = self.classics(&input, site);
        let mut out = Matrix::with_capacity(histograms.len(), width)?;
        let (mut carried, mut present) = (vec![ABSENT; width], Vec::new());
        for (labels, mut buckets) in histograms {
            sort_and_coalesce(&mut buckets, &mut input);
            carried.fill(ABSENT);
            let (mut has_gaps, mut repaired) = (false, false);
            for bucket in &buckets {
                let row = &mut input.values[bucket.start..][..width];
                has_gaps |= row.iter().fold(false, |found, count| found | count.is_nan());
                repaired |= repair(row, &mut carried);
            }
            if repaired && buckets.last().is_some_and(|last| last.bound == f64::INFINITY) {
                self.annotations.add(Info::BucketsFall(labels.get(METRIC_NAME).into()), site);
            }
            for (step, out) in out.push(labels)?.iter_mut().enumerate() {
                let counts = &input.values[step..];
                let mut buckets = buckets.as_slice();
                if has_gaps {
                    present.clear();
                    present
                        .extend(buckets.iter().filter(|bucket| !is_absent(counts[bucket.start])));
                    buckets = &present;
                }
                if !buckets.is_empty() {
                    *out = estimate(Classic { buckets, counts }, step);
                }
            }
        }
        Ok(out)
    }

    /// Series whose bound is missing or is no number belong to no histogram.
    fn classics(
        &mut self,
        input: &Matrix,
        site: Site,
    ) -> IndexMap<Labels, Vec<Bucket>, RandomState> {
        let mut histograms: IndexMap<Labels, Vec<Bucket>, RandomState> = IndexMap::default();
        let mut buffer = String::new();
        for (row, labels) in input.labels.iter().enumerate() {
            let Ok(bound) = labels.get(BOUND_LABEL).parse() else {
                if has_values(input.row(row)) {
                    let [bound, metric] =
                        [BOUND_LABEL, METRIC_NAME].map(|name| labels.get(name).into());
                    self.annotations.add(Annotation::BadBound(bound, metric), site);
                }
                continue;
            };
            let bucket = Bucket { bound, start: row * input.width };
            let rest = labels.iter().filter(|(name, _)| *name != BOUND_LABEL);
            let rest = LabelsRef::encode(rest, &mut buffer);
            match histograms.get_mut(&rest) {
                Some(buckets) => buckets.push(bucket),
                None => drop(histograms.insert(rest.to_labels(), vec![bucket])),
            }
        }
        histograms
    }

    /// Where a native and a classic histogram have the same labels, neither gives a value.
    fn add_natives(
        &mut self,
        mut out: Matrix,
        natives: Matrix,
        site: Site,
        estimate: impl Fn(Histogram<'_>, usize) -> Estimated,
    ) -> Evaluated {
        if natives.labels.is_empty() {
            return out.without_name();
        }
        let classic_rows: HashMap<Labels, usize> = out.labels.iter().cloned().zip(0..).collect();
        for (labels, handles) in natives.labels.iter().zip(natives.rows()) {
            let row = match classic_rows.get(labels) {
                Some(row) => out.row_mut(*row),
                None => out.push(labels.clone())?,
            };
            let metric = || labels.get(METRIC_NAME).to_owned();
            for (step, (out, handle)) in row.iter_mut().zip(handles).enumerate() {
                let Some(histogram) = natives.histograms.get(*handle) else { continue };
                if !is_absent(std::mem::replace(out, ABSENT)) {
                    self.annotations.add(Annotation::ClassicAndNative(metric()), site);
                    continue;
                }
                let (value, info) = estimate(histogram, step);
                info.into_iter().for_each(|info| self.annotations.add(info(metric()), site));
                *out = value;
            }
        }
        out.without_name()
    }
}

/// Adds up buckets whose bounds are spellings of one number, such as `1` and `1.0`.
fn sort_and_coalesce(buckets: &mut Vec<Bucket>, input: &mut Matrix) {
    buckets.sort_by(|a, b| a.bound.total_cmp(&b.bound));
    buckets.dedup_by(|repeat, kept| {
        if repeat.bound != kept.bound {
            return false;
        }
        for step in 0..input.width {
            let more = input.values[repeat.start + step];
            let count = &mut input.values[kept.start + step];
            if !is_absent(more) {
                *count = if is_absent(*count) { more } else { *count + more };
            }
        }
        true
    });
}
