//! Compresses one series' samples as runs that decode on their own.
//!
//! Times and values both become integers, whose differences are packed at the narrowest width that
//! holds them. Unlike a codec that learns from its input, this pays on runs of sixteen samples.

use panewise_model::{Span, Timestamp};
use panewise_summary::{AnySamples, AnySamplesBuf, is_absent, is_histogram};

use super::histogram_codec;
use crate::remote_write::fields::take_varint;

/// Bounds how many samples one outlier, such as a counter reset, can widen.
const MAX_RUN: usize = 128;
const POWERS_OF_TEN: [f64; 10] = [1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9];
/// In place of a decimal exponent: the integers are the floats' bits.
const BITS: u8 = u8::MAX;
/// In place of a decimal exponent: a run of histograms follows, after its length.
const HISTOGRAMS: u8 = u8::MAX - 1;
/// Wider fields may straddle the eight bytes that one load reads, so they are stored whole.
const MAX_PACKED_WIDTH: u32 = 56;

/// Appends samples whose times are whole milliseconds, counted from `base_millis`.
pub fn encode(source: AnySamples<'_>, base_millis: i64, into: &mut Vec<u8>) {
    let mut buffer = [0; MAX_RUN];
    let mut times = source.samples.times;
    // A stale marker is no decimal, and would cost its neighbours their compression.
    let class = |value: f64| (is_absent(value), is_histogram(value));
    let alike = source.samples.values.chunk_by(|a, b| class(*a) == class(*b));
    for values in alike.flat_map(|values| values.chunks(MAX_RUN)) {
        let mut put_times = |integers: &mut [i64], into: &mut Vec<u8>| {
            into.push(integers.len() as u8);
            for (integer, time) in integers.iter_mut().zip(times) {
                *integer = time.millis() - base_millis;
            }
            times = &times[integers.len()..];
            pack(integers, into);
        };
        if !is_histogram(values[0]) {
            let integers = &mut buffer[..values.len()];
            put_times(integers, into);
            put_values(values, integers, into);
            continue;
        }
        let histograms: Vec<_> = values.iter().filter_map(|v| source.histograms.get(*v)).collect();
        let (mut rest, mut run) = (histograms.as_slice(), Vec::new());
        while !rest.is_empty() {
            let count = histogram_codec::encode(rest, &mut run);
            put_times(&mut buffer[..count], into);
            into.push(HISTOGRAMS);
            put_signed(run.len() as i64, into);
            into.append(&mut run);
            rest = &rest[count..];
        }
    }
}

#[inline]
fn put_values(values: &[f64], integers: &mut [i64], into: &mut Vec<u8>) {
    into.push(to_integers(values, integers));
    pack(integers, into);
}

/// Takes no more values than a run holds, and at least one.
pub fn put_column(values: &[f64], into: &mut Vec<u8>) {
    put_values(values, &mut [0; MAX_RUN][..values.len()], into);
}

pub fn take_column(bytes: &mut &[u8], count: usize, out: &mut Vec<f64>) -> Option<()> {
    let exponent = *bytes.split_off_first()?;
    Packed::take(bytes, count)?.unpack_floats(exponent, out);
    Some(())
}

/// Appends the runs in `bytes[..length]` that may hold samples of `wanted`.
///
/// At least eight more bytes must follow them, so that any field can be read with one load.
pub fn decode(
    bytes: &[u8],
    length: usize,
    base_millis: i64,
    wanted: Span,
    out: &mut AnySamplesBuf,
) -> Option<()> {
    let end = bytes.len().checked_sub(length)?;
    let mut rest = bytes;
    let mut next = Run::take(&mut rest);
    let start_of = |run: &Run<'_>| Timestamp::from_millis(run.times.first + base_millis);
    while let Some(run) = next.filter(|run| start_of(run) < wanted.end) {
        next = if rest.len() > end { Some(Run::take(&mut rest)?) } else { None };
        if next.as_ref().is_some_and(|next| start_of(next) <= wanted.start) {
            continue;
        }
        let time = |millis: i64| Timestamp::from_micros((millis + base_millis) * 1_000);
        match run.values {
            Values::Floats(exponent, values) => {
                run.times.unpack(&mut out.samples.times, time);
                values.unpack_floats(exponent, &mut out.samples.values);
            }
            Values::Histograms(bytes) => {
                let mut times = Vec::with_capacity(run.times.count);
                run.times.unpack(&mut times, time);
                histogram_codec::decode(bytes, &times, wanted, out)?;
            }
        }
    }
    Some(())
}

/// Scales the values by the least power of ten from which they come back bit for bit.
fn to_integers(values: &[f64], integers: &mut [i64]) -> u8 {
    for (exponent, power) in (0..).zip(POWERS_OF_TEN) {
        let exact = values.iter().zip(&mut *integers).all(|(value, integer)| {
            *integer = (value * power + 0.5f64.copysign(*value)) as i64;
            (*integer as f64 / power).to_bits() == value.to_bits()
        });
        if exact {
            return exponent;
        }
    }
    integers.iter_mut().zip(values).for_each(|(integer, value)| *integer = value.to_bits() as i64);
    BITS
}

fn pack(integers: &[i64], into: &mut Vec<u8>) {
    let differences = integers.windows(2).map(|pair| pair[1].wrapping_sub(pair[0]));
    let least = differences.clone().min().unwrap_or(0);
    let excesses = differences.map(|difference| difference.wrapping_sub(least) as u64);
    let width = 64 - excesses.clone().fold(0, |bits, excess| bits | excess).leading_zeros();
    let width = if width > MAX_PACKED_WIDTH { 64 } else { width };
    put_signed(integers[0], into);
    put_signed(least, into);
    into.push(width as u8);

    let (mut pending, mut bits) = (0u128, 0);
    for excess in excesses.take(if width == 0 { 0 } else { MAX_RUN }) {
        pending |= u128::from(excess) << bits;
        bits += width;
        if bits >= 64 {
            into.extend_from_slice(&(pending as u64).to_le_bytes());
            (pending, bits) = (pending >> 64, bits - 64);
        }
    }
    into.extend_from_slice(&pending.to_le_bytes()[..bits.div_ceil(8) as usize]);
}

