//! What a view costs whether or not it is read.

use panewise_model::{
    Duration, Filter, Keys, Layout, RollUp, SeriesFunction, Source, Statistic, View,
};

use super::cell::Cell;
use super::{Costs, Load, seen, units};

/// Step views read samples this recent uncompressed, and decode older ones. As in the engine.
const LONGEST_TAIL: Duration = Duration::from_mins(16);
const TAIL_SAMPLE_BYTES: f64 = 16.0;
const COMPRESSED_SAMPLE_BYTES: f64 = 2.0;
const COMPRESSED_ROW_BYTES: f64 = 24.0;
/// A group's labels and their index, and its place among a view's series.
const GROUP_BYTES: f64 = 128.0;
const MEMBER_BYTES: f64 = 4.0;
/// A step view's values of one series at the last step and the next.
const RECENT_BYTES: f64 = 18.0;
/// Cells are loaded and spilled so many slots at a time.
const TILE_SLOTS: f64 = 32.0;
/// The middle of a long window is read from wider panes. Only so many of each width are in use.
const EDGE_SLOTS: f64 = 8.0 * TILE_SLOTS;
/// A table is taken to get one insert a second, which is folded in pieces of at most this many rows.
const PIECE_ROWS: f64 = 131_072.0;

/// A candidate's size, worked out once for all its readers.
pub(crate) struct Footprint {
    pub groups: f64,
    pub(super) cells: Vec<Cell>,
    /// Its own grid first, then each wider one.
    pub(super) levels: Vec<Level>,
}

pub(super) struct Level {
    pub width: Duration,
    /// How many values one cell takes.
    pub values: f64,
    /// For each state.
    pub merge_ns: Vec<f64>,
    /// Of all groups and states.
    slot_bytes: f64,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Upkeep {
    /// What it takes however it is filled, without the cells that its readers keep in memory.
    pub own: Load,
    /// What it takes besides if it is folded from raw data. It is then kept for all the retention.
    pub folded: Load,
    /// The samples that the head then holds for it, which all views of its source share.
    pub head_bytes: f64,
}

impl Footprint {
    /// The cells that a reader keeps in memory, given the seconds of its range and of one window.
    pub(super) fn resident_bytes(&self, range: f64, window: f64) -> f64 {
        let read = self.levels.iter().enumerate();
        let read = read.filter(|(depth, level)| *depth == 0 || level.width.secs_f64() <= window);
        let bytes = |(_, level): (usize, &Level)| {
            let width = level.width.secs_f64();
            (range / width + (window / width).min(EDGE_SLOTS)) * level.slot_bytes
        };
        read.map(bytes).sum::<f64>().ceil()
    }
}

impl Costs<'_> {
    pub fn footprint(self, view: &View) -> Footprint {
        let data = self.statistics.population(&view.source, &view.filter);
        let groups = data.groups(&view.keys);
        let cells = view.states.iter().map(|s| Cell::new(s.kind, s.input.as_ref(), data));
        let cells: Vec<_> = cells.collect();
        let level = |width: Duration| {
            let values = match view.layout {
                Layout::Steps { per_series: Some(_), .. } => data.series,
                Layout::Steps { window, .. } => data.per_second * window.secs_f64(),
                Layout::Panes { .. } => data.per_second * width.secs_f64(),
            } / groups;
            let merge_ns = cells.iter().map(|cell| cell.merge_ns(values)).collect();
            let bytes = cells.iter().map(|cell| cell.empty_bytes() + cell.grown_bytes(values));
            Level { width, values, merge_ns, slot_bytes: groups * bytes.sum::<f64>() }
        };
        let widths = view.layout.levels().into_iter().map(|grid| grid.step()).enumerate();
        let widths =
            widths.filter(|(depth, width)| *depth == 0 || *width <= self.deployment.retention);
        let levels = widths.map(|(_, width)| level(width)).collect();
        Footprint { groups, cells, levels }
    }

    pub fn upkeep(self, view: &View, footprint: &Footprint) -> Upkeep {
        let Footprint { groups, cells, levels } = footprint;
        let data = self.statistics.population(&view.source, &view.filter);
        let recent_bytes = view.layout.per_series().map_or(0.0, |_| RECENT_BYTES);
        let empty_tile = TILE_SLOTS * cells.iter().map(|cell| cell.empty_bytes()).sum::<f64>();
        // Each level has a tile that is being filled.
        let memory_bytes = groups * (GROUP_BYTES + empty_tile * levels.len() as f64)
            + levels[0].slot_bytes
            + data.series * (MEMBER_BYTES + recent_bytes);
        let widening_ns = |pair: &[Level]| {
            groups * pair[0].merge_ns.iter().sum::<f64>() / pair[0].width.secs_f64()
        };
        let ns_per_second = levels.windows(2).fold(0.0, |ns, pair| ns + widening_ns(pair));
        let written: f64 =
            levels.iter().map(|level| level.slot_bytes / level.width.secs_f64()).sum();
        Upkeep {
            own: Load { ns_per_second, memory_bytes: memory_bytes.ceil(), disk_bytes: 0.0 },
            folded: Load {
                ns_per_second: self.folding_ns(view, footprint),
                memory_bytes: 0.0,
                disk_bytes: written * self.deployment.retention.secs_f64(),
            },
            head_bytes: self.head_bytes(view).ceil(),
        }
    }

