//! Unpacks a request's body, which may be a thousand times as long as it came.

use std::io::{self, Read};

use flate2::read::MultiGzDecoder;

/// `None` if it holds more than `limit` bytes.
pub fn unpack(body: &[u8], limit: usize) -> io::Result<Option<Vec<u8>>> {
    let mut plain = Vec::new();
    let length = MultiGzDecoder::new(body).take(limit as u64 + 1).read_to_end(&mut plain)?;
    Ok((length <= limit).then_some(plain))
}
