//! HTTP content encodings.

use std::io::{self, Read, Write};

use bytes::Bytes;
use flate2::bufread::{MultiGzDecoder, ZlibDecoder};
use flate2::write::GzEncoder;
use lz4_flex::frame::{FrameDecoder, FrameEncoder};

use crate::Error;
use crate::clickhouse::input::{MAX_DECODED_BYTES, too_large};

/// Below this, a reply fits a packet or two anyway.
const WORTH_COMPRESSING: usize = 2048;

pub fn decompress(body: Bytes, encoding: &str) -> Result<Bytes, Error> {
    if matches!(encoding, "" | "identity") {
        return Ok(body);
    }
    let damaged = |cause| Error::Invalid(format!("the body is not valid {encoding}: {cause}"));
    let (mut rest, mut plain) = (&body[..], Vec::new());
    // clickhouse-connect sends one frame for each block.
    while !rest.is_empty() {
        let decoder: Box<dyn Read> = match encoding {
            "gzip" => Box::new(MultiGzDecoder::new(&mut rest)),
            "deflate" => Box::new(ZlibDecoder::new(&mut rest)),
            "lz4" => Box::new(FrameDecoder::new(&mut rest)),
            "zstd" => Box::new(zstd::Decoder::with_buffer(&mut rest).map_err(damaged)?),
            _ => return Err(Error::unsupported(format!("the content encoding {encoding}"))),
        };
        let room = MAX_DECODED_BYTES - plain.len();
        if decoder.take(room as u64 + 1).read_to_end(&mut plain).map_err(damaged)? > room {
            return Err(too_large());
        }
    }
    Ok(plain.into())
}

/// The quickest encoding that the client accepts, and the body in it.
pub fn compress(body: &[u8], accepted: &str) -> io::Result<Option<(&'static str, Vec<u8>)>> {
    let accepts = |encoding| accepted.split(',').any(|offer| offer.trim() == encoding);
    Ok(if body.len() < WORTH_COMPRESSING {
        None
    } else if accepts("lz4") {
        let mut encoder = FrameEncoder::new(Vec::new());
        encoder.write_all(body)?;
        Some(("lz4", encoder.finish()?))
    } else if accepts("zstd") {
        Some(("zstd", zstd::bulk::compress(body, 1)?))
    } else if accepts("gzip") {
        let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::fast());
        encoder.write_all(body)?;
        Some(("gzip", encoder.finish()?))
    } else {
        None
    })
}
