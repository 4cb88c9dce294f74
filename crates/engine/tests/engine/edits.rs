//! Unique keys, deletions and dropped partitions, against a map of the rows.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int64Array, RecordBatch, TimestampSecondArray};
use arrow::datatypes::{DataType, Field, Float64Type, Int64Type, Schema, TimeUnit};
use panewise_engine::*;
use panewise_model::*;
use rand::prelude::*;

use crate::rig::{Rig, at, secs};

/// The time in seconds, the key and the value.
type Row = (i64, i64, i64);

fn definition() -> TableDefinition {
    let time = Field::new("ts", DataType::Timestamp(TimeUnit::Second, None), false);
    let [id, v] = ["id", "v"].map(|name| Field::new(name, DataType::Int64, false));
    let partitioning = Partitioning::Time(Bucket::Fixed(Grid::new(secs(600), secs(0))));
    let changes = Changes { unique_key: vec![1], partitioning, ..Changes::default() };
    let schema = Arc::new(Schema::new(vec![time, id, v]));
    TableDefinition { schema, time_column: Some(0), retention: None, changes }
}

fn batch(rows: &[Row]) -> Vec<RecordBatch> {
    let times = rows.iter().map(|row| at(row.0).millis() / 1_000);
    let columns: Vec<ArrayRef> = vec![
        Arc::new(TimestampSecondArray::from_iter_values(times)),
        Arc::new(Int64Array::from_iter_values(rows.iter().map(|row| row.1))),
        Arc::new(Int64Array::from_iter_values(rows.iter().map(|row| row.2))),
    ];
    vec![RecordBatch::try_new(definition().schema, columns).unwrap()]
}

fn keys(ids: &[i64]) -> Vec<RecordBatch> {
    let ids: ArrayRef = Arc::new(Int64Array::from(ids.to_vec()));
    vec![RecordBatch::try_from_iter([("id", ids)]).unwrap()]
}

fn values(batches: &[RecordBatch]) -> Vec<(i64, i64)> {
    let column = |batch: &RecordBatch, at| batch.column(at).as_primitive::<Int64Type>().clone();
    let mut all = Vec::new();
    for batch in batches {
        all.extend(
            column(batch, 1).values().iter().copied().zip(column(batch, 2).values().to_vec()),
        );
    }
    all.sort_unstable();
    all
}

fn scan(rig: &Rig) -> Vec<(i64, i64)> {
    let parts = rig.read_tables(&[], &[("t", Span::ALL)]).unwrap().scans.remove(0).parts;
    values(
        &parts
            .iter()
            .flat_map(|part| part.read(&[0, 1, 2]))
            .map(Result::unwrap)
            .collect::<Vec<_>>(),
    )
}

const STATISTICS: [Statistic; 4] =
    [Statistic::Count, Statistic::IntegerSum, Statistic::Sum, Statistic::Greatest];

fn view(statistic: Statistic) -> View {
    View {
        source: Source::Table("t".into()),
        filter: Filter::default(),
        keys: Keys::by([]),
        layout: Layout::Panes { width: secs(60), closed: Closed::Start },
        states: vec![State { kind: statistic.state(), input: Some("v".into()) }],
    }
}

fn measure(rig: &Rig, statistic: Statistic) -> (Option<i64>, Route) {
    let View { source, filter, keys, .. } = view(statistic);
    let measures = vec![Measure { input: Some("v".into()), ..statistic.into() }];
    let (window, bucket, per_series) = (Window::UNBOUNDED, None, None);
    let aggregation = &Aggregation { source, filter, window, bucket, per_series, keys, measures };
    let reading = rig.read_tables(&[Leaf { aggregation, steps: Steps::at(at(0)) }], &[]).unwrap();
    let values = arrow::compute::cast(&reading.answers[0].measures[0], &DataType::Float64).unwrap();
    (values.as_primitive::<Float64Type>().values().first().map(|it| *it as i64), reading.route)
}

fn rig() -> Rig {
    let rig = Rig::new(Settings::default(), &STATISTICS.map(view));
    rig.create_table("t", definition()).unwrap();
    rig
}

#[test]
fn sums_retract_and_a_maximum_is_rebuilt_only_when_its_row_goes() {
    let rig = rig();
    rig.insert("t", batch(&[(0, 1, 7), (0, 1, 10), (1, 2, 50), (2, 3, 40)]), None).unwrap();
    rig.insert("t", batch(&[(0, 1, 20)]), None).unwrap();
    assert_eq!(measure(&rig, Statistic::IntegerSum), (Some(110), Route::Summary));
    assert_eq!(measure(&rig, Statistic::Greatest), (Some(50), Route::Summary));
    let gone = rig.edit("t", &Edit { delete_keys: keys(&[2, 9]), ..Edit::default() }).unwrap();
    assert_eq!(values(&gone), [(2, 50)]);
    assert_eq!(measure(&rig, Statistic::Sum), (Some(60), Route::Summary));
    assert_eq!(measure(&rig, Statistic::Greatest).0, Some(40));
    rig.maintain().unwrap();
    assert_eq!(measure(&rig, Statistic::Greatest), (Some(40), Route::Summary));
}

