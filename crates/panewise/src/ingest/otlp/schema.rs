//! The parts of OTLP's messages that are read, in both of its encodings.
//!
//! The generated types of `opentelemetry-proto` read a JSON metric as empty if any part of it is
//! faulty, or is a number spelled `"NaN"`, so these stand in. A `oneof` is a row of optional fields.

use std::fmt::Display;
use std::str::FromStr;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::de::Error;
use serde::{Deserialize, Deserializer};

pub const CUMULATIVE: i32 = 2;
pub const NO_RECORDED_VALUE: u32 = 1;

macro_rules! messages {
    ($($name:ident { $($(#[$attribute:meta])* $field:ident: $type:ty,)* })*) => {$(
        #[derive(prost::Message, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        pub struct $name { $($(#[$attribute])* pub $field: $type,)* }
    )*};
}

messages! {
    Request {
        #[prost(message, repeated, tag = "1")] resource_metrics: Vec<ResourceMetrics>,
    }
    ResourceMetrics {
        #[prost(message, optional, tag = "1")] resource: Option<Resource>,
        #[prost(message, repeated, tag = "2")] scope_metrics: Vec<ScopeMetrics>,
    }
    Resource {
        #[prost(message, repeated, tag = "1")] attributes: Vec<Attribute>,
    }
    ScopeMetrics {
        #[prost(message, repeated, tag = "2")] metrics: Vec<Metric>,
    }
    Metric {
        #[prost(string, tag = "1")] name: String,
        #[prost(string, tag = "2")] description: String,
        #[prost(string, tag = "3")] unit: String,
        #[prost(message, optional, tag = "5")] gauge: Option<Numbers>,
        #[prost(message, optional, tag = "7")] sum: Option<Numbers>,
        #[prost(message, optional, tag = "9")] histogram: Option<Histograms>,
        #[prost(message, optional, tag = "10")] exponential_histogram: Option<Exponentials>,
        #[prost(message, optional, tag = "11")] summary: Option<Summaries>,
    }
    Numbers {
        #[prost(message, repeated, tag = "1")] data_points: Vec<Number>,
        #[prost(int32, tag = "2")] aggregation_temporality: i32,
        #[prost(bool, tag = "3")] is_monotonic: bool,
    }
    Histograms {
        #[prost(message, repeated, tag = "1")] data_points: Vec<Histogram>,
        #[prost(int32, tag = "2")] aggregation_temporality: i32,
    }
    Exponentials {
        #[prost(message, repeated, tag = "1")] data_points: Vec<Exponential>,
        #[prost(int32, tag = "2")] aggregation_temporality: i32,
    }
    Summaries {
        #[prost(message, repeated, tag = "1")] data_points: Vec<Summary>,
    }
    Number {
        #[prost(message, repeated, tag = "7")] attributes: Vec<Attribute>,
        #[prost(fixed64, tag = "3")] #[serde(deserialize_with = "one")] time_unix_nano: u64,
        #[prost(uint32, tag = "8")] flags: u32,
        #[prost(double, optional, tag = "4")] #[serde(deserialize_with = "maybe")] as_double: Option<f64>,
        #[prost(sfixed64, optional, tag = "6")] #[serde(deserialize_with = "maybe")] as_int: Option<i64>,
    }
    Histogram {
        #[prost(message, repeated, tag = "9")] attributes: Vec<Attribute>,
        #[prost(fixed64, tag = "3")] #[serde(deserialize_with = "one")] time_unix_nano: u64,
        #[prost(uint32, tag = "10")] flags: u32,
        #[prost(fixed64, tag = "4")] #[serde(deserialize_with = "one")] count: u64,
        #[prost(double, optional, tag = "5")] #[serde(deserialize_with = "maybe")] sum: Option<f64>,
        #[prost(fixed64, repeated, tag = "6")] #[serde(deserialize_with = "many")] bucket_counts: Vec<u64>,
        #[prost(double, repeated, tag = "7")] #[serde(deserialize_with = "many")] explicit_bounds: Vec<f64>,
    }
    Exponential {
        #[prost(message, repeated, tag = "1")] attributes: Vec<Attribute>,
        #[prost(fixed64, tag = "3")] #[serde(deserialize_with = "one")] time_unix_nano: u64,
        #[prost(uint32, tag = "10")] flags: u32,
        #[prost(fixed64, tag = "4")] #[serde(deserialize_with = "one")] count: u64,
        #[prost(double, tag = "5")] #[serde(deserialize_with = "one")] sum: f64,
        #[prost(sint32, tag = "6")] scale: i32,
        #[prost(fixed64, tag = "7")] #[serde(deserialize_with = "one")] zero_count: u64,
        #[prost(message, optional, tag = "8")] positive: Option<Buckets>,
        #[prost(message, optional, tag = "9")] negative: Option<Buckets>,
    }
    Buckets {
        #[prost(sint32, tag = "1")] offset: i32,
        #[prost(uint64, repeated, tag = "2")] #[serde(deserialize_with = "many")] bucket_counts: Vec<u64>,
    }
    Summary {
        #[prost(message, repeated, tag = "7")] attributes: Vec<Attribute>,
        #[prost(fixed64, tag = "3")] #[serde(deserialize_with = "one")] time_unix_nano: u64,
        #[prost(uint32, tag = "8")] flags: u32,
        #[prost(fixed64, tag = "4")] #[serde(deserialize_with = "one")] count: u64,
        #[prost(double, tag = "5")] #[serde(deserialize_with = "one")] sum: f64,
        #[prost(message, repeated, tag = "6")] quantile_values: Vec<Quantile>,
    }
    Quantile {
        #[prost(double, tag = "1")] #[serde(deserialize_with = "one")] quantile: f64,
        #[prost(double, tag = "2")] #[serde(deserialize_with = "one")] value: f64,
    }
    Attribute {
        #[prost(string, tag = "1")] key: String,
        #[prost(message, optional, tag = "2")] value: Option<Value>,
    }
    Value {
        #[prost(string, optional, tag = "1")] string_value: Option<String>,
        #[prost(bool, optional, tag = "2")] bool_value: Option<bool>,
        #[prost(int64, optional, tag = "3")] #[serde(deserialize_with = "maybe")] int_value: Option<i64>,
        #[prost(double, optional, tag = "4")] #[serde(deserialize_with = "maybe")] double_value: Option<f64>,
        #[prost(message, optional, boxed, tag = "5")] array_value: Option<Box<Values>>,
        #[prost(message, optional, boxed, tag = "6")] kvlist_value: Option<Box<Attributes>>,
        #[prost(bytes = "vec", optional, tag = "7")] #[serde(deserialize_with = "bytes")] bytes_value: Option<Vec<u8>>,
    }
    Values {
        #[prost(message, repeated, tag = "1")] values: Vec<Value>,
    }
    Attributes {
        #[prost(message, repeated, tag = "1")] values: Vec<Attribute>,
    }
}

/// A number, in quotes or not. Its own digits are parsed, so that no float is off by a rounding.
fn parse<T: FromStr<Err: Display>, E: Error>(json: &serde_json::value::RawValue) -> Result<T, E> {
    let digits = json.get().trim_matches('"');
    digits.parse().map_err(|cause| E::custom(format!("{digits:.40} does not fit: {cause}")))
}

fn maybe<'a, T: FromStr<Err: Display>, D: Deserializer<'a>>(
    json: D,
) -> Result<Option<T>, D::Error> {
    Option::deserialize(json)?.map(parse).transpose()
}

fn one<'a, T: FromStr<Err: Display> + Default, D: Deserializer<'a>>(
    json: D,
) -> Result<T, D::Error> {
    Ok(maybe(json)?.unwrap_or_default())
}

fn many<'a, T: FromStr<Err: Display>, D: Deserializer<'a>>(json: D) -> Result<Vec<T>, D::Error> {
    Vec::deserialize(json)?.into_iter().map(parse).collect()
}

fn bytes<'a, D: Deserializer<'a>>(json: D) -> Result<Option<Vec<u8>>, D::Error> {
    let decode = |text: String| BASE64_STANDARD.decode(text).map_err(Error::custom);
    Option::deserialize(json)?.map(decode).transpose()
}
