//! Compresses one series' samples as runs, which a reader skips by their headers.
//!
//! Times and values both become integers, whose differences are packed. Unlike a codec that learns
//! from its input, this pays on runs of sixteen samples.

use panewise_model::{Span, Timestamp};
use panewise_summary::{AnySamples, AnySamplesBuf, is_absent, is_histogram};

use super::histogram_codec;
use super::packing::{MOST_INTEGERS as MAX_RUN, Packed, pack, put_signed, take_signed};

/// Beside a run's length less one: its times go on as the last run's began, and are not stored.
const ON_SCHEDULE: u8 = 0x80;
const POWERS_OF_TEN: [f64; 10] = [1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9];
/// In place of a decimal exponent, and plus a shift: the values are whole pages or the like.
const SHIFTED: u8 = 0x40;
/// In place of a decimal exponent: the integers are the floats' bits.
const BITS: u8 = u8::MAX;
/// In place of a decimal exponent: a run of histograms follows, after its length.
const HISTOGRAMS: u8 = u8::MAX - 1;

/// Appends samples whose times are whole milliseconds, counted from `base_millis`.
pub fn encode(source: AnySamples<'_>, base_millis: i64, into: &mut Vec<u8>) {
    let mut buffer = [0; MAX_RUN];
    let mut times = source.samples.times;
    // A stale marker is no decimal, and would cost its neighbours their compression.
    let class = |value: f64| (is_absent(value), is_histogram(value));
    let alike = source.samples.values.chunk_by(|a, b| class(*a) == class(*b));
    let mut schedule = Schedule::default();
    for values in alike.flat_map(runs) {
        let mut put_times = |integers: &mut [i64], into: &mut Vec<u8>| {
            for (integer, time) in integers.iter_mut().zip(times) {
                *integer = time.millis() - base_millis;
            }
            times = &times[integers.len()..];
            schedule.put(integers, into);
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

/// A run ends at its only fall. That is a counter's reset, which would widen all of its fields.
fn runs(mut values: &[f64]) -> impl Iterator<Item = &[f64]> {
    std::iter::from_fn(move || {
        let longest = &values[..values.len().min(MAX_RUN)];
        let mut falls = (1..longest.len()).filter(|next| longest[*next] < longest[next - 1]);
        let length = match (falls.next(), falls.next()) {
            (Some(reset), None) if longest[reset] + 256.0 < longest[reset - 1] => reset,
            _ => longest.len(),
        };
        values.split_off(..length).filter(|run| !run.is_empty())
    })
}

/// The times that would follow the last run's, if each came after the same interval.
#[derive(Clone, Copy, Default)]
struct Schedule {
    next: i64,
    interval: i64,
}

impl Schedule {
    fn put(&mut self, times: &[i64], into: &mut Vec<u8>) {
        let Self { next, interval } = *self;
        let is_kept = times.iter().zip(0..).all(|(time, turn)| *time == next + interval * turn);
        into.push((times.len() - 1) as u8 | if is_kept { ON_SCHEDULE } else { 0 });
        let interval = if is_kept { interval } else { pack(times, into) };
        *self = Self::after(Packed::evenly_spaced(times.len(), times[0], interval));
    }

    #[inline]
    fn after(times: Packed<'_>) -> Self {
        let next = times.first.wrapping_add(times.step.wrapping_mul(times.count as i64));
        Self { next, interval: times.step }
    }

    #[inline]
    fn take<'a>(&mut self, bytes: &mut &'a [u8]) -> Option<Packed<'a>> {
        let first = *bytes.split_off_first()?;
        let count = usize::from(first & !ON_SCHEDULE) + 1;
        let times = match first & ON_SCHEDULE {
            0 => Packed::take(bytes, count)?,
            _ => Packed::evenly_spaced(count, self.next, self.interval),
        };
        *self = Self::after(times);
        Some(times)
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
    unpack_floats(&Packed::take(bytes, count)?, exponent, out);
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
    let (mut rest, mut schedule) = (bytes, Schedule::default());
    let mut next = Run::take(&mut rest, &mut schedule);
    let start_of = |run: &Run<'_>| Timestamp::from_millis(run.times.first + base_millis);
    while let Some(run) = next.filter(|run| start_of(run) < wanted.end) {
        next = if rest.len() > end { Some(Run::take(&mut rest, &mut schedule)?) } else { None };
        if next.as_ref().is_some_and(|next| start_of(next) <= wanted.start) {
            continue;
        }
        let time = |millis: i64| Timestamp::from_micros((millis + base_millis) * 1_000);
        match run.values {
            Values::Floats(exponent, values) => {
                run.times.unpack(&mut out.samples.times, time);
                unpack_floats(&values, exponent, &mut out.samples.values);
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
            let shift = integers.iter().fold(0, |bits, it| bits | it).trailing_zeros() as u8;
            if exponent > 0 || !(1..64).contains(&shift) {
                return exponent;
            }
            integers.iter_mut().for_each(|integer| *integer >>= shift);
            return SHIFTED + shift;
        }
    }
    integers.iter_mut().zip(values).for_each(|(integer, value)| *integer = value.to_bits() as i64);
    BITS
}

#[inline]
fn unpack_floats(packed: &Packed<'_>, exponent: u8, out: &mut Vec<f64>) {
    match POWERS_OF_TEN.get(usize::from(exponent)) {
        Some(1.0) => packed.unpack(out, |integer| integer as f64),
        Some(power) => packed.unpack(out, |integer| integer as f64 / power),
        None if exponent == BITS => packed.unpack(out, |bits| f64::from_bits(bits as u64)),
        None => packed.unpack(out, |integer| (integer << (exponent % SHIFTED)) as f64),
    }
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
    fn take(bytes: &mut &'a [u8], schedule: &mut Schedule) -> Option<Self> {
        let times = schedule.take(bytes)?;
        let values = match *bytes.split_off_first()? {
            HISTOGRAMS => {
                let length = usize::try_from(take_signed(bytes)?).ok()?;
                Values::Histograms(std::mem::replace(bytes, bytes.get(length..)?))
            }
            exponent => Values::Floats(exponent, Packed::take(bytes, times.count)?),
        };
        Some(Self { times, values })
    }
}

#[cfg(test)]
mod tests {
    use panewise_summary::{ABSENT, SamplesBuf, unlike_a_handle};
    use rand::prelude::*;

    use super::*;

    #[test]
    fn a_counter_with_resets_takes_little_more_than_its_noise() {
        let (mut random, mut counter) = (StdRng::seed_from_u64(1), 0.0);
        let sample = |turn: i64| {
            // Four bits of noise, under a swell of seven.
            let swell = (64.0 * (turn as f64 / 200.0).sin()).round();
            counter *= f64::from(turn % 1_000 != 0);
            counter += 100.0 + swell + f64::from(random.random_range(0..16));
            (Timestamp::from_millis(turn * 15_000), counter)
        };
        let (samples, mut bytes) = (SamplesBuf::from_iter((0..8_000).map(sample)), Vec::new());
        encode(AnySamples { samples: samples.borrowed(), ..AnySamples::NONE }, 0, &mut bytes);
        assert!(bytes.len() < 5_400, "{}", bytes.len());
    }

    #[test]
    fn samples_come_back_bit_for_bit() {
        let mut random = StdRng::seed_from_u64(1);
        for case in 0..600 {
            let mut millis = random.random_range(-5_000..5_000);
            let mut counter = 0.0;
            let samples: SamplesBuf = (0..random.random_range(1..400))
                .map(|_| {
                    millis += if case % 2 == 0 { 15_000 } else { random.random_range(1..100_000) };
                    let value = match case % 7 {
                        _ if random.random_ratio(1, 300) => {
                            *[ABSENT, f64::NAN, -0.0, f64::INFINITY, 9e18]
                                .choose(&mut random)
                                .unwrap()
                        }
                        0 => 7.0,
                        1 => f64::from(random.random_range(-99_999..99_999)) / 1000.0,
                        2 => (random.random::<i64>() >> (case % 64)) as f64,
                        3 => random.random(),
                        4 => f64::from(random.random_range(-999..999)) * 4096.0,
                        5 => {
                            counter *= f64::from(!random.random_ratio(1, 100));
                            counter += f64::from(random.random_range(0..99));
                            counter
                        }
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
