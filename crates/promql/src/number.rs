//! Floats and timestamps, spelled as Prometheus spells them.

use panewise_model::Timestamp;

/// Below this, an integer's shortest digits are all of its digits.
const EXACT_INTEGERS: f64 = 1e15;

/// A sample's value: the shortest digits that read back, with an exponent outside `[1e-6, 1e21)`.
#[inline]
pub fn write_value(value: f64, out: &mut Vec<u8>) {
    let integer = value as i64;
    let size = value.abs();
    // Compared by bits, so that -0 keeps its sign.
    if (integer as f64).to_bits() == value.to_bits() && size < EXACT_INTEGERS {
        out.extend_from_slice(itoa::Buffer::new().format(integer).as_bytes());
    } else if (1e-4..EXACT_INTEGERS).contains(&size) {
        out.extend_from_slice(zmij::Buffer::new().format_finite(value).as_bytes());
    } else {
        write_respelled(value, size != 0.0 && !(1e-6..1e21).contains(&size), out);
    }
}

/// Never with an exponent: the spelling of scalars, and of the labels that `count_values` makes.
pub fn write_decimal(value: f64, out: &mut Vec<u8>) {
    write_respelled(value, false, out);
}

/// As [`write_decimal`].
pub fn decimal(value: f64) -> String {
    let mut text = Vec::new();
    write_decimal(value, &mut text);
    String::from_utf8_lossy(&text).into_owned()
}

/// As Go's `%g`: with an exponent outside `[1e-4, 1e6)`.
pub fn general(value: f64) -> String {
    if value.is_finite() && value != 0.0 && !(1e-4..1e6).contains(&value.abs()) {
        let text = format!("{value:e}");
        let (mantissa, exponent) = text.split_once('e').unwrap_or_default();
        return format!("{mantissa}e{:+03}", exponent.parse::<i32>().unwrap_or_default());
    }
    decimal(value)
}

fn write_respelled(value: f64, with_exponent: bool, out: &mut Vec<u8>) {
    if !value.is_finite() {
        let infinity = if value > 0.0 { "+Inf" } else { "-Inf" };
        return out.extend_from_slice(if value.is_nan() { "NaN" } else { infinity }.as_bytes());
    }
    if value.is_sign_negative() {
        out.push(b'-');
    }
    let mut buffer = zmij::Buffer::new();
    let text = buffer.format_finite(value.abs());
    let Some((mantissa, exponent)) = text.split_once('e') else {
        return out.extend_from_slice(text.strip_suffix(".0").unwrap_or(text).as_bytes());
    };
    let places = exponent[1..].bytes().fold(0, |sum, digit| sum * 10 + usize::from(digit - b'0'));
    let digits = mantissa.bytes().filter(|byte| *byte != b'.');
    let zeros = std::iter::repeat(b'0');
    if with_exponent {
        let (start, places_text) = text.split_at(mantissa.len() + "e+".len());
        out.extend(start.bytes().chain(zeros.take(usize::from(places < 10))));
        out.extend_from_slice(places_text.as_bytes());
    } else if exponent.starts_with('-') {
        out.extend(b"0.".iter().copied().chain(zeros.take(places - 1)).chain(digits));
    } else {
        out.extend(digits.chain(zeros).take(places + 1));
    }
}

/// Seconds, with three decimals unless they are whole.
#[inline]
pub fn write_time(time: Timestamp, out: &mut Vec<u8>) {
    if time.millis() < 0 {
        out.push(b'-');
    }
    let millis = time.millis().unsigned_abs();
    out.extend_from_slice(itoa::Buffer::new().format(millis / 1000).as_bytes());
    if !millis.is_multiple_of(1000) {
        out.push(b'.');
        out.extend([100, 10, 1].map(|unit| b'0' + (millis / unit % 10) as u8));
    }
}

#[cfg(test)]
mod tests {
    use rand::rngs::StdRng;
    use rand::{RngExt, SeedableRng};

    use super::*;

    fn text<T>(write: fn(T, &mut Vec<u8>), value: T) -> String {
        let mut out = Vec::new();
        write(value, &mut out);
        String::from_utf8(out).unwrap()
    }

    #[test]
    fn values_are_spelled_as_prometheus_spells_them() {
        let spellings = "0 -0 -12 0.1 0.00001234 0.000001 -0.00000123 9.9e-07 1e-10 5e-324 \
            1000000000000000 1000000000000000.5 12345678901234568 100000000000000000000 \
            1e+21 -1.5e+300 NaN +Inf -Inf";
        for spelling in spellings.split(' ') {
            assert_eq!(text(write_value, spelling.parse().unwrap()), spelling);
        }
        for spelling in "0 -0.5 0.0001 1e-05 999999 1.5e+06 1e+100 NaN -Inf".split(' ') {
            assert_eq!(general(spelling.parse().unwrap()), spelling);
        }
        assert_eq!(text(write_decimal, 1.5e21), "1500000000000000000000");
        assert_eq!(text(write_decimal, -1.5e-8), "-0.000000015");
    }

    #[test]
    fn values_of_every_size_read_back() {
        let mut random = StdRng::seed_from_u64(1);
        for power in (-300..300).chain((-8..23).cycle().take(5000)) {
            let value = random.random_range(-10.0..10.0) * 10f64.powi(power);
            let (short, decimal) = (text(write_value, value), text(write_decimal, value));
            assert_eq!((short.parse(), decimal.parse()), (Ok(value), Ok(value)));
            assert_eq!(short.contains('e'), !(1e-6..1e21).contains(&value.abs()), "{short}");
            assert_eq!(decimal.len(), value.to_string().len(), "{decimal}");
        }
    }

    #[test]
    fn times_have_three_decimals_or_none() {
        for (millis, spelling) in [(0, "0"), (7000, "7"), (1500, "1.500"), (-20, "-0.020")] {
            assert_eq!(text(write_time, Timestamp::from_millis(millis)), spelling);
        }
    }
}
