//! The same OTLP requests go to Panewise and to Prometheus, which must store the same series.

use anyhow::Result;
use opentelemetry_proto::tonic::collector::metrics::v1::ExportMetricsServiceRequest;
use panewise_engine::{Clock, SystemClock};
use panewise_model::{Duration, Timestamp};
use prost::Message;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

use super::{NATIVE_HISTOGRAMS, compare, stored};
use crate::programs::Programs;
use crate::system::System;

const PATH: &str = "/api/v1/otlp/v1/metrics";
const RESOURCES: usize = 60;
const METRICS: usize = 20;
const NAMES: &str = "http.server.duration|requests.total.count|2xx..replies|a:b__c_|größe|\
    cpu.ratio.used|io.bytes|_hidden|seconds.spent|per_second";
const UNITS: &str = "|1|s|ms|By|TiBy|%|{request}|By/s|{packet}/s|1/min|m/h|km/h|/d|°C| Cel |\
    a.b./c.d.|By/{op}|s/°";
const KEYS: &str = "http.method|http_method|http-method|2fa|_private|__reserved|naïve|job|\
    instance|a..b|zone";

pub fn run(programs: &Programs) -> Result<()> {
    let now = SystemClock.now();
    for (encoding, seed) in [("application/x-protobuf", 1), ("application/json", 2)] {
        let flags = ["--web.enable-otlp-receiver", NATIVE_HISTOGRAMS];
        let prometheus = System::prometheus_with(programs, "", &flags)?;
        let panewise = System::panewise(programs, "")?;
        let mut generator = Generator { random: StdRng::seed_from_u64(seed), now };
        for resource in 0..RESOURCES {
            let request = json!({"resourceMetrics": [generator.resource(resource)]});
            let body = match encoding {
                "application/json" => request.to_string().into_bytes(),
                _ => {
                    serde_json::from_value::<ExportMetricsServiceRequest>(request)?.encode_to_vec()
                }
            };
            for system in [&prometheus, &panewise] {
                system.client().post(PATH, encoding, &body)?.successful()?;
            }
        }
        println!("OTLP as {encoding}:");
        let range = Duration::from_mins(60);
        let expected = stored(&mut prometheus.client(), range, now)?;
        compare(&stored(&mut panewise.client(), range, now)?, &expected)?;
    }
    Ok(())
}

struct Generator {
    random: StdRng,
    now: Timestamp,
}

impl Generator {
    fn resource(&mut self, number: usize) -> Value {
        let mut attributes = self.attributes();
        let identity =
            [("service.namespace", "eu"), ("service.name", "shop"), ("service.instance.id", "i")];
        for (key, value) in identity {
            if self.random.random_ratio(2, 3) {
                attributes.push(
                    json!({"key": key, "value": {"stringValue": format!("{value}{number}")}}),
                );
            }
        }
        // Keeps apart the `target_info` of resources that have no identity of their own.
        if attributes
            .iter()
            .any(|attribute| attribute["key"] == "job" || attribute["key"] == "instance")
        {
            attributes.push(json!({"key": "resource", "value": {"intValue": number}}));
        }
        let metrics: Vec<_> =
            (0..METRICS).map(|metric| self.metric(number * METRICS + metric)).collect();
        json!({
            "resource": {"attributes": attributes},
            "scopeMetrics": [{"scope": {"name": "library", "version": "1"}, "metrics": metrics}],
        })
    }

    fn metric(&mut self, number: usize) -> Value {
        let kinds = ["gauge", "sum", "sum", "histogram", "exponentialHistogram", "summary"];
        let kind = kinds[number % kinds.len()];
        let mut attributes = self.attributes();
        attributes.push(json!({"key": "number", "value": {"intValue": number.to_string()}}));
        let points: Vec<_> = (1..=3)
            .rev()
            .map(|age| {
                let mut point = self.point(kind);
                let time = self.now - Duration::from_secs(age * 200 + number as i64 % 7);
                point["timeUnixNano"] = (time.micros() * 1000 + 999).to_string().into();
                point["attributes"] = attributes.clone().into();
                point["flags"] = u32::from(age == 2 && self.random.random_ratio(1, 5)).into();
                point
            })
            .collect();
        let mut data = json!({"dataPoints": points});
        if !matches!(kind, "gauge" | "summary") {
            data["aggregationTemporality"] = 2.into();
        }
        if kind == "sum" {
            data["isMonotonic"] = self.random.random_bool(0.6).into();
        }
        json!({"name": self.one_of(NAMES), "unit": self.one_of(UNITS), kind: data})
    }

    fn point(&mut self, kind: &str) -> Value {
        let value = self.random.random_range(-8000..8000) as f64 / 8.0;
        match kind {
            "histogram" => {
                let (counts, count) = self.counts(6);
                let bounds = [-1.0, 0.000_000_25, 1.0, 2.5, 1e22];
                let sum = self.random.random_bool(0.8).then_some(value);
                json!({"count": count, "sum": sum, "explicitBounds": bounds, "bucketCounts": counts})
            }
            "exponentialHistogram" => {
                let ((positive, above), (negative, below)) = (self.counts(9), self.counts(3));
                let offset = self.random.random_range(-6..6);
                json!({
                    "count": above + below + 2, "sum": value, "zeroCount": 2,
                    "scale": self.random.random_range(-4..=8),
                    "positive": {"offset": offset, "bucketCounts": positive},
                    "negative": {"offset": -offset, "bucketCounts": negative},
                })
            }
            "summary" => {
                let quantiles =
                    [0.0, 0.5, 0.999, 1.0].map(|q| json!({"quantile": q, "value": value * q}));
                json!({"count": "12", "sum": value, "quantileValues": quantiles})
            }
            _ if self.random.random() => json!({"asDouble": value}),
            _ => json!({"asInt": (value as i64).to_string()}),
        }
    }

    fn counts(&mut self, buckets: usize) -> (Vec<u64>, u64) {
        let mut count = || self.random.random_range(0..8_u64).saturating_sub(3);
        let counts: Vec<_> = (0..buckets).map(|_| count()).collect();
        let total = counts.iter().sum();
        (counts, total)
    }

    fn attributes(&mut self) -> Vec<Value> {
        let text = json!({"stringValue": "<a> & \"b\""});
        let values = [
            json!({"stringValue": "plain"}),
            json!({"stringValue": ""}),
            json!({"boolValue": false}),
            json!({"intValue": "-12"}),
            json!({"doubleValue": 3.0}),
            json!({"doubleValue": 1.5e-9}),
            json!({"doubleValue": 2e21}),
            json!({"bytesValue": "AAH/"}),
            json!({"arrayValue": {"values": [text, {"doubleValue": 0.5}, {"bytesValue": "AA=="}]}}),
            json!({"kvlistValue": {"values": [
                {"key": "z", "value": text}, {"key": "a", "value": {"boolValue": true}},
            ]}}),
        ];
        let mut attributes = Vec::new();
        for key in KEYS.split('|') {
            if self.random.random_ratio(1, 4) {
                attributes.push(json!({"key": key, "value": values.choose(&mut self.random)}));
            }
        }
        attributes
    }

    fn one_of(&mut self, choices: &'static str) -> &'static str {
        let choices: Vec<_> = choices.split('|').collect();
        choices[self.random.random_range(..choices.len())]
    }
}
