//! The letters of Java's date patterns, such as `yyyy-MM-dd HH:mm:ss`.

use std::fmt::Write;

use chrono::{DateTime, Datelike, NaiveDate, Timelike};

use super::zone::{self, Zone};
use super::{DAY, HOUR, MINUTE, SECOND};

const MONTHS: [&str; 12] =
    ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"];
const WEEKDAYS: [&str; 7] = ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"];

#[derive(Clone, Copy)]
enum Item {
    Literal(char),
    /// With the number of times that it is repeated.
    Letter(char, usize),
}

#[derive(Clone)]
pub struct Pattern(Vec<Item>);

/// A date as it was written. What it leaves out keeps its default.
pub struct Parts {
    pub year: i64,
    pub month: i64,
    pub day: i64,
    pub hour: i64,
    pub minute: i64,
    pub second: i64,
    pub milli: i64,
    pub offset: Option<i64>,
}

impl Parts {
    /// Rounding up fills in the time of day, but never the month or the day.
    #[inline]
    pub fn defaults(round_up: bool) -> Self {
        let (hour, minute, second, milli) = if round_up { (23, 59, 59, 999) } else { (0, 0, 0, 0) };
        Self { year: 1970, month: 1, day: 1, hour, minute, second, milli, offset: None }
    }

    #[inline]
    pub fn instant(&self, zone: Zone) -> Option<i64> {
        let date = NaiveDate::from_ymd_opt(self.year as i32, self.month as u32, self.day as u32)?;
        let time = self.hour * HOUR + self.minute * MINUTE + self.second * SECOND + self.milli;
        let local = i64::from(date.to_epoch_days()) * DAY + time;
        let instant =
            self.offset.map_or_else(|| zone.instant(local, None), |offset| local - offset);
        (self.hour < 24 && self.minute < 60 && self.second < 60).then_some(instant)
    }
}

/// Takes from `least` to `most` digits off the front.
#[inline]
pub fn digits(text: &mut &str, least: usize, most: usize) -> Option<i64> {
    let count = text.bytes().take(most).take_while(u8::is_ascii_digit).count();
    let number = text.bytes().take(count).fold(0, |sum, digit| sum * 10 + i64::from(digit - b'0'));
    *text = &text[count..];
    (count >= least).then_some(number)
}

/// Takes the digits of a second's fraction off the front, and gives its whole milliseconds.
#[inline]
pub fn fraction(text: &mut &str, least: usize, most: usize) -> Option<i64> {
    let before = text.len();
    let number = digits(text, least, most)?;
    Some(number * 1_000 / 10_i64.pow((before - text.len()) as u32))
}

impl Pattern {
    pub fn new(pattern: &str) -> Option<Self> {
        let (mut items, mut is_quoted) = (Vec::new(), false);
        let mut rest = pattern.chars().peekable();
        while let Some(next) = rest.next() {
            match (next, items.last_mut()) {
                ('\'', _) if rest.next_if_eq(&next).is_some() => items.push(Item::Literal(next)),
                ('\'', _) => is_quoted = !is_quoted,
                ('[' | ']' | '{' | '}' | '#', _) if !is_quoted => return None,
                _ if is_quoted || !next.is_ascii_alphabetic() => items.push(Item::Literal(next)),
                (_, Some(Item::Letter(letter, count))) if *letter == next => *count += 1,
                _ => items.push(Item::Letter(next, 1)),
            }
        }
        let is_known = |item: &Item| {
            use Item::Letter as L;
            matches!(item, Item::Literal(_) | L('y' | 'u', 2 | 4) | L('d' | 'H' | 'm' | 's', ..=2))
                || matches!(item, L('M' | 'E' | 'X' | 'Z', ..=3) | L('S', ..=9) | L('e', 1))
        };
        (!is_quoted && !items.is_empty() && items.iter().all(is_known)).then_some(Self(items))
    }

    pub fn parse(&self, mut text: &str, round_up: bool) -> Option<Parts> {
        let (mut parts, text) = (Parts::defaults(round_up), &mut text);
        let name = |text: &mut &str, names: &[&str]| {
            let position = names.iter().position(|name| text.starts_with(name))?;
            *text = &text[3..];
            Some(position as i64 + 1)
        };
        for item in &self.0 {
            match *item {
                Item::Literal(literal) => *text = text.strip_prefix(literal)?,
                Item::Letter('y' | 'u', 2) => parts.year = 2_000 + digits(text, 2, 2)?,
                Item::Letter('y' | 'u', _) => parts.year = digits(text, 4, 4)?,
                Item::Letter('M', 3) => parts.month = name(text, &MONTHS)?,
                Item::Letter('M', count) => parts.month = digits(text, count, 2)?,
                Item::Letter('d', count) => parts.day = digits(text, count, 2)?,
                Item::Letter('H', count) => parts.hour = digits(text, count, 2)?,
                Item::Letter('m', count) => parts.minute = digits(text, count, 2)?,
                Item::Letter('s', count) => parts.second = digits(text, count, 2)?,
                Item::Letter('S', count) => parts.milli = fraction(text, count, count)?,
                Item::Letter('E', _) => _ = name(text, &WEEKDAYS)?,
                Item::Letter('X' | 'Z', _) => {
                    let end = text.find(|c: char| !c.is_ascii_digit() && !"Z+-:".contains(c));
                    let (offset, rest) = text.split_at(end.unwrap_or(text.len()));
                    (parts.offset, *text) = (Some(zone::offset(offset)?), rest);
                }
                Item::Letter(..) => return None,
            }
        }
        text.is_empty().then_some(parts)
    }

    pub fn print(&self, time: i64, zone: Zone, text: &mut String) {
        let offset = zone.offset_at(time);
        let local = DateTime::from_timestamp_millis(time.saturating_add(offset));
        let local = local.unwrap_or_default().naive_utc();
        let weekday = local.weekday().num_days_from_monday();
        for item in &self.0 {
            let (letter, count) = match *item {
                Item::Literal(literal) => {
                    text.push(literal);
                    continue;
                }
                Item::Letter(letter, count) => (letter, count),
            };
            let mut number = |number: u32| {
                let mut buffer = itoa::Buffer::new();
                let digits = buffer.format(number);
                text.extend(std::iter::repeat_n('0', count.saturating_sub(digits.len())));
                text.push_str(digits);
            };
            match (letter, count) {
                ('y' | 'u', 2) => number(local.year().unsigned_abs() % 100),
                ('y' | 'u', _) if (0..10_000).contains(&local.year()) => {
                    number(local.year() as u32)
                }
                ('y' | 'u', _) => _ = write!(text, "{:+05}", local.year()),
                ('M', 3) => text.push_str(MONTHS[local.month0() as usize]),
                ('M', _) => number(local.month()),
                ('d', _) => number(local.day()),
                ('H', _) => number(local.hour()),
                ('m', _) => number(local.minute()),
                ('s', _) => number(local.second()),
                ('S', _) => number(local.nanosecond() / 10_u32.pow(9 - count as u32)),
                ('e', _) => number(weekday + 1),
                ('E', _) => text.push_str(WEEKDAYS[weekday as usize]),
                ('X', _) if offset == 0 => text.push('Z'),
                ('X', 3) => text.push_str(&Zone::Fixed(offset).to_string()),
                ('X', 1) if offset % HOUR == 0 => {
                    text.push_str(&Zone::Fixed(offset).to_string()[..3])
                }
                _ => text.push_str(&Zone::Fixed(offset).to_string().replace(':', "")),
            }
        }
    }
}
