//! Label sets, encoded as one string so that they hash and compare without being decoded.

use std::cmp::Ordering;
use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub const METRIC_NAME: &str = "__name__";

/// The largest length that one character spells; it also means "and add the next one".
const LONG: usize = 0xD7FF;

/// The identity of a series or a group: names in order, none twice, no empty value.
///
/// Each name and value follows its length in bytes, written as a character.
#[derive(Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Labels(Arc<str>);

/// Borrowed [`Labels`], for looking one up without allocating.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct LabelsRef<'a>(&'a str);

impl Labels {
    /// Sorts the pairs and drops those with empty values. Of a repeated name, the last wins.
    pub fn from_pairs<'a>(pairs: impl IntoIterator<Item = (&'a str, &'a str)>) -> Self {
        let mut pairs: Vec<_> = pairs.into_iter().collect();
        pairs.sort_by_key(|(name, _)| *name);
        pairs.dedup_by(|later, kept| {
            let is_repeat = later.0 == kept.0;
            if is_repeat {
                kept.1 = later.1;
            }
            is_repeat
        });
        pairs.retain(|(_, value)| !value.is_empty());
        let length = pairs.iter().map(|(name, value)| name.len() + value.len() + 2).sum();
        LabelsRef::encode(pairs, &mut String::with_capacity(length)).to_labels()
    }

    /// The positions of the label sets, in their order.
    pub fn order(sets: &[Self]) -> Vec<usize> {
        // With a zero after each name and value, one comparison of bytes orders two sets.
        let mut bytes = Vec::with_capacity(sets.iter().map(|labels| labels.0.len()).sum());
        let (mut bounds, mut parts) = (vec![0], 0);
        for labels in sets {
            let mut rest = &*labels.0;
            while let Some(part) = take_part(&mut rest) {
                bytes.extend_from_slice(part.as_bytes());
                bytes.push(0);
                parts += 1;
            }
            bounds.push(bytes.len());
        }
        let mut keys: Vec<_> = bounds.windows(2).map(|at| &bytes[at[0]..at[1]]).zip(0..).collect();
        let zeros_in =
            |chunk: &[u8]| chunk.iter().fold(0u8, |sum, byte| sum + u8::from(*byte == 0));
        let zeros: usize = bytes.chunks(128).map(|chunk| usize::from(zeros_in(chunk))).sum();
        match zeros == parts {
            true => keys.sort_by_key(|(key, _)| *key),
            false => keys.sort_by_key(|(_, position): &(_, usize)| &sets[*position]),
        }
        keys.into_iter().map(|(_, position)| position).collect()
    }

    /// Writes the name or value `source[..length]` in the encoded form, and returns its size.
    ///
    /// Quickest if both slices go on beyond it, since a copy of a fixed size takes no call.
    ///
    /// # Panics
    /// If `into` is too short. The size is at most `length + 3 + length / 1024`.
    #[inline(always)]
    pub fn encode_part(source: &[u8], length: usize, into: &mut [u8]) -> usize {
        match (source.first_chunk::<32>(), into.first_chunk_mut::<33>()) {
            (Some(padded), Some([prefix, room @ ..])) if length <= padded.len() => {
                (*prefix, *room) = (length as u8, *padded);
                1 + length
            }
            _ => encode_long_part(&source[..length], into),
        }
    }

    #[inline]
    pub fn borrowed(&self) -> LabelsRef<'_> {
        LabelsRef(&self.0)
    }

    #[inline]
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.borrowed().iter()
    }

    /// The label's value; an absent label is empty.
    #[inline]
    pub fn get(&self, name: &str) -> &str {
        self.borrowed().get(name)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The labels whose names pass `keep`.
    pub fn retain(&self, keep: impl FnMut(&str) -> bool) -> Self {
        self.borrowed().retain(usize::MAX, keep, &mut String::new()).to_labels()
    }

    /// With one label set, or removed if `value` is empty.
    pub fn with(&self, name: &str, value: &str) -> Self {
        self.borrowed().with(name, value)
    }
}

