//! What keeping a view and reading a leaf are estimated to cost, in nanoseconds, bytes and dollars.

use panewise_model::workload::{CostModel, Deployment};
use panewise_model::{
    Aggregation, Bound, Duration, Layout, Measure, Read, SeriesFunction, StateKind, Statistic, View,
};

use crate::readers::Reader;
use crate::statistics::{Population, Statistics};

const STEP_SERIES_NS: f64 = 40.0;
const FUNCTION_SAMPLE_NS: f64 = 1.0;
/// For quantiles and moments over time.
const HEAVY_FUNCTION_SAMPLE_NS: f64 = 8.0;
const PANE_SERIES_NS: f64 = 30.0;
const FOLD_SAMPLE_NS: f64 = 2.0;
/// Finding a table row's group.
const GROUP_ROW_NS: f64 = 20.0;
/// For a sketch or a set of values.
const HASH_VALUE_NS: f64 = 15.0;
const MERGE_SKETCH_BYTE_NS: f64 = 0.1;
const READ_GROUP_NS: f64 = 60.0;
const MERGE_CELL_NS: f64 = 2.0;
const MERGE_VALUE_NS: f64 = 8.0;
const SCAN_SERIES_NS: f64 = 150.0;
const SCAN_SERIES_STEP_NS: f64 = 10.0;
const DECODE_SAMPLE_NS: f64 = 3.0;

/// Step views read windows up to this long from uncompressed samples, and decode longer ones.
const TAIL: Duration = Duration::from_mins(15);
const TAIL_SAMPLE_BYTES: f64 = 16.0;
const COMPRESSED_SAMPLE_BYTES: f64 = 2.0;
const GROUP_BYTES: f64 = 64.0;
const VALUE_BYTES: f64 = 8.0;
const DISTINCT_VALUE_BYTES: f64 = 56.0;
const SKETCH_BYTES_TIMES_ERROR: f64 = 40.0;

fn cell_bytes(kind: StateKind) -> f64 {
    match kind {
        StateKind::Value | StateKind::Count | StateKind::Min | StateKind::Max => 8.0,
        StateKind::Quantile(_) => 8.0,
        StateKind::Values => 24.0,
        StateKind::Sum | StateKind::Moments => 32.0,
        StateKind::IntegerSum => 32.0,
        StateKind::Counter | StateKind::DdSketch { .. } | StateKind::Kll { .. } => 48.0,
        StateKind::Frequencies | StateKind::FrequentItems { .. } => 16.0,
        StateKind::Least | StateKind::Greatest | StateKind::Earliest(_) | StateKind::Newest(_) => {
            48.0
        }
        StateKind::Distinct | StateKind::HyperLogLog { .. } => 16.0,
    }
}

/// What a cell holds beyond its fixed size, once it has taken this many values.
fn grown_bytes(kind: StateKind, values: f64) -> f64 {
    let listed = values * VALUE_BYTES;
    match kind {
        StateKind::Values => listed,
        StateKind::Distinct | StateKind::Frequencies => values * DISTINCT_VALUE_BYTES,
        StateKind::Kll { k } => listed.min(3.0 * f64::from(k) * VALUE_BYTES),
        StateKind::FrequentItems { counters } => {
            values.min(2.0 * f64::from(counters)) * DISTINCT_VALUE_BYTES
        }
        StateKind::DdSketch { error } => listed.min(SKETCH_BYTES_TIMES_ERROR / error.get()),
        StateKind::HyperLogLog { precision } => listed.min(f64::from(precision).exp2()),
        _ => 0.0,
    }
}

fn fold_value_ns(kind: StateKind) -> f64 {
    match kind {
        StateKind::Quantile(_) => MERGE_VALUE_NS,
        StateKind::Distinct | StateKind::Frequencies => HASH_VALUE_NS,
        _ if kind.is_sketch() => HASH_VALUE_NS,
        _ => FOLD_SAMPLE_NS,
    }
}

