//! Packs a short list of integers by their differences, in one of two ways.
//!
//! Plain fields hold each difference's excess over the least, at one width. Rice codes hold its
//! distance from the mean of the last few, and save about a bit a field where differences drift or
//! cluster. Their low bits lie as plain fields do, and their high parts follow in unary.

use crate::remote_write::fields::take_varint;

pub const MOST_INTEGERS: usize = 128;
/// Wider fields may straddle the eight bytes that one load reads, so they are stored whole.
const MAX_PACKED_WIDTH: u32 = 56;
/// Beside a width: the fields are the low bits of Rice codes.
const RICE: u8 = 0x80;
/// Rice codes are slower to read, and save too little on fewer fields.
const FEWEST_CODES: usize = 48;

/// Takes at least one integer. Returns the [`Packed::step`] that a reader will find.
pub fn pack(integers: &[i64], into: &mut Vec<u8>) -> i64 {
    let differences = integers.windows(2).map(|pair| pair[1].wrapping_sub(pair[0]));
    let least = differences.clone().min().unwrap_or(0);
    let excesses = differences.clone().map(|difference| difference.wrapping_sub(least) as u64);
    let width = 64 - excesses.clone().fold(0, |bits, excess| bits | excess).leading_zeros();
    put_signed(integers[0], into);
    if excesses.len() >= FEWEST_CODES && (2..=MAX_PACKED_WIDTH).contains(&width) {
        let codes = Codes::of(differences);
        if codes.bits() + excesses.len() as u64 / 2 < u64::from(width) * excesses.len() as u64 {
            codes.put(into);
            return codes.first_expected;
        }
    }
    let width = if width > MAX_PACKED_WIDTH { 64 } else { width };
    put_signed(least, into);
    into.push(width as u8);
    put_fields(excesses, width, into);
    least
}

fn put_fields(fields: impl Iterator<Item = u64>, width: u32, into: &mut Vec<u8>) {
    let (mut pending, mut bits) = (0u128, 0);
    for field in fields.take(if width == 0 { 0 } else { MOST_INTEGERS }) {
        pending |= u128::from(field) << bits;
        bits += width;
        if bits >= 64 {
            into.extend_from_slice(&(pending as u64).to_le_bytes());
            (pending, bits) = (pending >> 64, bits - 64);
        }
    }
    into.extend_from_slice(&pending.to_le_bytes()[..bits.div_ceil(8) as usize]);
}

/// The next difference that is expected, in quarters. A miss moves it a quarter of the way.
struct Trend(i64);

impl Trend {
    #[inline]
    fn starting_at(difference: i64) -> Self {
        Self(difference.wrapping_mul(4).wrapping_add(2))
    }

    #[inline]
    fn expected(&self) -> i64 {
        self.0 >> 2
    }

    #[inline]
    fn follow(&mut self, miss: i64) {
        self.0 = self.0.wrapping_add(miss);
    }
}

struct Codes {
    first_expected: i64,
    /// Zigzagged, and then zeros.
    misses: [u64; MOST_INTEGERS],
    count: usize,
    low_width: u32,
}

impl Codes {
    fn of(differences: impl ExactSizeIterator<Item = i64> + Clone) -> Self {
        let count = differences.len();
        let first_expected = differences.clone().take(4).fold(0, i64::wrapping_add) / 4;
        let (mut trend, mut misses) = (Trend::starting_at(first_expected), [0; MOST_INTEGERS]);
        for (code, difference) in misses.iter_mut().zip(differences) {
            let miss = difference.wrapping_sub(trend.expected());
            trend.follow(miss);
            *code = zigzag(miss);
        }
        // The best width for a bell of this mean. It leaves under three unary bits a code.
        let mean = misses.iter().map(|miss| u128::from(*miss)).sum::<u128>() / count as u128;
        Self { first_expected, misses, count, low_width: mean.max(1).ilog2() }
    }

    fn unary_bits(&self) -> u64 {
        self.misses.iter().map(|miss| miss >> self.low_width).sum::<u64>() + self.count as u64
    }

    fn bits(&self) -> u64 {
        u64::from(self.low_width) * self.count as u64 + self.unary_bits()
    }

    fn put(&self, into: &mut Vec<u8>) {
        let (misses, width) = (&self.misses[..self.count], self.low_width);
        let unary_bytes = self.unary_bits().div_ceil(8) as usize;
        put_signed(self.first_expected, into);
        into.extend([RICE | width as u8, unary_bytes as u8]);
        put_fields(misses.iter().map(|miss| miss & !(u64::MAX << width)), width, into);
        let mut bit = into.len() * 8;
        into.resize(into.len() + unary_bytes, 0);
        for miss in misses {
            bit += (miss >> width) as usize;
            into[bit / 8] |= 1 << (bit % 8);
            bit += 1;
        }
    }
}

#[inline]
fn zigzag(value: i64) -> u64 {
    ((value << 1) ^ (value >> 63)) as u64
}

#[inline]
fn signed(zigzag: u64) -> i64 {
    (zigzag >> 1) as i64 ^ -((zigzag & 1) as i64)
}

/// A zigzag varint.
pub fn put_signed(value: i64, into: &mut Vec<u8>) {
    let mut rest = zigzag(value);
    while rest >= 0x80 {
        into.push(rest as u8 | 0x80);
        rest >>= 7;
    }
    into.push(rest as u8);
}

