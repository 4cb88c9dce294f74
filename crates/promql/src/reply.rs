//! A query's result, written as the Prometheus API's JSON straight from its rows.

use panewise_engine::{Answer, Route};
use panewise_model::{Labels, Steps, Timestamp};
use panewise_summary::{SamplesBuf, is_absent};

use crate::json::{write_labels_json, write_list, write_string};
use crate::matrix::{Matrix, has_values};
use crate::number::{write_decimal, write_time, write_value};

/// A point with a ten-digit time and a seventeen-digit value.
const USUAL_POINT_BYTES: usize = 36;

#[derive(Debug)]
pub struct Reply {
    pub route: Route,
    pub(crate) body: Body,
}

#[derive(Debug)]
pub enum Body {
    Scalar(Timestamp, f64),
    Text(Timestamp, String),
    Vector(Timestamp, Matrix),
    Matrix(Steps, Matrix),
    /// A range vector: sorted series, none empty, without stale markers.
    Samples(Vec<(Labels, SamplesBuf)>),
}

impl Reply {
    /// Of a range query whose whole result was recorded.
    pub fn of_series(steps: Steps, answer: Answer, route: Route) -> Self {
        Self { route, body: Body::Matrix(steps, crate::eval::matrix(answer, steps)) }
    }

    /// The result of a range query, if a view can hold all that there is to it.
    pub(crate) fn into_recordable(self) -> Option<Matrix> {
        if let Body::Matrix(_, matrix) = self.body { Some(matrix) } else { None }
    }

    /// Appends the API's `data` object.
    pub fn write_json(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(match self.body {
            Body::Scalar(..) => br#"{"resultType":"scalar","result":"#,
            Body::Text(..) => br#"{"resultType":"string","result":"#,
            Body::Vector(..) => br#"{"resultType":"vector","result":"#,
            Body::Matrix(..) | Body::Samples(_) => br#"{"resultType":"matrix","result":"#,
        });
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
                write_series(elements, "value", out, |value, out| {
                    write_point((*time, *value), out);
                });
            }
            Body::Matrix(steps, matrix) => write_matrix(*steps, matrix, out),
            Body::Samples(series) => {
                let series = series.iter().map(|(labels, samples)| (labels, samples.borrowed()));
                write_series(series, "values", out, |samples, out| {
                    write_list(*b"[]", samples.iter(), out, write_point);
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

fn write_point((time, value): (Timestamp, f64), out: &mut Vec<u8>) {
    out.push(b'[');
    write_time(time, out);
    out.extend_from_slice(b",\"");
    write_value(value, out);
    out.extend_from_slice(b"\"]");
}

fn write_series<'a, T>(
    series: impl IntoIterator<Item = (&'a Labels, T)>,
    field: &str,
    out: &mut Vec<u8>,
    mut write: impl FnMut(T, &mut Vec<u8>),
) {
    write_list(*b"[]", series, out, |(labels, content), out| {
        out.extend_from_slice(br#"{"metric":"#);
        write_labels_json(labels, out);
        out.push(b',');
        write_string(field, out);
        out.push(b':');
        write(content, out);
        out.push(b'}');
    });
}

fn write_matrix(steps: Steps, matrix: &Matrix, out: &mut Vec<u8>) {
    let series = matrix.labels.iter().zip(matrix.rows());
    let mut series: Vec<_> = series.filter(|(_, row)| has_values(row)).collect();
    series.sort_unstable_by_key(|(labels, _)| *labels);
    let mut scratch = Vec::new();
    let openings: Vec<_> = steps.times().map(|time| Opening::new(time, &mut scratch)).collect();
    let points = matrix.values.iter().filter(|value| !is_absent(**value)).count();
    out.reserve(points * USUAL_POINT_BYTES);
    write_series(series, "values", out, |row, out| {
        out.push(b'[');
        for (opening, value) in openings.iter().zip(row) {
            if !is_absent(*value) {
                opening.write(out);
                write_value(*value, out);
                out.extend_from_slice(b"\"],");
            }
        }
        out.pop();
        out.push(b']');
    });
}

/// The text of a point up to its value, padded so that copying it takes no call.
struct Opening {
    padded: [u8; 24],
    length: usize,
}

impl Opening {
    fn new(time: Timestamp, scratch: &mut Vec<u8>) -> Self {
        scratch.clear();
        scratch.push(b'[');
        write_time(time, scratch);
        scratch.extend_from_slice(b",\"");
        let mut padded = [0; 24];
        padded[..scratch.len()].copy_from_slice(scratch);
        Self { padded, length: scratch.len() }
    }

    #[inline]
    fn write(&self, out: &mut Vec<u8>) {
        let end = out.len() + self.length;
        out.extend_from_slice(&self.padded);
        out.truncate(end);
    }
}
