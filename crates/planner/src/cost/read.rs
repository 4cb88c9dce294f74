//! What one read of a leaf costs, from raw data or from a view.

use panewise_model::{Bound, Duration, Layout, Read, StateKind, View};

use super::cell::Cell;
use super::upkeep::{Footprint, Level, key_count, row_ns, sample_ns};
use super::{Costs, seen, units};
use crate::readers::Reader;
use crate::statistics::Population;

/// A reader's size, worked out once for all its candidates.
pub(crate) struct Demand<'a> {
    reader: &'a Reader<'a>,
    data: Population<'a>,
    /// The seconds of one window that can hold data, and from the first point to the last.
    window: f64,
    range: f64,
    /// The groups of its answer.
    groups: f64,
    /// The cells of each of those, at one point.
    buckets: f64,
    /// The state that each measure needs by itself.
    cells: Vec<Cell>,
}

impl<'a> Costs<'a> {
    pub fn demand(self, reader: &'a Reader<'a>) -> Demand<'a> {
        let (leaf, retention) = (reader.aggregation, self.deployment.retention);
        let data = self.statistics.population(&leaf.source, &leaf.filter);
        // An open end stops at the evaluation time.
        let window = match (leaf.window.start, leaf.window.end) {
            (Bound::Relative(start), Bound::Absent) => -start,
            (Bound::Relative(_), Bound::Relative(_)) | (Bound::Absolute(_), Bound::Absolute(_)) => {
                leaf.window.at(reader.schedule.anchor()).length()
            }
            _ => retention,
        };
        let window = window.min(retention).max(Duration::TICK).secs_f64();
        let bucket = leaf.bucket.and_then(|bucket| bucket.around(reader.schedule.anchor()));
        let bucket = bucket.map_or(window, |span| span.length().secs_f64());
        let cells = leaf.measures.iter().map(|m| Cell::new(m.state(), m.input.as_ref(), data));
        Demand {
            reader,
            data,
            window,
            range: reader.range().min(retention).secs_f64(),
            groups: data.groups(&leaf.keys),
            buckets: (window / bucket).max(1.0),
            cells: cells.collect(),
        }
    }
}

