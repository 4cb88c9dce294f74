//! What the same samples cost by remote write 2.0 and by OTLP, here and in a peer that takes them.

use anyhow::{Result, ensure};
use indexmap::IndexSet;
use opentelemetry_proto::tonic::collector::metrics::v1::ExportMetricsServiceRequest;
use opentelemetry_proto::tonic::common::v1::{AnyValue, KeyValue, any_value};
use opentelemetry_proto::tonic::metrics::v1::{
    Gauge, Metric, NumberDataPoint, ResourceMetrics, ScopeMetrics, metric, number_data_point,
};
use panewise::synthetic::{Fleet, SCRAPE_INTERVAL};
use panewise_engine::{Clock, SystemClock};
use panewise_model::{Labels, METRIC_NAME, Steps, Timestamp};
use prost::Message;

use super::Args;
use crate::metrics::make_visible;
use crate::programs::Programs;
use crate::report::print_table;
use crate::system::System;

const SCRAPES: i64 = 20;
const SAMPLES_A_REQUEST: usize = 2_000;

type Sample = (Labels, Timestamp, f64);

struct Protocol {
    name: &'static str,
    path: &'static str,
    /// Where VictoriaMetrics takes it. Otherwise the peer is Prometheus.
    victoria_path: Option<&'static str>,
    headers: &'static [(&'static str, &'static str)],
    encode: fn(&[Sample]) -> Result<Vec<u8>>,
}

const PROTOCOLS: [Protocol; 2] = [
    Protocol {
        name: "Remote write 2.0",
        path: "/api/v1/write",
        victoria_path: None,
        headers: &[
            ("Content-Type", "application/x-protobuf;proto=io.prometheus.write.v2.Request"),
            ("Content-Encoding", "snappy"),
        ],
        encode: version_two,
    },
    Protocol {
        name: "OTLP",
        path: "/api/v1/otlp/v1/metrics",
        victoria_path: Some("/opentelemetry/v1/metrics"),
        headers: &[("Content-Type", "application/x-protobuf")],
        encode: otlp,
    },
];

pub fn run(args: &Args, programs: &Programs) -> Result<()> {
    let start = SystemClock.now() - SCRAPE_INTERVAL * SCRAPES;
    let instances = 1_000 / usize::from(args.shrink);
    let mut fleet = Fleet::new(args.seed, instances, start);
    let mut samples = Vec::new();
    for _ in 0..SCRAPES {
        fleet.advance(1, |labels, new| samples.push((labels.clone(), new[0].0, new[0].1)));
    }
    let mut columns = [("Panewise", Vec::new()), ("The peer", Vec::new())];
    for Protocol { name, path, victoria_path, headers, encode } in PROTOCOLS {
        let bodies = samples.chunks(SAMPLES_A_REQUEST).map(encode).collect::<Result<Vec<_>>>()?;
        for (position, (_, figures)) in columns.iter_mut().enumerate() {
            let victoria_path = victoria_path.filter(|_| position > 0);
            let system = match (position, victoria_path) {
                (0, _) => System::panewise(programs, "")?,
                _ if args.alone => continue,
                (_, None) => System::prometheus(programs, "")?,
                (_, Some(_)) => System::victoria_metrics_with(programs, &[])?,
            };
            let (mut client, before) = (system.client(), system.process.cpu_seconds()?);
            for body in &bodies {
                client.post_with(victoria_path.unwrap_or(path), headers, body)?.successful()?;
            }
            if victoria_path.is_some() {
                make_visible(&mut client, fleet.clock(), instances)?;
            }
            figures.push((format!("{name}, CPU-seconds"), system.process.cpu_seconds()? - before));
            let stored = "sum(count_over_time({__name__=~\"queue_wait_ms.*\"}[1h]))";
            let stored = client.query(stored, Steps::at(fleet.clock()), &[])?.answer()?;
            let sent = samples.iter().filter(|it| it.0.get(METRIC_NAME) == "queue_wait_ms").count();
            ensure!(
                stored.0.values().flatten().map(|it| it.1).eq([sent as f64]),
                "{name}: {stored:?}"
            );
        }
    }
    println!("{} samples", samples.len());
    print_table(&columns);
    Ok(())
}

#[derive(Message)]
struct RequestTwo {
    #[prost(string, repeated, tag = "4")]
    symbols: Vec<String>,
    #[prost(message, repeated, tag = "5")]
    series: Vec<SeriesTwo>,
}

#[derive(Message)]
struct SeriesTwo {
    #[prost(uint32, repeated, tag = "1")]
    labels: Vec<u32>,
    #[prost(message, optional, tag = "2")]
    sample: Option<SampleTwo>,
}

#[derive(Message)]
struct SampleTwo {
    #[prost(double, tag = "1")]
    value: f64,
    #[prost(int64, tag = "2")]
    millis: i64,
}

fn version_two(samples: &[Sample]) -> Result<Vec<u8>> {
    let mut symbols = IndexSet::from([""]);
    let series = samples.iter().map(|(labels, time, value)| {
        let parts = labels.iter().flat_map(|(name, value)| [name, value]);
        let labels = parts.map(|part| symbols.insert_full(part).0 as u32).collect();
        SeriesTwo { labels, sample: Some(SampleTwo { value: *value, millis: time.millis() }) }
    });
    let series = series.collect();
    let request = RequestTwo { symbols: symbols.into_iter().map(str::to_owned).collect(), series };
    Ok(snap::raw::Encoder::new().compress_vec(&request.encode_to_vec())?)
}

fn otlp(samples: &[Sample]) -> Result<Vec<u8>> {
    let point = |(labels, time, value): &Sample| {
        let attributes =
            labels.iter().filter(|(name, _)| *name != METRIC_NAME).map(|(name, text)| {
                let value =
                    Some(AnyValue { value: Some(any_value::Value::StringValue(text.into())) });
                KeyValue { key: name.into(), value, ..KeyValue::default() }
            });
        NumberDataPoint {
            attributes: attributes.collect(),
            time_unix_nano: time.micros() as u64 * 1_000,
            value: Some(number_data_point::Value::AsDouble(*value)),
            ..NumberDataPoint::default()
        }
    };
    let metrics =
        samples.chunk_by(|a, b| a.0.get(METRIC_NAME) == b.0.get(METRIC_NAME)).map(|run| {
            let data = metric::Data::Gauge(Gauge { data_points: run.iter().map(point).collect() });
            Metric { name: run[0].0.get(METRIC_NAME).into(), data: Some(data), ..Metric::default() }
        });
    let scope_metrics =
        vec![ScopeMetrics { metrics: metrics.collect(), ..ScopeMetrics::default() }];
    let resource_metrics = vec![ResourceMetrics { scope_metrics, ..ResourceMetrics::default() }];
    Ok(ExportMetricsServiceRequest { resource_metrics }.encode_to_vec())
}