#[inline]
pub fn take_signed(bytes: &mut &[u8]) -> Option<i64> {
    take_varint(bytes).map(signed)
}

#[derive(Clone, Copy, Default)]
pub struct Packed<'a> {
    pub count: usize,
    pub first: i64,
    /// The least difference, or for Rice codes the first that is expected.
    pub step: i64,
    width: usize,
    /// With eight bytes to spare.
    fields: &'a [u8],
    /// Empty for plain fields.
    unary: &'a [u8],
}

impl<'a> Packed<'a> {
    #[inline]
    pub fn evenly_spaced(count: usize, first: i64, step: i64) -> Self {
        Self { count, first, step, ..Self::default() }
    }

    /// At least eight bytes must follow, so that any field can be read with one load.
    #[inline]
    pub fn take(bytes: &mut &'a [u8], count: usize) -> Option<Self> {
        let (first, step) = (take_signed(bytes)?, take_signed(bytes)?);
        let form = *bytes.split_off_first()?;
        let unary_bytes = if form & RICE == 0 { 0 } else { *bytes.split_off_first()? };
        let width = usize::from(form & !RICE).min(64);
        let field_bytes = (count.checked_sub(1)? * width).div_ceil(8);
        let length = field_bytes + usize::from(unary_bytes);
        let fields = bytes.get(..length + 8)?;
        *bytes = &bytes[length..];
        Some(Self { count, first, step, width, fields, unary: &fields[field_bytes..length] })
    }

    #[inline]
    pub fn unpack<T>(&self, out: &mut Vec<T>, convert: impl Fn(i64) -> T) {
        let mut integer = self.first;
        out.push(convert(integer));
        let mut add = |difference: i64| {
            integer = integer.wrapping_add(difference);
            convert(integer)
        };
        let mask = u64::MAX.unbounded_shr(64 - self.width as u32);
        let field = |position: usize| {
            let bit = position * self.width;
            let word = self.fields[bit / 8..].first_chunk().map_or(0, |it| u64::from_le_bytes(*it));
            (word >> (bit % 8)) & mask
        };
        let positions = 0..self.count - 1;
        if !self.unary.is_empty() {
            let (highs, mut trend) = (high_parts(self.unary), Trend::starting_at(self.step));
            out.extend(positions.zip(&highs).map(|(position, high)| {
                let miss =
                    signed(u64::from(*high).wrapping_shl(self.width as u32) | field(position));
                let difference = trend.expected().wrapping_add(miss);
                trend.follow(miss);
                add(difference)
            }));
        } else if self.width == 0 {
            out.extend(positions.map(|_| add(self.step)));
        } else {
            out.extend(
                positions.map(|position| add(self.step.wrapping_add(field(position) as i64))),
            );
        }
    }
}

/// The number of zeros before each one, a byte at a time.
fn high_parts(unary: &[u8]) -> [u16; MOST_INTEGERS + 8] {
    let (mut highs, mut count, mut carried) = ([0; MOST_INTEGERS + 8], 0, 0);
    for byte in unary {
        let UnaryByte { zeros_before, ones, zeros_after } = UNARY_BYTES[usize::from(*byte)];
        let next = &mut highs[count % MOST_INTEGERS..][..8];
        next.copy_from_slice(&zeros_before);
        next[0] = zeros_before[0] + carried;
        count += usize::from(ones);
        carried = u16::from(zeros_after) + if ones == 0 { carried } else { 0 };
    }
    highs
}

#[derive(Clone, Copy)]
struct UnaryByte {
    zeros_before: [u16; 8],
    ones: u8,
    zeros_after: u8,
}

static UNARY_BYTES: [UnaryByte; 256] = {
    let mut table = [UnaryByte { zeros_before: [0; 8], ones: 0, zeros_after: 0 }; 256];
    let mut turn = 0;
    while turn < 256 * 8 {
        let (byte, bit) = (turn / 8, turn % 8);
        let entry = &mut table[byte];
        if (byte >> bit) & 1 == 1 {
            entry.zeros_before[entry.ones as usize] = entry.zeros_after as u16;
            (entry.ones, entry.zeros_after) = (entry.ones + 1, 0);
        } else {
            entry.zeros_after += 1;
        }
        turn += 1;
    }
    table
};

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;

    #[test]
    fn integers_come_back_whatever_their_drift_and_outliers() {
        let (mut random, mut coded) = (StdRng::seed_from_u64(1), 0);
        for case in 0..3_000 {
            let (mut integer, mut step) =
                (random.random::<i64>(), random.random::<i64>() >> (case % 61));
            let next = |_| {
                let width =
                    if random.random_ratio(1, 90) { case % 64 + case % 9 } else { case % 64 };
                step = step.wrapping_add(random.random::<i64>() >> (63 - width.min(63)));
                integer = integer.wrapping_add(step);
                integer
            };
            let integers = Vec::from_iter((0..=case * 7 % MOST_INTEGERS).map(next));
            let (mut bytes, mut found) = (Vec::new(), Vec::new());
            pack(&integers, &mut bytes);
            bytes.extend([0xff; 8]);

            let mut rest = &bytes[..];
            let packed = Packed::take(&mut rest, integers.len()).unwrap();
            packed.unpack(&mut found, |integer| integer);
            assert_eq!((found, rest.len()), (integers, 8), "case {case}");
            coded += usize::from(!packed.unary.is_empty());
        }
        assert!((500..2_500).contains(&coded), "{coded}");
    }
}
