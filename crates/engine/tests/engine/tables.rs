//! Tables: random rows, views and bounds against plain evaluation, and the rules of inserts.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use arrow::array::{
    ArrayRef, AsArray, Int64Array, RecordBatch, StringArray, TimestampMillisecondArray,
};
use arrow::compute::kernels::{cmp, numeric};
use arrow::datatypes::{DataType, Field, Float64Type, Schema, SchemaRef, TimeUnit};
use panewise_engine::*;
use panewise_model::*;
use rand::prelude::*;

use crate::rig::{Rig, at, secs};

/// Knows three expressions over the column `v`.
pub struct Arithmetic;

struct OfV(String);

impl Expressions for Arithmetic {
    fn compile(&self, text: &str, _: &SchemaRef) -> Result<Arc<dyn Expression>, String> {
        Ok(Arc::new(OfV(text.into())))
    }
}

impl Expression for OfV {
    fn columns(&self) -> &[usize] {
        &[2]
    }

    fn evaluate(&self, batch: &RecordBatch) -> Result<ArrayRef, String> {
        let (v, constant) = (batch.column(0), Int64Array::new_scalar);
        let array = match self.0.as_str() {
            "v > 0" => cmp::gt(v, &constant(0)).map(|passes| Arc::new(passes) as ArrayRef),
            "v % 3" => numeric::rem(v, &constant(3)),
            _ => numeric::div(&constant(60), v),
        };
        array.map_err(|error| error.to_string())
    }
}

