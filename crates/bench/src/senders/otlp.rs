//! The same OTLP requests go to Panewise and to VictoriaMetrics, which must store the same series.
//!
//! Debian builds Prometheus without its OTLP receiver. VictoriaMetrics follows its rules for what is
//! sent here, but not for resources, exponential histograms or unusual names.

use anyhow::Result;
use opentelemetry_proto::tonic::collector::metrics::v1::ExportMetricsServiceRequest;
use panewise_engine::{Clock, SystemClock};
use panewise_model::{Duration, Timestamp};
use prost::Message;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

use super::{compare, stored};
use crate::programs::Programs;
use crate::system::System;

const REQUESTS: usize = 20;
const METRICS: usize = 20;
const NAMES: &str = "http.server.duration|requests.total.count|cpu.ratio.used|io.bytes";
const UNITS: &str = "|1|s|ms|By|%|{request}|By/s|{packet}/s|m/h";
const KEYS: &str = "http.method|2fa|_private|zone";

pub fn run(programs: &Programs) -> Result<()> {
    let now = SystemClock.now();
    let flags = ["-opentelemetry.usePrometheusNaming", "-opentelemetry.promoteScopeMetadata=false"];
    let peer = System::victoria_metrics_with(programs, &flags)?;
    let [in_protobuf, in_json] = [(); 2].map(|()| System::panewise(programs, ""));
    let (in_protobuf, in_json) = (in_protobuf?, in_json?);
    let mut generator = Generator { random: StdRng::seed_from_u64(1), now };
    for first in (0..REQUESTS).map(|request| request * METRICS) {
        let metrics =
            Vec::from_iter((first..first + METRICS).map(|number| generator.metric(number)));
        let request = json!({"resourceMetrics": [{"scopeMetrics": [{"metrics": metrics}]}]});
        let json = request.to_string().into_bytes();
        let protobuf =
            serde_json::from_value::<ExportMetricsServiceRequest>(request)?.encode_to_vec();
        for (system, path, encoding, body) in [
            (&peer, "/opentelemetry/v1/metrics", "application/x-protobuf", &protobuf),
            (&in_protobuf, "/api/v1/otlp/v1/metrics", "application/x-protobuf", &protobuf),
            (&in_json, "/api/v1/otlp/v1/metrics", "application/json", &json),
        ] {
            system.client().post(path, encoding, body)?.successful()?;
        }
    }
    peer.client().get("/internal/force_flush", &[])?.successful()?;
    let range = Duration::from_mins(60);
    let expected = stored(&mut peer.client(), range, now)?;
    for (encoding, system) in [("protobuf", in_protobuf), ("JSON", in_json)] {
        println!("OTLP as {encoding}:");
        compare(&stored(&mut system.client(), range, now)?, &expected)?;
    }
    Ok(())
}

struct Generator {
    random: StdRng,
    now: Timestamp,
}

impl Generator {
    fn metric(&mut self, number: usize) -> Value {
        let kinds = ["gauge", "sum", "sum", "histogram", "summary"];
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
                point
            })
            .collect();
        let mut data = json!({"dataPoints": points});
        if !matches!(kind, "gauge" | "summary") {
            data["aggregationTemporality"] = 2.into();
        }
        let unit = self.one_of(UNITS);
        if kind == "sum" {
            // VictoriaMetrics alone takes another sum with the unit 1 for a ratio.
            data["isMonotonic"] = (unit == "1" || self.random.random_bool(0.6)).into();
        }
        json!({"name": self.one_of(NAMES), "unit": unit, kind: data})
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
            "summary" => {
                let quantiles = [0.0, 0.5, 0.999, 1.0]
                    .map(|q| json!({"quantile": q, "value": value + f64::round(q)}));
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
        let values = [
            json!({"stringValue": "<a> & \"b\""}),
            json!({"stringValue": ""}),
            json!({"boolValue": false}),
            json!({"intValue": "-12"}),
            json!({"doubleValue": 3.5}),
            json!({"bytesValue": "AAH/"}),
            json!({"arrayValue": {"values": [{"stringValue": "a"}, {"doubleValue": 0.5}]}}),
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
