//! Reads that repeat take from earlier ones, and still follow every write.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int64Array, RecordBatch, TimestampSecondArray};
use arrow::datatypes::{DataType, Field, Int64Type, Schema, TimeUnit};
use panewise_engine::*;
use panewise_model::*;
use rand::prelude::*;

use crate::plain::Data;
use crate::rig::{Rig, at, batch, secs, series, sum_over, sum_panes};
use crate::simulation::check;

#[test]
fn a_refreshing_panel_follows_late_samples_and_the_retention() {
    for seed in 0..8 {
        let random = &mut StdRng::seed_from_u64(seed);
        let grid = Grid::new(secs(10), secs(0));
        let layout = Layout::Steps { grid, window: secs(5), per_series: None };
        let view = View { keys: Keys::by(["name"]), layout, ..sum_panes(10) };
        let retention = secs(if seed % 2 == 0 { 300 } else { 100_000 });
        let rig = Rig::new(Settings { retention, ..Settings::default() }, &[view]);
        let mut data = Data::new();
        for now in (0..900).step_by(10) {
            let delay = if random.random_bool(0.3) { random.random_range(0..250) } else { 0 };
            let labels = series(&(now / 100 + random.random_range(0..3)).to_string());
            let (time, value) = (at(now - delay), random.random_range(0.0..9.0));
            if !data.get(&labels).is_some_and(|known| known.contains_key(&time)) {
                rig.write(batch(&[(labels.clone(), time, value)])).unwrap();
                data.entry(labels).or_default().insert(time, value);
            }
            for _ in 0..3 {
                let keys = Keys::by(random.random_bool(0.5).then_some("name"));
                let window = Window::trailing(secs(5), secs(random.random_range(0..2) * 20));
                let aggregation = Aggregation { keys, window, ..sum_over(5) };
                let (end, step) =
                    (now + random.random_range(-3..3) * 10, random.random_range(1..3) * 10);
                let steps = Steps::between(at(end - 16 * step), at(end), secs(step));
                check(
                    &rig,
                    &data,
                    Leaf { aggregation: &aggregation, steps },
                    &format!("seed {seed}"),
                )
                .unwrap();
            }
        }
    }
}

/// A HyperLogLog counts few values exactly, so any pane that is lost or stale shows.
#[test]
fn sliding_windows_of_sketches_follow_late_rows() {
    let time = Field::new("ts", DataType::Timestamp(TimeUnit::Second, None), false);
    let fields =
        [time].into_iter().chain(["k", "v"].map(|name| Field::new(name, DataType::Int64, true)));
    let schema = Arc::new(Schema::new(Vec::from_iter(fields)));
    let accuracy = Accuracy::Relative { error: 0.05.into(), failure_probability: None };
    let measure = Measure { statistic: Statistic::Distinct, input: Some("v".into()), accuracy };
    let view = View {
        source: Source::Table("t".into()),
        filter: Filter::default(),
        keys: Keys::by(["k"]),
        layout: Layout::Panes { width: secs(10), closed: Closed::Start },
        states: vec![
            StateKind::Count.into(),
            State { kind: measure.state(), input: measure.input.clone() },
        ],
    };
    for seed in 0..4 {
        let random = &mut StdRng::seed_from_u64(seed);
        let rig = Rig::new(Settings::default(), std::slice::from_ref(&view));
        let definition = TableDefinition {
            schema: Arc::clone(&schema),
            time_column: Some(0),
            retention: None,
            changes: Default::default(),
        };
        rig.create_table("t", definition).unwrap();
        let mut rows = Vec::new();
        for now in (0..4_000).step_by(40) {
            let time =
                at(now - if random.random_bool(0.3) { random.random_range(1..3_000) } else { 1 });
            let key = random.random_range(0..2);
            let columns: Vec<ArrayRef> = vec![
                Arc::new(TimestampSecondArray::from(vec![time.millis() / 1_000])),
                Arc::new(Int64Array::from(vec![key])),
                Arc::new(Int64Array::from(vec![now])),
            ];
            rig.insert(
                "t",
                vec![RecordBatch::try_new(Arc::clone(&schema), columns).unwrap()],
                None,
            )
            .unwrap();
            rows.push((time, now));
            for length in [300, 2_403, 300, 2_403, 300, 2_403] {
                let window = Window { start: Bound::Relative(secs(-length)), end: Bound::Absent };
                let aggregation = Aggregation {
                    source: view.source.clone(),
                    window,
                    keys: Keys::by(random.random_bool(0.5).then_some("k")),
                    measures: vec![measure.clone()],
                    ..sum_over(1)
                };
                let leaf = Leaf { aggregation: &aggregation, steps: Steps::at(at(now)) };
                let answer = rig.read_tables(&[leaf], &[]).unwrap().answers.remove(0);
                let found: i64 =
                    answer.measures[0].as_primitive::<Int64Type>().iter().flatten().sum();
                let inside = rows.iter().filter(|(time, _)| window.at(at(now)).contains(*time));
                assert_eq!(
                    found as usize,
                    BTreeSet::from_iter(inside).len(),
                    "seed {seed}, at {now}"
                );
                assert!(answer.approximate);
            }
        }
    }
}
