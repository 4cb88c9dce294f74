//! The time of each unit of work, in nanoseconds, as `panewise-bench costs` measures it.

use panewise_model::StateKind;

/// Keeping a step view: one series at one step.
pub const STEP_SERIES: f64 = 40.0;
/// Keeping panes: one series in one pane.
pub const PANE_SERIES: f64 = 30.0;
/// One sample under a per-series function.
pub const FUNCTION_SAMPLE: f64 = 1.0;
/// The same for quantiles and moments over time.
pub const HEAVY_FUNCTION_SAMPLE: f64 = 8.0;
pub const DECODE_SAMPLE: f64 = 3.0;
/// Reading raw data: finding and grouping one series, and then each of its points.
pub const SCAN_SERIES: f64 = 150.0;
pub const SCAN_POINT: f64 = 10.0;
/// Reading a view: one selected group.
pub const READ_GROUP: f64 = 60.0;

/// Finding a table row's cell, and more for each key.
pub const ROW: f64 = 2.0;
pub const ROW_KEY: f64 = 2.0;
/// Naming one group of an insert and finding it in the view.
pub const INSERT_GROUP: f64 = 200.0;
/// Decoding and numbering one value of a stored column.
pub const DECODE_VALUE: f64 = 5.0;
/// Making one row of a table's answer.
pub const ANSWER_ROW: f64 = 100.0;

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
        Value | Count | Min | Max | Quantile(_) => (1.0, [1.0, 0.0, 0.0], [1.0, 0.0, 0.0]),
        Sum | Moments | IntegerSum | Counter => (2.0, [2.0, 0.0, 0.0], [2.0, 0.0, 0.0]),
        Least | Greatest | Earliest(_) | Newest(_) => (5.0, [5.0, 0.0, 0.0], [5.0, 0.0, 0.0]),
        Values => (3.0, [10.0, 1.0, 0.0], [20.0, 8.0, 0.0]),
        Distinct => (30.0, [30.0, 30.0, 0.0], [2.0, 0.0, 0.0]),
        Frequencies => (30.0, [30.0, 30.0, 0.0], [50.0, 10.0, 0.0]),
        DdSketch { .. } => (15.0, [20.0, 10.0, 0.1], [50.0, 8.0, 0.1]),
        Kll { .. } => (20.0, [20.0, 15.0, 2.0], [50.0, 8.0, 2.0]),
        HyperLogLog { .. } => (10.0, [50.0, 10.0, 0.5], [30.0, 0.0, 0.0]),
        FrequentItems { .. } => (30.0, [30.0, 30.0, 0.5], [50.0, 10.0, 0.2]),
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
        Values => (24.0, 10.0, f64::INFINITY),
        Distinct | Frequencies => (16.0, 70.0, f64::INFINITY),
        DdSketch { error } => (48.0, 10.0, 40.0 / error.get()),
        Kll { k } => (48.0, 10.0, 30.0 * f64::from(k)),
        HyperLogLog { precision } => (16.0, 8.0, f64::from(precision).exp2()),
        FrequentItems { counters } => (16.0, 70.0, 140.0 * f64::from(counters)),
    };
    StateBytes { empty, value, full }
}