impl Demand<'_> {
    /// The nanoseconds of one read from raw data.
    pub fn scan_ns(&self) -> f64 {
        let (data, points) = (self.data, self.reader.points as f64);
        let decoded = data.per_second * (self.window * points).min(self.window + self.range);
        let folded = data.per_second * self.window;
        let per_series = self.reader.aggregation.per_series;
        let point_ns = folded * sample_ns(per_series)
            + self.measuring_ns(if per_series.is_some() { data.series } else { folded });
        self.decoding_ns(decoded) + points * point_ns + self.answering_ns()
    }

    /// The nanoseconds of one read from a view.
    pub fn read_ns(&self, view: &View, footprint: &Footprint, read: &Read) -> f64 {
        let (leaf, points) = (self.reader.aggregation, self.reader.points as f64);
        let groups = self.groups_read(view, footprint, read);
        let base = &footprint.levels[0];
        let merge_ns = |level: &Level| read.states.iter().map(|s| level.merge_ns[*s]).sum::<f64>();
        let cells = || read.states.iter().map(|state| footprint.cells[*state]);
        let finish_ns = |count: f64, values: f64| {
            count * cells().map(|cell| cell.finish_ns(values / count)).sum::<f64>()
        };
        let values = self.data.per_second * self.window;
        let point_ns = match view.layout {
            Layout::Steps { .. } if view.states.iter().any(|s| s.kind == StateKind::Value) => {
                self.measuring_ns(groups)
            }
            Layout::Steps { .. } => {
                groups * merge_ns(base) + finish_ns(self.groups, groups * base.values)
            }
            Layout::Panes { .. } if leaf.per_series.is_some() => {
                groups * self.merging_ns(&footprint.levels, merge_ns)
                    + finish_ns(groups, values)
                    + self.measuring_ns(groups)
            }
            Layout::Panes { .. } => {
                let mut group_ns = self.merging_ns(&footprint.levels, merge_ns);
                let kinds = read.states.iter().map(|state| view.states[*state].kind);
                if self.shares_windows()
                    && groups * 2.0 >= footprint.groups
                    && StateKind::gain_by_stretches(kinds)
                {
                    // The reads of one window merge its panes once, and each takes that.
                    let reads = self.reader.reads_per_second
                        * self.reader.schedule.step().max(base.width).secs_f64();
                    let stretch_ns: f64 = cells().map(|cell| cell.merge_ns(values / groups)).sum();
                    group_ns = group_ns.min(group_ns / reads + stretch_ns);
                }
                groups * group_ns + finish_ns(self.groups * self.buckets, values)
            }
        };
        let mut ns = groups * units::READ_GROUP + points * point_ns + self.answering_ns();
        if read.ragged {
            let edges = self.edge_values(base);
            ns += self.decoding_ns(edges) + edges * cells().map(Cell::fold_ns).sum::<f64>();
        }
        ns
    }

    /// The same if every state were a count: what the view's groups and panes alone make it take.
    pub fn plain_read_ns(&self, view: &View, footprint: &Footprint, read: &Read) -> f64 {
        let cell_ns = units::state_times(StateKind::Count).merge.cell;
        let point_ns = match view.layout {
            Layout::Steps { .. } => cell_ns,
            Layout::Panes { .. } => self.merging_ns(&footprint.levels, |_| cell_ns),
        };
        let edges_ns = if read.ragged {
            self.decoding_ns(self.edge_values(&footprint.levels[0]))
        } else {
            0.0
        };
        self.groups_read(view, footprint, read)
            * (units::READ_GROUP + self.reader.points as f64 * point_ns)
            + self.answering_ns()
            + edges_ns
    }

    fn groups_read(&self, view: &View, footprint: &Footprint, read: &Read) -> f64 {
        if read.residual.is_empty() { footprint.groups } else { self.data.groups(&view.keys) }
    }

    /// The two edges of a window add up to one pane on average.
    fn edge_values(&self, base: &Level) -> f64 {
        self.data.per_second * base.width.secs_f64() * self.reader.points as f64
    }

    /// The cells of a view that its reads keep in memory.
    pub fn resident_bytes(&self, view: &View, footprint: &Footprint) -> f64 {
        let window = if let Layout::Panes { .. } = view.layout { self.window } else { 0.0 };
        footprint.resident_bytes(self.range, window)
    }

    fn shares_windows(&self) -> bool {
        self.data.is_table() && self.reader.repeats() && self.reader.aggregation.bucket.is_none()
    }

    /// Of getting so many samples or rows to their groups.
    fn decoding_ns(&self, count: f64) -> f64 {
        let (leaf, points) = (self.reader.aggregation, self.reader.points as f64);
        if !self.data.is_table() {
            let series_ns = units::SCAN_SERIES + points * units::SCAN_POINT;
            return self.data.series * series_ns + count * units::DECODE_SAMPLE;
        }
        let inputs = leaf.measures.iter().filter(|measure| measure.input.is_some()).count();
        let columns =
            1.0 + key_count(&leaf.keys) + (inputs + leaf.filter.predicates().count()) as f64;
        count / self.data.passing_share * columns * units::DECODE_VALUE
            + count * row_ns(&leaf.keys)
            + seen(self.groups, count) * units::INSERT_GROUP
    }

    /// Of turning so many plain values into one point of the answer.
    fn measuring_ns(&self, values: f64) -> f64 {
        let count = self.groups * self.buckets;
        let ns = |cell: &Cell| values * cell.fold_ns() + count * cell.finish_ns(values / count);
        self.cells.iter().map(ns).sum()
    }

    fn answering_ns(&self) -> f64 {
        if self.data.is_table() { self.groups * self.buckets * units::ANSWER_ROW } else { 0.0 }
    }

    /// Of merging one group's window: the widest panes that fit, and narrower ones at both ends.
    fn merging_ns(&self, levels: &[Level], merge_ns: impl Fn(&Level) -> f64) -> f64 {
        let (leaf, schedule) = (self.reader.aggregation, self.reader.schedule);
        let bucket = leaf.bucket.map(|bucket| bucket.boundaries().step());
        let (mut level, mut rest, mut ns) = (&levels[0], self.window, 0.0);
        for wider in &levels[1..] {
            let (narrow, wide) = (level.width.secs_f64(), wider.width.secs_f64());
            if wide > rest || bucket.is_some_and(|bucket| !bucket.is_multiple_of(wider.width)) {
                break;
            }
            // Windows that move by whole wide panes have no ends.
            let stride = schedule.step().gcd(wider.width).secs_f64().max(narrow);
            let at_ends = (wide - stride).max(rest % wide);
            ns += at_ends / narrow * merge_ns(level);
            (level, rest) = (wider, rest - at_ends);
        }
        ns + rest.max(levels[0].width.secs_f64()) / level.width.secs_f64() * merge_ns(level)
    }
}