    /// The nanoseconds a second of filling a view from raw data.
    fn folding_ns(self, view: &View, Footprint { groups, cells, levels }: &Footprint) -> f64 {
        let data = self.statistics.population(&view.source, &view.filter);
        let (width, values) = (levels[0].width.secs_f64(), levels[0].values * groups);
        let slot_ns = match view.layout {
            Layout::Steps { window, per_series, .. } => {
                let decode_ns = if window <= LONGEST_TAIL { 0.0 } else { units::DECODE_SAMPLE };
                let samples = data.per_second * window.secs_f64();
                data.series * units::STEP_SERIES + samples * (decode_ns + sample_ns(per_series))
            }
            Layout::Panes { .. } if data.is_table() => {
                let pieces = (data.per_second / PIECE_ROWS).max(1.0).max(1.0 / width);
                let rows = data.per_second / pieces;
                let merge_ns: f64 = cells.iter().map(|cell| cell.merge_ns(rows / groups)).sum();
                let piece_ns =
                    seen(*groups, rows) * units::INSERT_GROUP + rows.min(*groups) * merge_ns;
                let all = Filter::default();
                let tested = self.statistics.population(&view.source, &all).per_second
                    * view.filter.predicates().count() as f64;
                (pieces * piece_ns + tested * units::DECODE_VALUE) * width
                    + values * row_ns(&view.keys)
            }
            Layout::Panes { .. } => data.series * units::PANE_SERIES,
        };
        (slot_ns + values * cells.iter().map(|cell| cell.fold_ns()).sum::<f64>()) / width
    }

    /// The nanoseconds a second of filling `view` from `finer`.
    pub fn rolling_up_ns(self, finer: &View, from: &Footprint, view: &View, how: &RollUp) -> f64 {
        let groups = match how.residual.is_empty() {
            true => from.groups,
            false => self.statistics.population(&view.source, &view.filter).groups(&finer.keys),
        };
        let base = &from.levels[0];
        let merge_ns: f64 = how.states.iter().map(|state| base.merge_ns[*state]).sum();
        groups * merge_ns / base.width.secs_f64()
            + from.groups * units::READ_GROUP / view.layout.grid().step().secs_f64()
    }

    /// The disk that a source's raw data takes over the retention.
    pub fn raw_bytes(self, source: &Source) -> f64 {
        let all = Filter::default();
        let data = self.statistics.population(source, &all);
        let each = if data.is_table() { COMPRESSED_ROW_BYTES } else { COMPRESSED_SAMPLE_BYTES };
        data.per_second * self.deployment.retention.secs_f64() * each
    }

    /// Of all the metric's series, whichever of them the view takes.
    fn head_bytes(self, view: &View) -> f64 {
        let all = Filter::default();
        let data = self.statistics.population(&view.source, &all);
        let (window, recent) = match view.layout {
            _ if !matches!(view.source, Source::Metric(_)) => return 0.0,
            Layout::Panes { width, .. } => (width, width * 2),
            Layout::Steps { grid, window, .. } => (window, window + grid.step().min(window)),
        };
        let compressed = if self.deployment.raw_data_retained { Duration::ZERO } else { window };
        data.per_second * recent.min(LONGEST_TAIL).secs_f64() * TAIL_SAMPLE_BYTES
            + data.per_second * compressed.secs_f64() * COMPRESSED_SAMPLE_BYTES
    }
}

pub(super) fn key_count(keys: &Keys) -> f64 {
    if let Keys::By(keys) = keys { keys.len() as f64 } else { 0.0 }
}

pub(super) fn row_ns(keys: &Keys) -> f64 {
    units::ROW + key_count(keys) * units::ROW_KEY
}

pub(super) fn sample_ns(function: Option<SeriesFunction>) -> f64 {
    use SeriesFunction::{InstantDelta, InstantRate, Last, Latest, LatestTime, OverTime};
    match function {
        None | Some(Latest | LatestTime | Last | InstantRate | InstantDelta) => 0.0,
        Some(OverTime(Statistic::Quantile(_) | Statistic::Variance | Statistic::StdDev)) => {
            units::HEAVY_FUNCTION_SAMPLE
        }
        Some(_) => units::FUNCTION_SAMPLE,
    }
}