#[test]
fn a_float_sum_keeps_what_huge_terms_had_hidden() {
    let rig = rig();
    let rows = [(0, 1, 1 << 62), (0, 2, 1), (0, 3, 1 << 40)];
    rows.iter().for_each(|row| assert!(rig.insert("t", batch(&[*row]), None).unwrap()));
    rig.edit("t", &Edit { delete_keys: keys(&[1, 3]), ..Edit::default() }).unwrap();
    assert_eq!(measure(&rig, Statistic::Sum).0, Some(1));
}

#[test]
fn an_edit_of_rows_that_have_changed_does_nothing() {
    let rig = rig();
    rig.insert("t", batch(&[(0, 1, 1), (0, 2, 2)]), None).unwrap();
    let edit = |remove: Row, insert: Row| {
        let (remove, insert) = (batch(&[remove]), batch(&[insert]));
        rig.edit("t", &Edit { remove, insert, only_new_keys: true, ..Edit::default() })
    };
    assert!(matches!(edit((0, 1, 5), (0, 1, 6)), Err(TableError::Conflict)));
    assert!(matches!(edit((0, 1, 1), (0, 2, 1)), Err(TableError::DuplicateKey)));
    assert_eq!(scan(&rig), [(1, 1), (2, 2)]);
    edit((0, 1, 1), (9, 1, 6)).unwrap();
    assert_eq!(values(&rig.look_up("t", &keys(&[1, 3])).unwrap()), [(1, 6)]);
}

fn change(rig: &Rig, rows: &mut BTreeMap<i64, Row>, random: &mut StdRng) {
    let mut edit = Edit::default();
    let ids: Vec<_> = (0..random.random_range(0..4)).map(|_| random.random_range(0..300)).collect();
    let mut gone: Vec<_> = ids.iter().filter_map(|id| rows.remove(id)).collect();
    edit.delete_keys = keys(&ids);
    let new = (0..random.random_range(0..20)).map(|_| {
        (random.random_range(0..3_000), random.random_range(0..300), random.random_range(-99..99))
    });
    let new: Vec<Row> = new.collect();
    gone.extend(new.iter().filter_map(|row| rows.remove(&row.1)));
    rows.extend(new.iter().map(|row| (row.1, *row)));
    edit.insert = batch(&new);
    assert_eq!(values(&rig.edit("t", &edit).unwrap()), values(&batch(&gone)));
}

fn check(rig: &Rig, rows: &BTreeMap<i64, Row>) {
    assert_eq!(scan(rig), Vec::from_iter(rows.values().map(|row| (row.1, row.2))));
    let all = || rows.values().map(|row| row.2);
    let sum = all().reduce(|a, b| a + b);
    let expected = [sum.map(|_| rows.len() as i64), sum, sum, all().max()];
    assert_eq!(STATISTICS.map(|statistic| measure(rig, statistic).0), expected);
}

#[test]
fn random_edits_survive_checkpoints_and_crashes() {
    for seed in 0..3 {
        let (mut rig, mut rows, mut random) = (rig(), BTreeMap::new(), StdRng::seed_from_u64(seed));
        for _ in 0..150 {
            match random.random_range(0..30) {
                0 => rig.checkpoint().unwrap(),
                1 => rig.restart().unwrap(),
                2..5 => rig.maintain().unwrap(),
                5 => {
                    let start = 600 * random.random_range(0..5);
                    rig.drop_partition("t", Partition::Time(at(start))).unwrap();
                    rows.retain(|_, row: &mut Row| !(start..start + 600).contains(&row.0));
                }
                _ => change(&rig, &mut rows, &mut random),
            }
            check(&rig, &rows);
        }
    }
}

#[test]
fn rows_that_go_during_a_checkpoint_or_a_backfill_stay_gone() {
    let (mut rig, mut rows, mut random) = (rig(), BTreeMap::new(), StdRng::seed_from_u64(7));
    std::thread::scope(|scope| {
        let writer = scope.spawn(|| {
            for _ in 0..200 {
                change(&rig, &mut rows, &mut random);
                check(&rig, &rows);
            }
        });
        while !writer.is_finished() {
            rig.checkpoint().and_then(|()| rig.maintain()).unwrap();
        }
    });
    rig.restart().unwrap();
    check(&rig, &rows);
}
