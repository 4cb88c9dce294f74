use panewise_model::{
    Bound, Bucket, Closed, Duration, Grid, Layout, Measure, State, Timestamp, View,
};
use panewise_sql::{Dialect, readers};

use crate::server::{Server, body};

#[test]
fn the_plugins_macros_become_buckets_and_bounds() {
    let tables = Server::new().database.engine().tables();
    let buckets = [
        "toStartOfInterval(toDateTime(ts), INTERVAL 300 second)",
        "toStartOfInterval(toDateTime64(ts, 3), INTERVAL 300000 millisecond)",
        "(intDiv(toUInt32(ts), 300) * 300) * 1000",
        "(intDiv(toUInt32(ts) * 1000, 300000) * 300000)",
        "(intDiv(toFloat64(ts) * 1000, (300 * 1000)) * (300 * 1000))",
        "toUInt32(toStartOfFiveMinute(ts)) * 1000",
    ];
    let filters = [
        "ts >= toDateTime(86400)",
        "ts >= fromUnixTimestamp64Milli(86400000)",
        "ts >= toDateTime64(86400000/1000, 3)",
        "ts >= 86400",
        "toDate(ts) > '1970-01-01'",
        "toUInt32(ts) > 86399",
    ];
    for (bucket, filter) in buckets.into_iter().zip(filters) {
        let sql = format!("SELECT {bucket} AS t, count() FROM t WHERE {filter} GROUP BY t");
        let [reader] = &readers(&sql, Dialect::ClickHouse, &tables, None).unwrap()[..] else {
            panic!("{sql} has no reader");
        };
        let grid = Grid::new(Duration::from_mins(5), Duration::ZERO);
        assert_eq!(reader.bucket, Some(Bucket::Fixed(grid)), "{sql}");
        assert_eq!(reader.window.start, Bound::Absolute(Timestamp::from_secs(86_400)), "{sql}");
    }
}

#[test]
fn views_give_the_answers_of_raw_data() {
    for measure in [
        "count()",
        "quantile(0.99)(f)",
        "uniq(x)",
        "topK(2)(x)",
        "countIf(x >= 100) / count()",
        "sum(n)",
        "avg(x)",
        "argMax(n, ts)",
    ] {
        let server = Server::new();
        let sql = format!(
            "SELECT k, {measure} FROM t WHERE ts >= now() - INTERVAL 1 DAY GROUP BY k ORDER BY k"
        );
        let (raw, engine) = (server.text(&sql), server.database.engine());
        let reader = readers(&sql, Dialect::ClickHouse, &engine.tables(), None).unwrap().remove(0);
        let state =
            |measure: &Measure| State { kind: measure.state(), input: measure.input.clone() };
        let view = View {
            source: reader.source,
            filter: reader.filter,
            keys: reader.keys,
            layout: Layout::Panes { width: Duration::from_mins(1), closed: Closed::Start },
            states: reader.measures.iter().map(state).collect(),
        };
        engine.set_views(&[view]).unwrap();
        engine.maintain().unwrap();
        let reply = server.post(&[], sql.as_bytes());
        assert_eq!(body(&reply), raw, "{sql}");
        assert_ne!(reply.headers()["x-panewise-route"], "raw", "{sql}");
    }
}