fn sample_ns(function: Option<SeriesFunction>) -> f64 {
    use SeriesFunction::{InstantDelta, InstantRate, Last, Latest, LatestTime, OverTime};
    match function {
        None => FOLD_SAMPLE_NS,
        Some(Latest | LatestTime | Last | InstantRate | InstantDelta) => 0.0,
        Some(OverTime(Statistic::Quantile(_) | Statistic::Variance | Statistic::StdDev)) => {
            HEAVY_FUNCTION_SAMPLE_NS
        }
        Some(_) => FUNCTION_SAMPLE_NS,
    }
}

/// What a view costs whether or not it is read.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Upkeep {
    pub groups: f64,
    pub ns_per_second: f64,
    /// Its groups, and the cells that its readers keep in memory.
    pub bytes: f64,
    /// The samples that the head holds for it, which all views of its source share.
    pub head_bytes: f64,
}

/// One read of a view.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Access {
    pub ns: f64,
    /// How many of the view's slots it keeps from being spilled.
    pub slots: f64,
}

#[derive(Clone, Copy)]
pub(crate) struct Costs<'a> {
    pub statistics: &'a Statistics,
    pub deployment: &'a Deployment,
}

impl Costs<'_> {
    /// The dollars a second for a steady use of CPU and memory.
    pub fn dollars(self, ns_per_second: f64, bytes: f64) -> f64 {
        let (vcpu_second, gib_second) = match self.deployment.cost_model {
            CostModel::AwsFargateUsEast1 => (1.1244e-5, 1.235e-6),
        };
        ns_per_second / 1e9 * vcpu_second + bytes / f64::from(1 << 30) * gib_second
    }

    pub fn upkeep(self, view: &View, resident_slots: f64) -> Upkeep {
        let data = self.statistics.population(&view.source, &view.filter);
        let groups = data.groups(&view.keys);
        let slots_per_second = 1.0 / view.layout.grid().step().secs_f64();
        let values = values_per_slot(view.layout, data);
        let (slot_ns, head_bytes) = match view.layout {
            Layout::Steps { window, per_series, .. } => {
                let samples = data.per_second * window.secs_f64();
                let (decode_ns, held_bytes) = match self.deployment.raw_data_retained {
                    _ if window <= TAIL => (0.0, TAIL_SAMPLE_BYTES),
                    true => (DECODE_SAMPLE_NS, 0.0),
                    false => (DECODE_SAMPLE_NS, COMPRESSED_SAMPLE_BYTES),
                };
                let function_ns = samples * (decode_ns + sample_ns(per_series));
                (data.series * STEP_SERIES_NS + function_ns, samples * held_bytes)
            }
            Layout::Panes { .. } if data.is_table() => (values * GROUP_ROW_NS, 0.0),
            Layout::Panes { .. } => (data.series * PANE_SERIES_NS, 0.0),
        };

        let (mut fold_ns, mut slot_bytes) = (0.0, 0.0);
        for state in &view.states {
            fold_ns += values * fold_value_ns(state.kind);
            slot_bytes +=
                groups * (cell_bytes(state.kind) + grown_bytes(state.kind, values / groups));
        }
        Upkeep {
            groups,
            ns_per_second: (slot_ns + fold_ns) * slots_per_second,
            // One more slot is being filled.
            bytes: groups * GROUP_BYTES + slot_bytes * (resident_slots + 1.0),
            head_bytes,
        }
    }

    /// The nanoseconds of one read from raw data.
    pub fn scan(self, reader: &Reader<'_>) -> f64 {
        let aggregation = reader.aggregation;
        let data = self.statistics.population(&aggregation.source, &aggregation.filter);
        let (points, window) = (reader.points as f64, self.window_secs(reader));
        let decoded = data.per_second * (window * points).min(window + reader.range().secs_f64());
        let folded = data.per_second * window * points;
        let values = if aggregation.per_series.is_some() { data.series * points } else { folded };
        let quantiles = aggregation.measures.iter().map(|measure| measure.statistic.state());
        let quantiles = quantiles
            .filter(|kind| matches!(kind, StateKind::Values | StateKind::Distinct))
            .count() as f64;
        data.series * (SCAN_SERIES_NS + points * SCAN_SERIES_STEP_NS)
            + decoded * raw_sample_ns(data)
            + folded * sample_ns(aggregation.per_series)
            + values * quantiles * MERGE_VALUE_NS
    }

    pub fn access(self, view: &View, reader: &Reader<'_>, read: &Read) -> Access {
        let aggregation = reader.aggregation;
        let data = self.statistics.population(&aggregation.source, &aggregation.filter);
        let groups = data.groups(&view.keys);
        let points = reader.points as f64;
        let width = view.layout.grid().step().secs_f64();
        let range = reader.range().min(self.deployment.retention).secs_f64();

        let (merged, values, slots) = match view.layout {
            Layout::Steps { .. } => (1.0, values_per_slot(view.layout, data), range / width + 1.0),
            Layout::Panes { .. } => {
                let window = self.window_secs(reader);
                let merged = panes_merged(view.layout, aggregation, window);
                let spanned = (range + window) / width;
                // A wide pane is as small as a narrow one, unless it keeps every value.
                let grows = read.states.iter().any(|s| {
                    matches!(view.states[*s].kind, StateKind::Values | StateKind::Distinct)
                });
                let slots = if grows { spanned } else { spanned.min(points * merged) };
                (merged, data.per_second * window, slots)
            }
        };
        let measure_ns = |(state, measure): (&usize, &Measure)| {
            let kind = view.states[*state].kind;
            let sorts = matches!(kind, StateKind::Values | StateKind::Distinct)
                || (kind == StateKind::Value && measure.statistic.state() == StateKind::Values);
            let sketch_ns = grown_bytes(kind, values / groups / merged) * MERGE_SKETCH_BYTE_NS;
            groups * merged * MERGE_CELL_NS
                + if sorts { values * MERGE_VALUE_NS } else { groups * merged * sketch_ns }
        };
        let point_ns: f64 = read.states.iter().zip(&aggregation.measures).map(measure_ns).sum();
        let mut ns = groups * READ_GROUP_NS + points * point_ns;
        if read.ragged {
            // The two edges of a window add up to one pane on average.
            let edges = data.per_second * width * points;
            ns += data.series * (SCAN_SERIES_NS + points * SCAN_SERIES_STEP_NS)
                + edges
                    * (raw_sample_ns(data)
                        + read
                            .states
                            .iter()
                            .map(|state| fold_value_ns(view.states[*state].kind))
                            .sum::<f64>());
        }
        Access { ns, slots }
    }

    /// The length of one window that can hold data. An open end stops at the evaluation time.
    fn window_secs(self, reader: &Reader<'_>) -> f64 {
        let (window, time) = (reader.aggregation.window, reader.schedule.anchor());
        let length = match (window.start, window.end) {
            (Bound::Relative(start), Bound::Absent) => -start,
            (Bound::Relative(_), Bound::Relative(_)) | (Bound::Absolute(_), Bound::Absolute(_)) => {
                window.at(time).length()
            }
            _ => self.deployment.retention,
        };
        length.min(self.deployment.retention).max(Duration::TICK).secs_f64()
    }
}

