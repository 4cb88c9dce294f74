//! The sending side, for the demo, benchmarks and tests.

use bytes::Bytes;
use panewise_model::{Labels, Timestamp};
use panewise_summary::Histogram;
use prost::Message;

use super::histogram::HistogramMessage;

#[derive(Message)]
struct Request {
    #[prost(message, repeated, tag = "1")]
    series: Vec<Series>,
}

#[derive(Message)]
struct Series {
    #[prost(message, repeated, tag = "1")]
    labels: Vec<Label>,
    #[prost(message, repeated, tag = "2")]
    samples: Vec<Sample>,
    #[prost(message, repeated, tag = "4")]
    histograms: Vec<HistogramMessage>,
}

#[derive(Message)]
struct Label {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(string, tag = "2")]
    value: String,
}

#[derive(Message)]
struct Sample {
    // Optional, since a plain field would leave out -0.0 as equal to its default.
    #[prost(double, optional, tag = "1")]
    value: Option<f64>,
    #[prost(int64, tag = "2")]
    millis: i64,
}

/// Builds the body of a remote write 1.0 request.
#[derive(Default)]
pub struct WriteRequest(Vec<u8>);

impl WriteRequest {
    pub fn push(&mut self, labels: &Labels, samples: &[(Timestamp, f64)]) {
        let sample = |(time, value): &(Timestamp, f64)| Sample {
            value: Some(*value),
            millis: time.millis(),
        };
        self.push_series(labels, samples.iter().map(sample).collect(), Vec::new());
    }

    /// [`panewise_summary::HistogramParts`] builds a histogram. A stale marker is sent as a float.
    pub fn push_histograms(&mut self, labels: &Labels, samples: &[(Timestamp, Histogram<'_>)]) {
        let messages = samples.iter().map(|(time, value)| HistogramMessage::new(*time, *value));
        self.push_series(labels, Vec::new(), messages.collect());
    }

    /// One histogram as a series holds it, for those who write the series themselves.
    pub fn encode_histogram(time: Timestamp, histogram: Histogram<'_>) -> Vec<u8> {
        HistogramMessage::new(time, histogram).encode_to_vec()
    }

    fn push_series(
        &mut self,
        labels: &Labels,
        samples: Vec<Sample>,
        histograms: Vec<HistogramMessage>,
    ) {
        let label = |(name, value): (&str, &str)| Label { name: name.into(), value: value.into() };
        let series = Series { labels: labels.iter().map(label).collect(), samples, histograms };
        // Protobuf messages concatenate.
        self.0.extend(Request { series: vec![series] }.encode_to_vec());
    }

    /// The compressed body. The builder is empty afterwards.
    ///
    /// # Panics
    /// If the request has grown past snappy's limit of 4 GiB.
    pub fn finish(&mut self) -> Bytes {
        let mut body =
            snap::raw::Encoder::new().compress_vec(&self.0).expect("a request below 4 GiB");
        self.0.clear();
        body.shrink_to_fit();
        body.into()
    }
}