/// A zigzag varint.
pub fn put_signed(value: i64, into: &mut Vec<u8>) {
    let mut rest = ((value << 1) ^ (value >> 63)) as u64;
    while rest >= 0x80 {
        into.push(rest as u8 | 0x80);
        rest >>= 7;
    }
    into.push(rest as u8);
}

#[inline]
pub fn take_signed(bytes: &mut &[u8]) -> Option<i64> {
    take_varint(bytes).map(|zigzag| (zigzag >> 1) as i64 ^ -((zigzag & 1) as i64))
}

struct Run<'a> {
    times: Packed<'a>,
    values: Values<'a>,
}

enum Values<'a> {
    /// With their exponent.
    Floats(u8, Packed<'a>),
    /// And all that follows them.
    Histograms(&'a [u8]),
}

impl<'a> Run<'a> {
    #[inline]
    fn take(bytes: &mut &'a [u8]) -> Option<Self> {
        let count = usize::from(*bytes.split_off_first()?);
        let times = Packed::take(bytes, count)?;
        let values = match *bytes.split_off_first()? {
            HISTOGRAMS => {
                let length = usize::try_from(take_signed(bytes)?).ok()?;
                Values::Histograms(std::mem::replace(bytes, bytes.get(length..)?))
            }
            exponent => Values::Floats(exponent, Packed::take(bytes, count)?),
        };
        Some(Self { times, values })
    }
}

struct Packed<'a> {
    count: usize,
    first: i64,
    least: i64,
    width: usize,
    /// With eight bytes to spare.
    fields: &'a [u8],
}

impl<'a> Packed<'a> {
    #[inline]
    fn take(bytes: &mut &'a [u8], count: usize) -> Option<Self> {
        let (first, least) = (take_signed(bytes)?, take_signed(bytes)?);
        let width = usize::from(*bytes.split_off_first()?).min(64);
        let length = (count.checked_sub(1)? * width).div_ceil(8);
        let fields = bytes.get(..length + 8)?;
        *bytes = &bytes[length..];
        Some(Self { count, first, least, width, fields })
    }

    #[inline]
    fn unpack_floats(&self, exponent: u8, out: &mut Vec<f64>) {
        match POWERS_OF_TEN.get(usize::from(exponent)) {
            Some(1.0) => self.unpack(out, |integer| integer as f64),
            Some(power) => self.unpack(out, |integer| integer as f64 / power),
            None => self.unpack(out, |bits| f64::from_bits(bits as u64)),
        }
    }

    #[inline]
    fn unpack<T>(&self, out: &mut Vec<T>, convert: impl Fn(i64) -> T) {
        let mut integer = self.first;
        out.push(convert(integer));
        if self.width == 0 {
            return out.extend((1..self.count).map(|_| {
                integer = integer.wrapping_add(self.least);
                convert(integer)
            }));
        }
        let mask = u64::MAX >> (64 - self.width);
        out.extend((0..self.count - 1).map(|field| {
            let bit = field * self.width;
            let word =
                self.fields[bit / 8..].first_chunk().map_or(0, |word| u64::from_le_bytes(*word));
            integer =
                integer.wrapping_add(self.least.wrapping_add(((word >> (bit % 8)) & mask) as i64));
            convert(integer)
        }));
    }
}

#[cfg(test)]
mod tests {
    use panewise_summary::{ABSENT, SamplesBuf, unlike_a_handle};
    use rand::prelude::*;

    use super::*;

    #[test]
    fn samples_come_back_bit_for_bit() {
        let mut random = StdRng::seed_from_u64(1);
        for case in 0..600 {
            let mut millis = random.random_range(-5_000..5_000);
            let samples: SamplesBuf = (0..random.random_range(1..400))
                .map(|_| {
                    millis += if case % 2 == 0 { 15_000 } else { random.random_range(1..100_000) };
                    let value = match case % 5 {
                        _ if random.random_ratio(1, 300) => {
                            *[ABSENT, f64::NAN, -0.0, f64::INFINITY, 9e18]
                                .choose(&mut random)
                                .unwrap()
                        }
                        0 => 7.0,
                        1 => f64::from(random.random_range(-99_999..99_999)) / 1000.0,
                        2 => (random.random::<i64>() >> (case % 64)) as f64,
                        3 => random.random(),
                        _ => unlike_a_handle(f64::from_bits(random.random())),
                    };
                    (Timestamp::from_millis(millis), value)
                })
                .collect();
            let mut bytes = Vec::new();
            encode(
                AnySamples { samples: samples.borrowed(), ..AnySamples::NONE },
                1234,
                &mut bytes,
            );
            let length = bytes.len();
            bytes.extend([0xff; 8]);

            let [a, b] = [(); 2].map(|()| *samples.times.choose(&mut random).unwrap());
            for wanted in [Span::ALL, Span::inclusive(a.min(b), a.max(b))] {
                let mut decoded = AnySamplesBuf::default();
                decode(&bytes, length, 1234, wanted, &mut decoded).unwrap();
                let bits = |samples: &SamplesBuf| -> Vec<_> {
                    samples
                        .borrowed()
                        .within(wanted)
                        .iter()
                        .map(|(t, v)| (t, v.to_bits()))
                        .collect()
                };
                assert_eq!(bits(&decoded.samples), bits(&samples), "case {case}");
            }
        }
    }
}
