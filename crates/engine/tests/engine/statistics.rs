//! Measured statistics against the data that was written.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch, TimestampMillisecondArray};
use panewise_engine::*;
use panewise_model::*;
use rand::prelude::*;

use crate::rig::{Rig, at, batch, secs};

#[test]
fn a_metric_has_its_recent_series_their_interval_and_their_label_values() {
    let rig = Rig::new(Settings { shards: 3, ..Settings::default() }, &[]);
    assert_eq!(rig.metric_statistics("m"), None);
    rig.put("departed", -10_000, 1.0).unwrap();
    let labels = |number: usize| {
        let [few, many] = [number % 7, number / 2].map(|value| value.to_string());
        Labels::from_pairs([(METRIC_NAME, "m"), ("few", &few), ("many", &many)])
    };
    for time in [0, 30] {
        let samples: Vec<_> = (0..4_000).map(|number| (labels(number), at(time), 1.0)).collect();
        rig.write(batch(&samples)).unwrap();
    }
    let measured = rig.metric_statistics("m").unwrap();
    assert_eq!((measured.series, measured.scrape_interval), (Some(4_000), Some(secs(30))));
    assert_eq!(measured.distinct["few"], 7);
    assert!((1_800..2_200).contains(&measured.distinct["many"]), "{measured:?}");
}

#[test]
fn a_table_has_its_rate_and_its_columns_values_in_memory_and_in_files() {
    let random = &mut StdRng::seed_from_u64(1);
    let times = (0..144_000).map(|row| at(0).millis() + row * 50);
    let mut column = |values| -> ArrayRef {
        Arc::new(Int64Array::from_iter_values((0..144_000).map(|_| random.random_range(0..values))))
    };
    let rows = RecordBatch::try_from_iter([
        ("ts", Arc::new(TimestampMillisecondArray::from_iter_values(times)) as ArrayRef),
        ("few", column(5)),
        ("many", column(20_000)),
    ]);
    let (rig, rows) = (Rig::new(Settings::default(), &[]), rows.unwrap());
    let definition = TableDefinition {
        schema: rows.schema(),
        time_column: Some(0),
        retention: None,
        changes: Default::default(),
    };
    rig.create_table("t", definition).unwrap();
    assert_eq!(rig.table_statistics("t").unwrap(), None);
    rig.insert("t", vec![rows], None).unwrap();
    for _ in 0..2 {
        let measured = rig.table_statistics("t").unwrap().unwrap();
        assert!((19.0..22.0).contains(&measured.rows_per_second.unwrap()), "{measured:?}");
        assert_eq!(measured.distinct["few"], 5);
        assert!((17_000..23_000).contains(&measured.distinct["many"]), "{measured:?}");
        rig.checkpoint().unwrap();
    }
}