fn encode_long_part(part: &[u8], into: &mut [u8]) -> usize {
    let start =
        length_prefix(part.len()).fold(0, |at, unit| at + unit.encode_utf8(&mut into[at..]).len());
    into[start..start + part.len()].copy_from_slice(part);
    start + part.len()
}

fn length_prefix(length: usize) -> impl Iterator<Item = char> {
    let units = std::iter::repeat_n(LONG, length / LONG).chain([length % LONG]);
    units.filter_map(|unit| char::from_u32(unit as u32))
}

#[inline(always)]
fn take_part<'a>(rest: &mut &'a str) -> Option<&'a str> {
    let length = *rest.as_bytes().first()?;
    if !length.is_ascii() {
        return take_long_part(rest);
    }
    let (part, tail) = rest.get(1..)?.split_at_checked(length.into())?;
    *rest = tail;
    Some(part)
}

#[inline(never)]
fn take_long_part<'a>(rest: &mut &'a str) -> Option<&'a str> {
    let mut chars = rest.chars();
    let mut unit = chars.next()? as usize;
    let mut length = unit;
    while unit == LONG {
        unit = chars.next()? as usize;
        length += unit;
    }
    let (part, tail) = chars.as_str().split_at_checked(length)?;
    *rest = tail;
    Some(part)
}

impl<'a> LabelsRef<'a> {
    /// Encodes pairs that are already canonical into `buffer`, replacing its contents.
    pub fn encode<'p>(
        pairs: impl IntoIterator<Item = (&'p str, &'p str)>,
        buffer: &'a mut String,
    ) -> Self {
        buffer.clear();
        for (name, value) in pairs {
            for part in [name, value] {
                if part.len() < 0x80 {
                    buffer.push(char::from(part.len() as u8));
                } else {
                    buffer.extend(length_prefix(part.len()));
                }
                buffer.push_str(part);
            }
        }
        Self(buffer)
    }

    /// The first `most` labels whose names pass `keep`, in `buffer` unless they lie side by side.
    #[inline]
    pub fn retain(
        self,
        mut most: usize,
        mut keep: impl FnMut(&str) -> bool,
        buffer: &'a mut String,
    ) -> Self {
        buffer.clear();
        let (mut rest, mut run) = (self.0, 0..0);
        while most > 0 {
            let start = self.0.len() - rest.len();
            let Some((name, _)) = take_part(&mut rest).zip(take_part(&mut rest)) else { break };
            if keep(name) {
                if run.end < start {
                    buffer.push_str(&self.0[std::mem::replace(&mut run, start..start)]);
                }
                run.end = self.0.len() - rest.len();
                most -= 1;
            }
        }
        if buffer.is_empty() {
            return Self(&self.0[run]);
        }
        buffer.push_str(&self.0[run]);
        Self(buffer)
    }

    /// Wraps canonical pairs that [`Labels::encode_part`] wrote.
    #[inline]
    pub fn from_encoded(encoded: &'a str) -> Self {
        Self(encoded)
    }

    #[inline]
    pub fn encoded(self) -> &'a str {
        self.0
    }

    #[inline]
    pub fn iter(self) -> impl Iterator<Item = (&'a str, &'a str)> {
        let mut rest = self.0;
        std::iter::from_fn(move || Some((take_part(&mut rest)?, take_part(&mut rest)?)))
    }

    /// The label's value; an absent label is empty.
    #[inline]
    pub fn get(self, name: &str) -> &'a str {
        self.iter().find(|(label, _)| *label == name).map_or("", |(_, value)| value)
    }

    /// With one label set, or removed if `value` is empty.
    pub fn with(self, name: &str, value: &str) -> Labels {
        let (mut rest, mut replaced) = (self.0, self.0.len()..self.0.len());
        loop {
            let start = self.0.len() - rest.len();
            let Some((other, _)) = take_part(&mut rest).zip(take_part(&mut rest)) else { break };
            // The first bytes nearly always decide.
            if other.as_bytes().first() >= name.as_bytes().first() && other >= name {
                replaced = start..if other == name { self.0.len() - rest.len() } else { start };
                break;
            }
        }
        let mut text = String::with_capacity(self.0.len() + name.len() + value.len() + 8);
        LabelsRef::encode((!value.is_empty()).then_some((name, value)), &mut text);
        text.insert_str(0, &self.0[..replaced.start]);
        text.push_str(&self.0[replaced.end..]);
        Labels(text.into())
    }

    pub fn to_labels(self) -> Labels {
        Labels(self.0.into())
    }
}