fn raw_sample_ns(data: Population<'_>) -> f64 {
    DECODE_SAMPLE_NS + if data.is_table() { GROUP_ROW_NS } else { 0.0 }
}

/// How many values are folded into one slot, over all its groups.
fn values_per_slot(layout: Layout, data: Population<'_>) -> f64 {
    match layout {
        Layout::Steps { per_series: Some(_), .. } => data.series,
        Layout::Steps { window: length, .. } | Layout::Panes { width: length, .. } => {
            data.per_second * length.secs_f64()
        }
    }
}

/// How many panes make up one window: the widest that fit, and narrower ones at both ends.
fn panes_merged(layout: Layout, aggregation: &Aggregation, window_secs: f64) -> f64 {
    let bucket = aggregation.bucket.map(|bucket| bucket.boundaries().step());
    let mut width = layout.grid().step().secs_f64();
    let mut at_ends = 0.0;
    for level in layout.levels().into_iter().skip(1).map(|grid| grid.step()) {
        let divides_buckets = bucket.is_some_and(|bucket| !bucket.is_multiple_of(level));
        if level.secs_f64() * 2.0 > window_secs || divides_buckets {
            break;
        }
        at_ends += level.secs_f64() / width - 1.0;
        width = level.secs_f64();
    }
    at_ends + (window_secs / width).max(1.0)
}
