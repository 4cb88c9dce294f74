//! Numbers as people and spreadsheets write them.

use std::borrow::Cow;

use super::options::DecimalMark;

/// Thousands separators that can never be a decimal mark.
const SPACERS: [char; 5] = [' ', '\u{a0}', '\u{202f}', '\'', '’'];

/// A number in Rust's spelling.
#[derive(Debug, PartialEq, Eq)]
pub struct Number<'a>(Cow<'a, str>);

impl<'a> Number<'a> {
    pub fn parse(text: &'a str, mark: DecimalMark) -> Option<Self> {
        if is_simple(text.as_bytes(), mark) {
            return Some(Self(text.into()));
        }
        let (is_negative, body) = split_sign(text);
        let (point, thousands) = match mark {
            DecimalMark::Point => ('.', ','),
            DecimalMark::Comma => (',', '.'),
        };
        if !body.starts_with(|first: char| first.is_ascii_digit() || first == point) {
            let is_special =
                ["nan", "inf", "infinity"].iter().any(|w| body.eq_ignore_ascii_case(w));
            return (is_special && text.parse::<f64>().is_ok()).then_some(Self(text.into()));
        }
        let (mantissa, exponent) = body.split_at(body.find(['e', 'E']).unwrap_or(body.len()));
        let (whole, fraction) = mantissa.split_once(point).unwrap_or((mantissa, ""));
        let is_plain = are_digits(whole);
        let is_valid = (is_plain || is_grouped(whole, thousands))
            && are_digits(fraction)
            && whole.len() + fraction.len() > 0
            && exponent.get(1..).is_none_or(|power| power.parse::<i16>().is_ok());
        if !is_valid {
            return None;
        }
        let has_plain_sign = text.len() == body.len() || text.starts_with(['-', '+']);
        if is_plain && has_plain_sign && (mark == DecimalMark::Point || whole == mantissa) {
            return Some(Self(text.into()));
        }
        let mut spelled = String::from(if is_negative { "-" } else { "" });
        spelled.extend(whole.chars().filter(char::is_ascii_digit));
        if whole != mantissa {
            spelled.extend([".", fraction]);
        }
        Some(Self((spelled + exponent).into()))
    }

    pub fn is_written_whole(&self) -> bool {
        are_digits(split_sign(&self.0).1)
    }

    /// Digits that would not survive as a number: 007, a telephone number, a long serial.
    pub fn is_identifier(&self) -> bool {
        let has_leading_zero = matches!(split_sign(&self.0).1.as_bytes(), [b'0', b'0'..=b'9', ..]);
        let is_telephone = self.0.starts_with('+') && self.0.len() > 9;
        let is_too_long = || self.0.len() > 18 && self.0.parse::<i64>().is_err();
        has_leading_zero
            || self.is_written_whole() && (is_telephone || is_too_long())
            || self.0.bytes().any(|byte| byte | 0x20 == b'e') && self.float().is_none()
    }

    /// `None` for a finite number beyond the range of floats.
    pub fn float(&self) -> Option<f64> {
        let is_spelled_out = self.0.ends_with(char::is_alphabetic);
        self.0.parse().ok().filter(|value: &f64| value.is_finite() || is_spelled_out)
    }

    /// The number times 10^`scale`, cut towards zero, and whether nothing was cut.
    pub fn scaled(&self, scale: i32) -> Option<(i128, bool)> {
        let (is_negative, body) = split_sign(&self.0);
        let (mantissa, power) = body.split_once(['e', 'E']).unwrap_or((body, "0"));
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let kept = i32::try_from(whole.len()).ok()? + power.parse::<i32>().ok()? + scale;
        let mut digits = whole.chars().chain(fraction.chars());
        let mut value = 0_i128;
        for _ in 0..kept {
            let digit = digits.next().unwrap_or('0').to_digit(10)?;
            value = value.checked_mul(10)?.checked_add(digit.into())?;
        }
        Some((if is_negative { -value } else { value }, digits.all(|digit| digit == '0')))
    }
}

/// The value of digits that read the same under either mark, and are no identifier.
#[inline]
pub fn plain_integer(text: &str) -> Option<i64> {
    let digit =
        |value: i64, byte: u8| byte.is_ascii_digit().then(|| value * 10 + i64::from(byte - b'0'));
    let is_short = matches!(text.as_bytes(), [_] | [b'1'..=b'9', ..]) && text.len() <= 18;
    is_short.then(|| text.bytes().try_fold(0, digit))?
}

/// Nearly all numbers are such as -12.5, and need no closer look.
fn is_simple(text: &[u8], mark: DecimalMark) -> bool {
    let body = text.strip_prefix(b"-").unwrap_or(text);
    match body.split_at(body.iter().take_while(|byte| byte.is_ascii_digit()).count()) {
        ([_, ..], []) => true,
        ([_, ..], [b'.', fraction @ ..]) => {
            mark == DecimalMark::Point && fraction.iter().all(u8::is_ascii_digit)
        }
        _ => false,
    }
}

/// Takes -5, the typographic −5, the accountant's (5) and the mainframe's 5-.
fn split_sign(text: &str) -> (bool, &str) {
    let negative = (text.strip_prefix(['-', '−']))
        .or_else(|| text.strip_prefix('(')?.strip_suffix(')'))
        .or_else(|| text.strip_suffix('-'));
    negative.map_or_else(|| (false, text.strip_prefix('+').unwrap_or(text)), |body| (true, body))
}

fn are_digits(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}

fn is_grouped(whole: &str, thousands: char) -> bool {
    let Some(separator) = whole.chars().find(|c| *c == thousands || SPACERS.contains(c)) else {
        return false;
    };
    let mut groups = whole.split(separator);
    let leads = |first: &str| (1..=3).contains(&first.len()) && are_digits(first);
    !whole.starts_with('0')
        && groups.next().is_some_and(leads)
        && groups.all(|group| group.len() == 3 && are_digits(group))
}
