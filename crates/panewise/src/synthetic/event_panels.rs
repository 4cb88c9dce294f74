//! Six typical panels over the events, in ClickHouse's dialect.

use panewise_model::{Duration, Timestamp};

use super::events::{DAY, declare_table};
use crate::answer::TOLERANCE;

pub const EVENT_REFRESH: Duration = Duration::from_secs(10);

pub struct EventPanel {
    pub name: &'static str,
    /// `$time` stands for the bounds. The last column is the value, and the others are its key.
    pub template: &'static str,
    pub range: Duration,
    /// The relative error that its value may have.
    pub error: f64,
}

pub const EVENT_PANELS: [EventPanel; 6] = [
    EventPanel {
        name: "requests",
        template: "SELECT toStartOfFiveMinutes(ts) AS t, region, count() FROM events \
                   WHERE $time GROUP BY t, region ORDER BY t, region",
        range: DAY,
        error: 0.0,
    },
    EventPanel {
        name: "region_p99",
        template: "SELECT region, quantile(0.99)(latency) FROM events \
                   WHERE $time GROUP BY region ORDER BY region",
        range: DAY,
        error: 0.01,
    },
    EventPanel {
        name: "users",
        template: "SELECT service, uniq(user_id) FROM events \
                   WHERE $time GROUP BY service ORDER BY service",
        range: DAY,
        error: 0.02,
    },
    EventPanel {
        name: "failures",
        template: "SELECT service, countIf(status >= 500) / count() FROM events \
                   WHERE $time GROUP BY service ORDER BY service",
        range: DAY,
        error: 0.0,
    },
    EventPanel {
        name: "top_bytes",
        template: "SELECT route, sum(bytes) AS total FROM events \
                   WHERE $time GROUP BY route ORDER BY total DESC, route LIMIT 10",
        range: DAY,
        error: 0.0,
    },
    EventPanel {
        name: "one_region",
        template: "SELECT service, avg(latency) FROM events \
                   WHERE $time AND region = 'eu-west' GROUP BY service ORDER BY service",
        range: Duration::from_mins(60),
        error: 0.0,
    },
];

/// Adds the table and every panel to a workload file whose last section is `queries`.
pub fn add_events(workload: &str, rows_a_day: u64) -> String {
    let queries = EVENT_PANELS.map(|panel| {
        let (name, sql) = (panel.name, panel.until_now());
        format!(
            "  - {{name: {name}, dialect: clickhouse, sql: \"{sql}\", every: {EVENT_REFRESH}}}\n"
        )
    });
    format!("{}{workload}{}", declare_table(rows_a_day), queries.concat())
}

/// Fills in a template with literal bounds, both inclusive, as Grafana's time filter does.
pub fn with_bounds(template: &str, first: Timestamp, last: Timestamp) -> String {
    let [first, last] =
        [first, last].map(|time| format!("fromUnixTimestamp64Milli({})", time.millis()));
    template.replace("$time", &format!("ts >= {first} AND ts <= {last}"))
}

impl EventPanel {
    pub fn until_now(&self) -> String {
        let hours = self.range.millis() / Duration::from_mins(60).millis();
        self.template.replace("$time", &format!("ts >= now() - INTERVAL {hours} HOUR"))
    }

    pub fn until(&self, last: Timestamp) -> String {
        with_bounds(self.template, last - self.range, last)
    }
}

/// Compares two TabSeparated answers of a panel. Whole numbers without an `error` must be equal;
/// fractions may also differ by rounding.
pub fn compare_rows(found: &str, expected: &str, error: f64) -> Result<(), String> {
    let counts = [found, expected].map(|text| text.lines().count());
    if counts[0] != counts[1] || counts[1] == 0 {
        return Err(format!("{} rows, against {}", counts[0], counts[1]));
    }
    let split = |line: &str| {
        let (key, value) = line.rsplit_once('\t')?;
        Some((key.to_owned(), value.parse::<f64>().ok()?))
    };
    let agree = |found, expected| match split(found).zip(split(expected)) {
        Some(((key, value), (expected_key, expected))) => {
            let rounding = if error == 0.0 && expected.fract() == 0.0 { 0.0 } else { TOLERANCE };
            key == expected_key && (value - expected).abs() <= (error + rounding) * expected.abs()
        }
        None => false,
    };
    match found.lines().zip(expected.lines()).find(|(found, expected)| !agree(found, expected)) {
        Some((found, expected)) => Err(format!("{found:?}, against {expected:?}")),
        None => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::compare_rows;

    #[test]
    fn rows_agree_only_in_key_order_and_value() {
        let expected = "a\t10000000000\nb\t0.5\n";
        assert!(compare_rows("a\t10000000000\nb\t0.5000000000001\n", expected, 0.0).is_ok());
        assert!(compare_rows("a\t10090000000\nb\t0.5\n", expected, 0.01).is_ok());
        assert!(compare_rows("a\t10110000000\nb\t0.5\n", expected, 0.01).is_err());
        for wrong in ["a\t10000000001\nb\t0.5\n", "b\t0.5\na\t10000000000\n", "a\t10000000000\n"] {
            assert!(compare_rows(wrong, expected, 0.0).is_err(), "{wrong}");
        }
        assert!(compare_rows("a\tnan\n", "a\t1\n", 0.01).is_err());
        assert!(compare_rows("", "", 0.0).is_err());
    }
}
