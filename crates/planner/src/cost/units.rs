//! The time of each unit of work, in nanoseconds, as `panewise-bench costs` measures it.

use panewise_model::StateKind;

/// Keeping a step view: one series at one step.
pub const STEP_SERIES: f64 = 110.0;
/// Keeping panes: one series in one pane.
pub const PANE_SERIES: f64 = 40.0;
/// One sample under a per-series function.
pub const FUNCTION_SAMPLE: f64 = 1.2;
/// The same for quantiles and moments over time.
pub const HEAVY_FUNCTION_SAMPLE: f64 = 3.9;
pub const DECODE_SAMPLE: f64 = 5.1;
/// Reading raw data: finding and grouping one series, and then each of its points.
pub const SCAN_SERIES: f64 = 81.0;
pub const SCAN_POINT: f64 = 2.8;
/// Reading a view: one selected group.
pub const READ_GROUP: f64 = 26.0;

/// Finding a table row's cell, and more for each key.
pub const ROW: f64 = 0.3;
pub const ROW_KEY: f64 = 1.8;
/// Naming one group of an insert and finding it in the view.
pub const INSERT_GROUP: f64 = 175.0;
/// Decoding and numbering one value of a stored column.
pub const DECODE_VALUE: f64 = 1.4;
/// Making one row of a table's answer.
pub const ANSWER_ROW: f64 = 88.0;

/// The work on one cell.
#[derive(Clone, Copy, Debug)]
pub struct StateTimes {
    /// Taking one value.
    pub fold: f64,
    pub merge: Effort,
    pub finish: Effort,
}

/// Work that grows with the values in a cell, until that is a full sketch.
#[derive(Clone, Copy, Debug)]
pub struct Effort {
    pub cell: f64,
    pub value: f64,
    /// For each byte of a full sketch.
    pub byte: f64,
}

pub fn state_times(kind: StateKind) -> StateTimes {
    use StateKind::*;
    let (fold, merge, finish) = match kind {
        Value | Count | Min | Max | Quantile(_) => (0.2, [0.2, 0.0, 0.0], [0.9, 0.0, 0.0]),
        Sum | Moments | IntegerSum | Counter => (1.2, [1.2, 0.0, 0.0], [1.2, 0.0, 0.0]),
        Least | Greatest | Earliest(_) | Newest(_) => (2.6, [4.8, 0.0, 0.0], [1.1, 0.0, 0.0]),
        Values => (2.7, [8.0, 0.6, 0.0], [6.8, 4.6, 0.0]),
        Distinct => (137.0, [39.0, 22.0, 0.0], [1.7, 0.1, 0.0]),
        Frequencies => (136.0, [49.0, 32.0, 0.0], [2.5, 0.1, 0.0]),
        DdSketch { .. } => (9.5, [8.7, 20.0, 0.07], [8.8, 4.5, 0.19]),
        Kll { .. } => (30.0, [8.9, 15.0, 0.72], [7.6, 4.7, 0.82]),
        HyperLogLog { .. } => (9.2, [20.0, 8.0, 0.11], [19.0, 0.0, 0.01]),
        FrequentItems { .. } => (37.0, [47.0, 36.0, 0.37], [1.8, 0.1, 0.0]),
    };
    let effort = |[cell, value, byte]: [f64; 3]| Effort { cell, value, byte };
    StateTimes { fold, merge: effort(merge), finish: effort(finish) }
}

/// The size of one cell, in bytes.
#[derive(Clone, Copy, Debug)]
pub struct StateBytes {
    pub empty: f64,
    /// More for each value that it lists.
    pub value: f64,
    /// The most that it grows by; infinite if it lists every value.
    pub full: f64,
}

pub fn state_bytes(kind: StateKind) -> StateBytes {
    use StateKind::*;
    let (empty, value, full) = match kind {
        Value | Count | Min | Max | Quantile(_) => (8.0, 0.0, 0.0),
        Sum | Moments | IntegerSum => (32.0, 0.0, 0.0),
        Counter | Least | Greatest | Earliest(_) | Newest(_) => (48.0, 0.0, 0.0),
        Values => (24.0, 10.7, f64::INFINITY),
        Distinct | Frequencies => (16.0, 67.0, f64::INFINITY),
        DdSketch { error } => (48.0, 10.7, 46.0 / error.get()),
        Kll { k } => (48.0, 10.7, 40.0 * f64::from(k)),
        HyperLogLog { precision } => (16.0, 5.3, f64::from(precision).exp2()),
        FrequentItems { counters } => (16.0, 67.0, 126.0 * f64::from(counters)),
    };
    StateBytes { empty, value, full }
}
