//! A query's result, written as the Prometheus API's JSON straight from its rows.

use std::sync::Arc;

use panewise_engine::{Answer, Route};
use panewise_model::{Labels, Steps, Timestamp};
use panewise_summary::{AnySamplesBuf, Histogram, Histograms, is_absent, is_histogram};

use crate::annotation::{Annotation, Annotations, Info};
use crate::histogram_text::write_histogram;
use crate::json::{write_labels_json, write_list, write_string};
use crate::matrix::Matrix;
use crate::matrix_text::MatrixText;
use crate::number::{write_decimal, write_time, write_value};
use crate::spelled::Spelled;

const MOST_PIECES_AT_ONCE: usize = 4;

#[derive(Debug)]
pub struct Reply {
    pub route: Route,
    /// The largest error that a value may have, if some value is an estimate.
    pub error_bound: Option<f64>,
    pub(crate) body: Body,
    pub(crate) annotations: Annotations,
}

#[derive(Debug)]
pub enum Body {
    Scalar(Timestamp, f64),
    Text(Timestamp, String),
    Vector(Timestamp, Matrix),
    Matrix(Steps, Matrix),
    /// The text of a matrix of floats.
    Spelled(Steps, Arc<Spelled>),
    /// A range vector: sorted series, none empty, without stale markers.
    Samples(Vec<(Labels, AnySamplesBuf)>),
}

impl Reply {
    /// Of a range query whose whole result was recorded.
    pub fn of_series(steps: Steps, answer: Answer, route: Route) -> Self {
        Self {
            route,
            error_bound: None,
            body: Body::Matrix(steps, crate::eval::matrix(answer, steps)),
            annotations: Annotations::default(),
        }
    }

    /// A range query's series and their rows of values, if a view can hold all that there is to it.
    pub fn into_recordable(self) -> Option<(Vec<Labels>, Vec<f64>)> {
        let Body::Matrix(_, matrix) = self.body else { return None };
        // A remark on a name is not worth giving up the view for.
        let is_on_name =
            |one: &Annotation| matches!(one, Annotation::Info(Info::NotNamedAsCounter(_)));
        (matrix.histograms.is_empty() && self.annotations.iter().all(is_on_name))
            .then_some((matrix.labels, matrix.values))
    }

    pub fn warnings(&self) -> Vec<String> {
        self.annotations.warnings()
    }

    pub fn infos(&self) -> Vec<String> {
        self.annotations.infos()
    }

