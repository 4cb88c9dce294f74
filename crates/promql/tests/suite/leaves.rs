//! What a query asks of the engine, as the planner sees it.

use panewise_model::{Duration, Grid, Schedule, Timestamp};
use panewise_promql::{Query, parse_selector};

fn every(secs: i64) -> Schedule {
    Schedule::Every(Grid::new(Duration::from_secs(secs), Duration::ZERO))
}

#[test]
fn queries_are_cut_into_the_widest_leaves() {
    let cuts: &[(&str, &[&str])] = &[
        ("m", &["value by series of latest of m[5m]"]),
        ("sum by (a) ((rate((m[1m]))))", &["sum by (a) of rate of m[1m]"]),
        ("sum(m) / sum({'m', a=~'.*'})", &["sum by () of latest of m[5m]"]),
        ("group without (a) (m offset -1m)", &["count without (a) of latest of m[5m] offset -1m"]),
        ("quantile(1 - 1/4, m)", &["quantile(0.75) by () of latest of m[5m]"]),
        ("sum(count_over_time(m[1h]))", &["count by () of m[1h]"]),
        ("max(max_over_time(m[1h]))", &["max by () of m[1h]"]),
        ("max(min_over_time(m[1h]))", &["max by () of min over time of m[1h]"]),
        ("avg(avg_over_time(m[1h]))", &["avg by () of avg over time of m[1h]"]),
        ("sum by (__name__) (m)", &["sum by (__name__) of latest of m[5m]"]),
        ("sum by (__name__) (rate(m[1m]))", &["sum by () of rate of m[1m]"]),
        ("absent(m{a='1'})", &[r#"count by () of latest of m{a="1"}[5m]"#]),
        ("sum({a='1'})", &[r#"value by series of latest of any metric{a="1"}[5m]"#]),
        (
            "predict_linear(m[1h] offset 1m, 2 * 60)",
            &["value by series of predict(180) of m[1h] offset 1m"],
        ),
        ("quantile_over_time(time(), m[1m])", &[]),
    ];
    for (query, expected) in cuts {
        let readers = Query::parse(query).unwrap().readers(every(15));
        let leaves: Vec<_> = readers.iter().map(|(leaf, _)| leaf.to_string()).collect();
        assert_eq!(leaves, *expected, "{query}");
    }
}

#[test]
fn subqueries_and_pins_read_at_their_own_times() {
    let query = Query::parse("a + max_over_time(b[1h:2m]) + c @ 7 + d @ end()").unwrap();
    let schedules: Vec<_> = query.readers(every(15)).into_iter().map(|(_, read)| read).collect();
    let pinned = Schedule::Once(Timestamp::from_secs(7));
    assert_eq!(schedules, [every(15), every(120), pinned, every(15)]);
}

#[test]
fn a_series_selector_is_a_selector_and_nothing_more() {
    let (source, filter) = parse_selector(r#"{__name__=~"up", job!~"a|b"}"#).unwrap();
    assert_eq!(format!("{source}{filter}"), r#"up{job!~"a|b"}"#);
    for text in ["sum(up)", "up[1m]", "up offset 1m", "{}", ""] {
        assert!(parse_selector(text).is_err(), "{text}");
    }
}
