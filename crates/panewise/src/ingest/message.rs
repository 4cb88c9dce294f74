//! An uncompressed remote write 1.0 message, written and read in place.

use panewise_engine::protobuf::{Field, Malformed, next_field};
use panewise_engine::{Batch, MAX_BODY_BYTES};
use panewise_model::Timestamp;
use prost::encoding::{encode_varint, encoded_len_varint};

use super::{Error, TOO_LARGE};

pub const PROTOCOL: &str = "a remote write 1.0 request";

// The fields of a request.
const SERIES: u64 = 1;
const METADATA: u64 = 3;
// The fields of a series.
pub const LABEL: u64 = 1;
pub const SAMPLE: u64 = 2;
pub const HISTOGRAM: u64 = 4;

#[derive(Clone, Default)]
pub struct Message(Vec<u8>);

/// One series on its way into a message. It is emptied there, and keeps its buffer.
#[derive(Default)]
pub struct Series(Vec<u8>);

impl From<Vec<u8>> for Message {
    fn from(encoded: Vec<u8>) -> Self {
        Self(encoded)
    }
}

impl Message {
    pub fn push(&mut self, series: &mut Series) -> Result<(), Error> {
        put_field(SERIES, &series.0, &mut self.0);
        series.clear();
        // A few shared strings can stand for any number of labels.
        if self.0.len() > MAX_BODY_BYTES { Err(TOO_LARGE) } else { Ok(()) }
    }

    pub fn append(&mut self, other: &Self) {
        self.0.extend_from_slice(&other.0);
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn to_batch(&self) -> Result<Batch, Error> {
        let body = snap::raw::Encoder::new().compress_vec(&self.0).map_err(|_| TOO_LARGE)?;
        Ok(Batch::from_remote_write(body.into())?)
    }

    pub fn series(&self) -> impl Iterator<Item = Result<&[u8], Error>> {
        self.numbered(SERIES)
    }

    pub fn metadata(&self) -> impl Iterator<Item = Result<&[u8], Error>> {
        self.numbered(METADATA)
    }

    fn numbered(&self, wanted: u64) -> impl Iterator<Item = Result<&[u8], Error>> {
        parts(&self.0).filter_map(move |part| match part {
            Ok((4 | 5, _)) => Some(Err(Malformed("it has the fields of remote write 2.0").into())),
            Ok((number, bytes)) => (number == wanted).then_some(Ok(bytes)),
            Err(cause) => Some(Err(cause.into())),
        })
    }
}

impl Series {
    #[inline]
    pub fn label(&mut self, name: &[u8], value: &[u8]) {
        let size = |part: &[u8]| 1 + encoded_len_varint(part.len() as u64) + part.len();
        put_head(LABEL, size(name) + size(value), &mut self.0);
        put_field(1, name, &mut self.0);
        put_field(2, value, &mut self.0);
    }

    pub fn sample(&mut self, time: Timestamp, value: f64) {
        let millis = time.millis() as u64;
        put_head(SAMPLE, 10 + encoded_len_varint(millis), &mut self.0);
        self.0.push(0x09);
        self.0.extend_from_slice(&value.to_le_bytes());
        self.0.push(0x10);
        encode_varint(millis, &mut self.0);
    }

    /// Adds a [`LABEL`], [`SAMPLE`] or [`HISTOGRAM`] that is encoded already.
    #[inline]
    pub fn copy(&mut self, number: u64, encoded: &[u8]) {
        put_field(number, encoded, &mut self.0);
    }

    pub fn clear(&mut self) {
        self.0.clear();
    }
}

#[inline]
fn put_head(number: u64, length: usize, out: &mut Vec<u8>) {
    let key = (number as u8) << 3 | 2;
    if length < 0x80 {
        out.extend_from_slice(&[key, length as u8]);
    } else {
        out.push(key);
        encode_varint(length as u64, out);
    }
}

#[inline]
fn put_field(number: u64, bytes: &[u8], out: &mut Vec<u8>) {
    put_head(number, bytes.len(), out);
    out.extend_from_slice(bytes);
}

/// The strings and nested messages of any message, with their field numbers.
pub fn parts(mut message: &[u8]) -> impl Iterator<Item = Result<(u64, &[u8]), Malformed>> {
    std::iter::from_fn(move || {
        loop {
            match next_field(&mut message).transpose()? {
                Ok((number, Field::Bytes(bytes))) => return Some(Ok((number, bytes))),
                Ok(_) => {}
                Err(cause) => {
                    message = &[];
                    return Some(Err(cause));
                }
            }
        }
    })
}

/// The last integer field of that number; zero if there is none.
pub fn integer(mut message: &[u8], wanted: u64) -> Result<u64, Malformed> {
    let mut found = 0;
    while let Some(field) = next_field(&mut message)? {
        if let (number, Field::Varint(value)) = field
            && number == wanted
        {
            found = value;
        }
    }
    Ok(found)
}

/// The last string field of that number; empty if there is none.
pub fn string(message: &[u8], wanted: u64) -> Result<&[u8], Malformed> {
    parts(message).try_fold(&[][..], |found, part| {
        part.map(|(number, bytes)| if number == wanted { bytes } else { found })
    })
}

/// When a series' field was measured, if it is a sample or a histogram.
pub fn time_of(number: u64, encoded: &[u8]) -> Result<Option<Timestamp>, Malformed> {
    let millis = match number {
        SAMPLE => integer(encoded, 2)?,
        HISTOGRAM => integer(encoded, 15)?,
        _ => return Ok(None),
    };
    Ok(Some(Timestamp::from_millis(millis as i64)))
}

impl From<Malformed> for Error {
    fn from(Malformed(cause): Malformed) -> Self {
        Self::Malformed { protocol: "a remote write request", cause: cause.into() }
    }
}
