//! Queries that are read together give the answers that they give alone.

use panewise_model::{Duration, Grid, Schedule, Steps, Timestamp};
use panewise_promql::{Batch, Query};

use crate::database::{Database, When, read_back, step_views};
use crate::runner::same_series;

#[test]
fn groupings_of_one_function_share_its_scan() {
    let (database, minute) = (Database::new(), Duration::from_mins(1));
    let viewed = Query::parse("max by (b) (m)").unwrap();
    let views = step_views(&viewed, Schedule::Every(Grid::new(minute, Duration::ZERO)));
    database.engine.set_views(&views).unwrap();
    database.load(
        15,
        &[
            r#"m{a="1", b="x"} 0+3x40"#,
            r#"m{a="1", b="y"} 5+1x20 0+7x19"#,
            r#"m{a="2", b="x"} 1+2x10 stale"#,
            r#"h{a="1"} {{count:1 sum:2}}+{{count:1 sum:2}}x40"#,
            r#"h{a="2"} 1+1x40"#,
        ],
    );
    let texts = [
        "sum by (a) (rate(m[2m]))",
        "avg without (a) (rate(m[2m])) / scalar(max by (b) (m{b='x'}))",
        "quantile(0.9, rate(m[2m]))",
        "topk(1, rate(m[2m]))",
        "stddev(rate(m[2m])) + sum(sum_over_time(m[1m]))",
        "sum by (a) (rate(m[2m]) * 2)",
        "max_over_time(sum(m)[3m:1m])",
        "sum(h)",
        "sum by (a) (h)",
        "count(h)",
        "time()",
    ];
    let queries = texts.map(|text| Query::parse(text).unwrap());
    let range = Steps { first: Timestamp::from_secs(120), step: minute, count: 9 };
    for when in [When::at(180), When::Range(range)] {
        let (steps, is_range) = (when.steps(), matches!(when, When::Range(_)));
        let batch = Batch::read(&database.engine, queries.iter().map(|query| (query, steps)));
        assert_eq!(batch.scans, 2);
        for (query, text) in queries.iter().zip(texts) {
            let together =
                read_back(&batch.answer(&database.engine, query, steps, is_range).unwrap());
            let alone = database.ask(text, when).unwrap();
            assert!(same_series(&alone.series, &together.series), "{text}: {together:?}");
            assert_eq!(
                (together.route, together.warnings),
                (alone.route, alone.warnings),
                "{text}"
            );
        }
    }
}