    /// A point of the result, if it is a histogram. Its JSON leaves out the schema and the hint.
    pub fn histogram(&self, labels: &Labels, time: Timestamp) -> Option<Histogram<'_>> {
        let (steps, matrix) = match &self.body {
            Body::Vector(time, matrix) => (Steps::at(*time), matrix),
            Body::Matrix(steps, matrix) => (*steps, matrix),
            Body::Samples(series) => {
                let (_, any) = series.iter().find(|(known, _)| known == labels)?;
                let position = any.samples.times.binary_search(&time).ok()?;
                return any.histograms.get(any.samples.values[position]);
            }
            Body::Scalar(..) | Body::Text(..) | Body::Spelled(..) => return None,
        };
        let row = matrix.row(matrix.labels.iter().position(|known| known == labels)?);
        matrix.histograms.get(row[steps.times().position(|step| step == time)?])
    }

    /// As [`Self::write_json`]. Of a large reply it appends only the start, and returns the rest,
    /// after whose pieces the object is still to be closed.
    pub fn write_json_start(self, out: &mut Vec<u8>) -> Option<MatrixText> {
        if !matches!(self.body, Body::Matrix(..) | Body::Spelled(..)) {
            self.write_json(out);
            return None;
        }
        self.write_type(out);
        let text = match self.body {
            Body::Matrix(steps, matrix) => MatrixText::new(steps, matrix),
            Body::Spelled(steps, spelled) => MatrixText::spelled(steps, spelled),
            _ => return None,
        };
        if text.pieces() > MOST_PIECES_AT_ONCE {
            return Some(text);
        }
        text.write(out);
        out.push(b'}');
        None
    }

    fn write_type(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(match self.body {
            Body::Scalar(..) => br#"{"resultType":"scalar","result":"#,
            Body::Text(..) => br#"{"resultType":"string","result":"#,
            Body::Vector(..) => br#"{"resultType":"vector","result":"#,
            Body::Matrix(..) | Body::Spelled(..) | Body::Samples(_) => {
                br#"{"resultType":"matrix","result":"#
            }
        });
    }

    /// Appends the API's `data` object.
    pub fn write_json(&self, out: &mut Vec<u8>) {
        self.write_type(out);
        match &self.body {
            Body::Scalar(time, value) => write_lone(*time, out, |out| {
                out.push(b'"');
                write_decimal(*value, out);
                out.push(b'"');
            }),
            Body::Text(time, text) => write_lone(*time, out, |out| write_string(text, out)),
            Body::Vector(time, matrix) => {
                let elements = matrix.labels.iter().zip(&matrix.values);
                let elements = elements.filter(|(_, value)| !is_absent(**value));
                write_series(elements, out, |value, out| {
                    write_field(if is_histogram(*value) { "histogram" } else { "value" }, out);
                    write_point((*time, *value), &matrix.histograms, out);
                });
            }
            Body::Matrix(steps, matrix) => MatrixText::new(*steps, matrix).write(out),
            Body::Spelled(steps, text) => MatrixText::spelled(*steps, Arc::clone(text)).write(out),
            Body::Samples(series) => {
                let series = series.iter().map(|(labels, any)| (labels, any.borrowed()));
                write_series(series, out, |any, out| {
                    write_points(|| any.samples.iter(), any.histograms, out);
                });
            }
        }
        out.push(b'}');
    }
}

/// A scalar or a string. Prometheus writes their time as a float, without trailing zeros.
fn write_lone(time: Timestamp, out: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>)) {
    out.push(b'[');
    write_decimal(time.millis() as f64 / 1e3, out);
    out.push(b',');
    write(out);
    out.push(b']');
}

fn write_point((time, value): (Timestamp, f64), histograms: &Histograms, out: &mut Vec<u8>) {
    out.push(b'[');
    write_time(time, out);
    out.push(b',');
    if let Some(histogram) = histograms.get(value) {
        write_histogram(histogram, out);
    } else {
        out.push(b'"');
        write_value(value, out);
        out.push(b'"');
    }
    out.push(b']');
}

/// A list of the floats and one of the histograms, each only if there are some.
pub(crate) fn write_points<P: Iterator<Item = (Timestamp, f64)>>(
    points: impl Fn() -> P,
    histograms: &Histograms,
    out: &mut Vec<u8>,
) {
    for (field, of_histograms) in [("values", false), ("histograms", true)] {
        let belongs = |value: f64| !is_absent(value) && is_histogram(value) == of_histograms;
        let mut points = points().filter(|(_, value)| belongs(*value)).peekable();
        if !(of_histograms && histograms.is_empty()) && points.peek().is_some() {
            write_field(field, out);
            write_list(*b"[]", points, out, |point, out| write_point(point, histograms, out));
        }
    }
}

pub(crate) fn write_field(name: &str, out: &mut Vec<u8>) {
    out.push(b',');
    write_string(name, out);
    out.push(b':');
}

fn write_series<'a, T>(
    series: impl IntoIterator<Item = (&'a Labels, T)>,
    out: &mut Vec<u8>,
    mut write: impl FnMut(T, &mut Vec<u8>),
) {
    write_list(*b"[]", series, out, |(labels, content), out| {
        open_series(labels, out);
        write(content, out);
        out.push(b'}');
    });
}

pub(crate) fn open_series(labels: &Labels, out: &mut Vec<u8>) {
    out.extend_from_slice(br#"{"metric":"#);
    write_labels_json(labels, out);
}