#[derive(Clone, Copy)]
struct Row(Timestamp, Option<&'static str>, Option<i64>);

fn definition() -> TableDefinition {
    let time = Field::new("ts", DataType::Timestamp(TimeUnit::Millisecond, None), false);
    let fields =
        vec![time, Field::new("k", DataType::Utf8, true), Field::new("v", DataType::Int64, true)];
    TableDefinition {
        schema: Arc::new(Schema::new(fields)),
        time_column: Some(0),
        retention: None,
        changes: Default::default(),
    }
}

fn insert(rig: &Rig, rows: &[Row], token: Option<&str>) -> Result<bool, TableError> {
    let columns: Vec<ArrayRef> = vec![
        Arc::new(TimestampMillisecondArray::from_iter_values(
            rows.iter().map(|row| row.0.millis()),
        )),
        Arc::new(rows.iter().map(|row| row.1).collect::<StringArray>()),
        Arc::new(rows.iter().map(|row| row.2).collect::<Int64Array>()),
    ];
    rig.insert("t", vec![RecordBatch::try_new(definition().schema, columns).unwrap()], token)
}

fn positive() -> Filter {
    Filter::from_iter([Predicate::Opaque {
        expression: "v > 0".into(),
        reads: ["v".into()].into(),
    }])
}

fn of_v(statistic: Statistic) -> Measure {
    Measure { input: Some("v".into()), ..statistic.into() }
}

fn everything(measures: Vec<Measure>) -> Aggregation {
    Aggregation {
        source: Source::Table("t".into()),
        filter: Filter::default(),
        window: Window::UNBOUNDED,
        bucket: None,
        per_series: None,
        keys: Keys::by([]),
        measures,
    }
}

fn view_for(aggregation: &Aggregation, width: i64) -> View {
    View {
        source: aggregation.source.clone(),
        filter: aggregation.filter.clone(),
        keys: aggregation.keys.clone(),
        layout: Layout::Panes { width: secs(width), closed: Closed::Start },
        states: aggregation
            .measures
            .iter()
            .map(|measure| State { kind: measure.state(), input: measure.input.clone() })
            .collect(),
    }
}

fn rig_with(settings: Settings, views: &[View]) -> Rig {
    let rig = Rig::new(settings, views);
    rig.create_table("t", definition()).unwrap();
    rig
}

type Table = BTreeMap<(Vec<Option<String>>, Option<Timestamp>), Vec<Option<f64>>>;

fn read(rig: &Rig, aggregation: &Aggregation) -> Result<(Table, Route), ReadError> {
    let reading = rig.read_tables(&[Leaf { aggregation, steps: Steps::at(at(0)) }], &[])?;
    let answer = &reading.answers[0];
    let cast = |arrays: &[ArrayRef], to| {
        arrays.iter().map(|array| arrow::compute::cast(array, to).unwrap()).collect::<Vec<_>>()
    };
    let (keys, measures) =
        (cast(&answer.keys, &DataType::Utf8), cast(&answer.measures, &DataType::Float64));
    let rows = (0..answer.rows).map(|row| {
        let key = keys
            .iter()
            .map(|key| key.is_valid(row).then(|| key.as_string::<i32>().value(row).to_owned()));
        let values = measures.iter().map(|values| {
            values.is_valid(row).then(|| values.as_primitive::<Float64Type>().value(row))
        });
        ((key.collect(), answer.buckets.as_ref().map(|buckets| buckets[row])), values.collect())
    });
    Ok((rows.collect(), reading.route))
}

fn total(rig: &Rig, measure: Measure) -> Option<f64> {
    read(rig, &everything(vec![measure])).unwrap().0.into_values().next()?[0]
}

fn plain(rows: &[Row], aggregation: &Aggregation) -> Table {
    let mut groups = BTreeMap::<_, Vec<Row>>::new();
    let passes = |row: &&Row| aggregation.filter.is_empty() || row.2.is_some_and(|v| v > 0);
    for row in rows.iter().filter(passes).filter(|row| aggregation.window.at(at(0)).contains(row.0))
    {
        let keys = [("k", row.1.map(str::to_owned)), ("v % 3", row.2.map(|v| (v % 3).to_string()))];
        let key = keys
            .into_iter()
            .filter(|(name, _)| aggregation.keys.keeps(name))
            .map(|(_, value)| value);
        groups
            .entry((
                key.collect(),
                aggregation.bucket.map(|bucket| bucket.around(row.0).unwrap().start),
            ))
            .or_default()
            .push(*row);
    }
    let measure = |rows: &[Row], measure: &Measure| {
        let values: Vec<_> = rows.iter().filter_map(|row| row.2).collect();
        let value = match measure.statistic {
            Statistic::Count => Some(rows.len() as i64),
            Statistic::Newest(_) => rows.iter().map(|row| (row.0, row.2)).max()?.1,
            _ if values.is_empty() => None,
            Statistic::Least => values.into_iter().min(),
            Statistic::Distinct => Some(values.into_iter().collect::<BTreeSet<_>>().len() as i64),
            _ => Some(values.into_iter().sum()),
        };
        value.map(|value| value as f64)
    };
    groups
        .into_iter()
        .map(|(key, rows)| {
            (key, aggregation.measures.iter().map(|one| measure(&rows, one)).collect())
        })
        .collect()
}

fn simulate(seed: u64, raw_data_retained: bool) -> usize {
    let random = &mut StdRng::seed_from_u64(seed);
    let statistics = [
        Statistic::IntegerSum,
        Statistic::Sum,
        Statistic::Least,
        Statistic::Distinct,
        Statistic::Newest(Nulls::Respected),
    ];
    let shape = Aggregation {
        filter: if random.random_bool(0.5) { positive() } else { Filter::default() },
        keys: Keys::by(["k", "v % 3"].into_iter().filter(|_| random.random_bool(0.6))),
        ..everything([Statistic::Count.into()].into_iter().chain(statistics.map(of_v)).collect())
    };
    let mut view = view_for(&shape, *[10, 60].choose(random).unwrap());
    if random.random_bool(0.5) {
        (view.filter, view.keys) = (Filter::default(), view.keys.union(&Keys::by(["v"])));
    }
    // In most runs it is filled from a finer view, and that in turn from the finest.
    let finer = |filter, width| {
        let keys = Keys::by(["k", "v", "v % 3"]);
        let mut finer = view_for(&Aggregation { filter, keys, ..shape.clone() }, width);
        finer.states.reverse();
        finer
    };
    let mut views = vec![view.clone(), finer(view.filter, 10), finer(Filter::default(), 5)];
    views.truncate(1 + seed as usize % 3);
    let reach = *[None, Some(secs(600))].choose(random).unwrap();
    let feed = |pair: &[View]| Feed { view: pair[0].clone(), from: pair[1].clone(), reach };
    let feeds: Vec<_> = views.windows(2).map(feed).collect();
    let settings = Settings {
        raw_data_retained,
        memory_budget: *[1, 1 << 30].choose(random).unwrap(),
        ..Settings::default()
    };
    let (mut rig, mut rows, mut served) = (rig_with(settings, &views), Vec::new(), 0);
    rig.set_views_and_feeds(&views, &feeds).unwrap();
    for round in 0..45 {
        let first = rows.len();
        for _ in 0..*[1, 1, 1, 30, 30, 500].choose(random).unwrap() {
            let time = at(round * 200
                - if random.random_bool(0.2) { random.random_range(0..900) * 10 } else { 0 });
            let time = time
                + Duration::from_millis(
                    random.random_range(0..200_000) * i64::from(random.random_bool(0.8)),
                );
            let key = *[None, Some(""), Some("a"), Some("é'#")].choose(random).unwrap();
            rows.push(Row(time, key, random.random_bool(0.9).then(|| random.random_range(-4..8))));
        }
        insert(&rig, &rows[first..], None).unwrap();
        match random.random_range(0..14) {
            0 => rig.restart().unwrap(),
            1 => rig.checkpoint().unwrap(),
            2..5 => rig.maintain().unwrap(),
            5 if raw_data_retained => {
                [&[][..], &views].into_iter().for_each(|views| rig.set_views(views).unwrap())
            }
            6 => rig.set_views(&views).unwrap(),
            7..10 => rig.set_views_and_feeds(&views, &feeds).unwrap(),
            _ => {}
        }
        let mut bound = |from: i64| {
            let time = Bound::Absolute(at(random.random_range(from..from + 90) * 60));
            let ragged =
                [time.just_after(), Bound::Absolute(at(random.random_range(from * 60..9_000)))];
            *[Bound::Absent, time]
                .iter()
                .chain(ragged.iter().filter(|_| raw_data_retained))
                .choose(random)
                .unwrap()
        };
        let window = Window { start: bound(-60), end: bound(40) };
        let bucket =
            random.random_bool(0.5).then(|| Bucket::Fixed(Grid::new(secs(1_200), secs(60))));
        let aggregation = Aggregation { window, bucket, ..shape.clone() };
        let (found, route) = read(&rig, &aggregation).unwrap();
        assert_eq!(found, plain(&rows, &aggregation), "seed {seed}, round {round}: {aggregation}");
        served += usize::from(route != Route::Raw);
    }
    served
}

#[test]
fn views_of_tables_equal_plain_evaluation() {
    for raw_data_retained in [true, false] {
        assert!((0..6).map(|seed| simulate(seed, raw_data_retained)).sum::<usize>() > 6 * 30);
    }
}

fn sum_by(keys: &[&str]) -> Aggregation {
    Aggregation { keys: Keys::by(keys.iter().copied()), ..everything(vec![of_v(Statistic::Sum)]) }
}

#[test]
fn without_raw_data_a_new_view_takes_its_history_from_a_finer_one() {
    let (fine, coarse) = (view_for(&sum_by(&["k", "v"]), 10), view_for(&sum_by(&["k"]), 60));
    let mut rig = rig_with(crate::rig::summaries_only(), std::slice::from_ref(&fine));
    let rows: Vec<_> =
        (0..900).map(|second| Row(at(second * 7), Some("a"), Some(second))).collect();
    insert(&rig, &rows, None).unwrap();
    rig.set_views(&[fine.clone(), coarse.clone()]).unwrap();
    rig.restart().unwrap();
    let expected = (plain(&rows, &sum_by(&["k"])), Route::Summary);
    assert_eq!(read(&rig, &sum_by(&["k"])).unwrap(), expected);

    // The coarse view is the only copy of nothing, so it goes with the plan that had it.
    let with_both = rig.usage().memory_bytes;
    rig.set_views(std::slice::from_ref(&fine)).unwrap();
    assert!(rig.usage().memory_bytes < with_both);
    assert_eq!(read(&rig, &sum_by(&["k"])).unwrap(), expected);
}

#[test]
fn a_view_that_is_filled_from_another_holds_only_what_was_needed() {
    let (fine, coarse) = (view_for(&sum_by(&["k", "v"]), 10), view_for(&sum_by(&["k"]), 10));
    let rows: Vec<_> = (0..900).map(|second| Row(at(second * 7), Some("a"), Some(1))).collect();
    let bytes_before_and_after_upkeep = |feeds: &[Feed]| {
        let rig = rig_with(crate::rig::summaries_only(), &[]);
        rig.set_views_and_feeds(&[fine.clone(), coarse.clone()], feeds).unwrap();
        insert(&rig, &rows, None).unwrap();
        let before = rig.usage().memory_bytes;
        rig.maintain().unwrap();
        let after = rig.usage().memory_bytes;
        assert_eq!(total(&rig, of_v(Statistic::Sum)), Some(900.0));
        [before, after]
    };
    let feed = |reach| [Feed { view: coarse.clone(), from: fine.clone(), reach }];
    let [folded, fed, short] =
        [&[][..], &feed(None), &feed(Some(secs(600)))].map(bytes_before_and_after_upkeep);
    assert!(fed[0] < folded[0] * 2 / 3 && fed[1] > folded[1] * 4 / 5, "{fed:?} for {folded:?}");
    assert!(short[1] < fed[1] * 3 / 4, "{short:?} for {fed:?}");
}

#[test]
fn a_token_makes_a_retried_insert_count_once() {
    let mut rig = rig_with(Settings::default(), &[]);
    let row = [Row(at(0), None, Some(5))];
    assert!(insert(&rig, &row, Some("a")).unwrap() && insert(&rig, &row, Some("b")).unwrap());
    for _ in 0..2 {
        rig.restart().unwrap();
        assert!(!insert(&rig, &row, Some("a")).unwrap());
        rig.checkpoint().unwrap();
    }
    assert_eq!(total(&rig, of_v(Statistic::IntegerSum)), Some(10.0));
}

#[test]
fn an_expression_that_fails_spoils_only_the_queries_that_would_fail() {
    let quotient =
        everything(vec![Measure { input: Some("60 / v".into()), ..Statistic::IntegerSum.into() }]);
    let rig =
        rig_with(Settings::default(), &[View { keys: Keys::by(["v"]), ..view_for(&quotient, 60) }]);
    insert(&rig, &[Row(at(0), None, Some(0)), Row(at(1), None, Some(5))], None).unwrap();
    assert!(rig.maintain().is_err() && rig.maintain().is_ok());
    assert!(matches!(read(&rig, &quotient), Err(ReadError::Failed(_))));
    let (guarded, _) = read(&rig, &Aggregation { filter: positive(), ..quotient }).unwrap();
    assert_eq!(guarded.into_values().next(), Some(vec![Some(12.0)]));
}

#[test]
fn files_give_back_just_the_rows_of_a_span_and_nulls_for_a_later_column() {
    let mut rig = rig_with(Settings::default(), &[]);
    let rows: Vec<_> = (0..300_000).map(|second| Row(at(second), None, Some(second))).collect();
    insert(&rig, &rows, None).unwrap();
    rig.checkpoint().unwrap();
    rig.add_column("t", Field::new("added", DataType::Float64, true)).unwrap();
    rig.restart().unwrap();
    assert!(rig.files("parquet").len() > 1);
    for (start, end) in [(0, 300_000), (4_095, 4_097), (131_000, 140_000), (299_999, 400_000)] {
        let scans = rig.read_tables(&[], &[("t", Span::new(at(start), at(end)))]).unwrap().scans;
        let batches: Vec<_> =
            scans[0].parts.iter().flat_map(|part| part.read(&[3, 2])).map(Result::unwrap).collect();
        assert!(batches.iter().all(|batch| batch.column(0).null_count() == batch.num_rows()));
        let values = batches.iter().flat_map(|batch| {
            batch.column(1).as_primitive::<arrow::datatypes::Int64Type>().values().to_vec()
        });
        assert!(values.eq(start..end.min(300_000)), "{start}..{end}");
    }
}

#[test]
fn a_table_that_is_created_again_starts_empty() {
    let count = everything(vec![Statistic::Count.into()]);
    let mut rig = rig_with(Settings::default(), &[view_for(&count, 10)]);
    insert(&rig, &[Row(at(-60_000_000_000), None, None), Row(at(0), None, None)], None).unwrap();
    assert_eq!(total(&rig, Statistic::Count.into()), Some(2.0));
    assert!(matches!(rig.create_table("t", definition()), Err(TableError::Exists(_))));
    rig.drop_table("t").unwrap();
    rig.create_table("t", definition()).unwrap();
    insert(&rig, &[Row(at(0), None, None)], None).unwrap();
    rig.restart().unwrap();
    let (table, route) = read(&rig, &count).unwrap();
    assert_eq!((table.into_values().next(), route), (Some(vec![Some(1.0)]), Route::Summary));
}

#[test]
fn rows_expire_with_their_tables_own_retention() {
    let count = everything(vec![Statistic::Count.into()]);
    let rig = Rig::new(Settings::default(), &[view_for(&count, 60)]);
    rig.create_table("t", TableDefinition { retention: Some(secs(1_000)), ..definition() })
        .unwrap();
    insert(&rig, &(0..5_000).map(|second| Row(at(second), None, None)).collect::<Vec<_>>(), None)
        .unwrap();
    rig.checkpoint().unwrap();
    assert_eq!(total(&rig, Statistic::Count.into()), Some(1_001.0));
}
