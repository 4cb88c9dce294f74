//! Dates and times as people and programs write them.

use chrono::{FixedOffset, Month, NaiveDate, NaiveTime, Weekday};

use super::options::DateOrder;

/// Two-digit years below this one lie in the 2000s, as in POSIX.
const PIVOT_YEAR: u32 = 69;

#[derive(Clone, Copy, Debug)]
pub struct Moment {
    /// The date under each [`DateOrder`].
    dates: [Option<NaiveDate>; 3],
    pub time: Option<NaiveTime>,
    pub offset: Option<FixedOffset>,
}

impl Moment {
    /// `stated` matters only for 01.02.2024, which has its day first unless the user says otherwise.
    pub fn parse(text: &str, stated: Option<DateOrder>) -> Option<Self> {
        if !(6..=64).contains(&text.len()) {
            return None;
        }
        let mut rest = Scanner(text);
        if text.starts_with(char::is_alphabetic) && rest.clone().word().parse::<Weekday>().is_ok() {
            rest.word();
            rest.skip(&[',', ' ']);
        }
        let dates = rest.date(stated)?;
        dates.iter().find(|date| date.is_some())?;
        if rest.0.is_empty() {
            return Some(Self { dates, time: None, offset: None });
        }
        if rest.skip(&['T', 't', ' ', ',', ':']).is_empty() {
            return None;
        }
        let time = Some(rest.time()?);
        let offset = if rest.0.is_empty() { None } else { Some(rest.offset()?) };
        rest.0.is_empty().then_some(Self { dates, time, offset })
    }

    pub fn date(&self, order: DateOrder) -> Option<NaiveDate> {
        self.dates[order as usize]
    }
}

#[derive(Clone)]
struct Scanner<'a>(&'a str);

impl<'a> Scanner<'a> {
    #[inline(always)]
    fn take(&mut self, wanted: impl Fn(char) -> bool) -> &'a str {
        let (taken, rest) = self.0.split_at(self.0.find(|c| !wanted(c)).unwrap_or(self.0.len()));
        self.0 = rest;
        taken
    }

    #[inline(always)]
    fn skip(&mut self, characters: &[char]) -> &'a str {
        self.take(|c| characters.contains(&c))
    }

    #[inline]
    fn digits(&mut self) -> &'a str {
        let (digits, rest) = self.0.split_at(self.0.bytes().take_while(u8::is_ascii_digit).count());
        self.0 = rest;
        digits
    }

    fn word(&mut self) -> &'a str {
        self.take(|c| c.is_ascii_alphabetic())
    }

    fn eat(&mut self, character: char) -> bool {
        self.0.strip_prefix(character).map(|rest| self.0 = rest).is_some()
    }

    fn date_part(&mut self) -> &'a str {
        let digits = self.digits();
        if digits.is_empty() { self.word() } else { digits }
    }

    fn date(&mut self, stated: Option<DateOrder>) -> Option<[Option<NaiveDate>; 3]> {
        const SEPARATORS: [char; 5] = ['-', '/', '.', ' ', ','];
        let (a, separator) = (self.date_part(), self.skip(&SEPARATORS));
        let (b, second_separator) = (self.date_part(), self.skip(&SEPARATORS));
        let c = self.digits();
        if separator.is_empty() || second_separator.is_empty() {
            return None;
        }
        let is_named = |part: &str| part.starts_with(char::is_alphabetic);
        let certain = if is_named(a) {
            date(c, a, b)
        } else if is_named(b) {
            if a.len() == 4 { date(a, b, c) } else { date(c, b, a) }
        } else if separator != second_separator || !matches!(separator, "-" | "/" | ".") {
            return None;
        } else if a.len() == 4 {
            date(a, b, c)
        } else if separator == "." && c.len() == 2 && a.len() + b.len() < 4 {
            // A version, such as 1.2.10.
            return None;
        } else if separator == "." && stated.is_none() {
            date(c, b, a)
        } else {
            return Some([date(c, b, a), date(c, a, b), date(a, b, c)]);
        };
        Some([certain; 3])
    }

    fn time(&mut self) -> Option<NaiveTime> {
        let mut hour = small(self.digits())?;
        let minute = self.eat(':').then(|| small(self.digits()))??;
        let second = if self.eat(':') { small(self.digits())? } else { 0 };
        let fraction = if self.eat('.') || self.eat(',') { self.digits() } else { "" };
        let padded = fraction.bytes().chain(std::iter::repeat(b'0')).take(9);
        let nanos = padded.fold(0, |nanos, digit| nanos * 10 + u32::from(digit - b'0'));
        self.skip(&[' ', '\u{202f}']);
        let half = self.clone().word();
        if let Some(half) = ["am", "pm"].iter().position(|name| half.eq_ignore_ascii_case(name)) {
            hour = (1..=12).contains(&hour).then_some(hour % 12 + 12 * half as u32)?;
            self.word();
            self.skip(&[' ']);
        }
        NaiveTime::from_hms_nano_opt(hour, minute, second, nanos)
    }

    fn offset(&mut self) -> Option<FixedOffset> {
        if !matches!(self.word(), "" | "Z" | "z" | "UTC" | "GMT") {
            return None;
        }
        if self.0.is_empty() {
            return FixedOffset::east_opt(0);
        }
        let sign = if self.eat('+') { 1 } else { self.eat('-').then_some(-1)? };
        let (hours, minutes) = match self.digits() {
            digits if digits.len() == 4 => digits.split_at(2),
            hours => (hours, if self.eat(':') { self.digits() } else { "0" }),
        };
        let minutes = small(hours)? * 60 + small(minutes).filter(|minutes| *minutes < 60)?;
        FixedOffset::east_opt(sign * 60 * minutes as i32)
    }
}

fn small(digits: &str) -> Option<u32> {
    digits.parse().ok().filter(|_| digits.len() <= 2)
}

fn date(year: &str, month: &str, day: &str) -> Option<NaiveDate> {
    let year = match (year.len(), year.parse::<u32>().ok()?) {
        (4, year) => year,
        (2, year) => year + if year < PIVOT_YEAR { 2000 } else { 1900 },
        _ => return None,
    };
    let month = small(month).or_else(|| Some(month.parse::<Month>().ok()?.number_from_month()))?;
    NaiveDate::from_ymd_opt(year as i32, month, small(day)?)
}