impl indexmap::Equivalent<Labels> for LabelsRef<'_> {
    #[inline]
    fn equivalent(&self, labels: &Labels) -> bool {
        *self == labels.borrowed()
    }
}

/// Pair by pair, which is the order of series in Prometheus's replies.
impl Ord for Labels {
    fn cmp(&self, other: &Self) -> Ordering {
        // Series of one metric differ late, so the parts within their common start are skipped.
        let (left, right) = (self.0.as_bytes(), other.0.as_bytes());
        let words = left.as_chunks::<8>().0.iter().zip(right.as_chunks::<8>().0);
        let common = 8 * words.take_while(|(left, right)| left == right).count();
        let (mut rest, mut start) = (&*self.0, 0);
        while take_part(&mut rest).is_some() && left.len() - rest.len() <= common {
            start = left.len() - rest.len();
        }
        let [left, right] = [&self.0[start..], &other.0[start..]]
            .map(|mut rest| std::iter::from_fn(move || take_part(&mut rest)));
        left.cmp(right)
    }
}

impl PartialOrd for Labels {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl fmt::Display for LabelsRef<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let pairs: Vec<_> = self.iter().map(|(name, value)| format!("{name}={value:?}")).collect();
        write!(f, "{{{}}}", pairs.join(", "))
    }
}

impl fmt::Display for Labels {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.borrowed().fmt(f)
    }
}

impl fmt::Debug for Labels {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pairs_are_made_canonical() {
        let labels = Labels::from_pairs([("b", "1"), ("c", ""), ("a", "é"), ("b", "2")]);
        assert_eq!(labels.to_string(), r#"{a="é", b="2"}"#);
        for name in ["A", "a", "aa", "b", "c"] {
            assert_eq!(
                labels.with(name, "x"),
                Labels::from_pairs(labels.iter().chain([(name, "x")]))
            );
        }
        assert_eq!(labels.with("b", ""), labels.retain(|name| name == "a"));
    }

    #[test]
    fn order_is_that_of_the_pairs() {
        let values = ["", "x", "xxxxx", "xxxxxé", "xxxxxxxxxxxxx", "xxxxxxxxxxxxxa", "y"];
        let all = values.map(|a| values.map(|b| Labels::from_pairs([("a", a), ("bb", b)])));
        for left in all.as_flattened() {
            for right in all.as_flattened() {
                assert_eq!(left.cmp(right), left.iter().cmp(right.iter()), "{left} {right}");
            }
        }
        let mut sets = all.as_flattened().to_vec();
        for more in ["z", "x\0", "x\0bb"] {
            sets.push(Labels::from_pairs([("a", more)]));
            let order = Labels::order(&sets);
            assert!(order.len() == sets.len() && order.is_sorted_by_key(|at| &sets[*at]));
        }
    }

    #[test]
    fn values_of_any_length_come_back_from_both_encoders() {
        for length in [1, 127, 128, LONG - 1, LONG, LONG + 1, 3 * LONG] {
            let value = "x".repeat(length);
            let labels = Labels::from_pairs([("a", value.as_str()), ("b", "1")]);
            assert_eq!((labels.get("a"), labels.get("b")), (value.as_str(), "1"));
            let (mut bytes, mut end) = (vec![0; length + 100], 0);
            for part in ["a", &value, "b", "1"] {
                end += Labels::encode_part(
                    format!("{part:<40}").as_bytes(),
                    part.len(),
                    &mut bytes[end..],
                );
            }
            assert_eq!(&bytes[..end], labels.borrowed().encoded().as_bytes());
        }
    }
}
