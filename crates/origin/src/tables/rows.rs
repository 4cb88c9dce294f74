//! Partial states by group, as an origin gave them.

use std::cmp::Ordering;
use std::fmt;
use std::sync::Arc;

use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::IndexMap;
use panewise_model::{Accuracy, Measure, StateKind, Statistic};
use panewise_summary::Distinct;

use super::variables::Narrowing;
use super::{Result, unsuited};

/// More would take as long to send as the origin takes to compute them.
const MOST_GROUPS: usize = 100_000;
/// For quantiles a double is rounded to its highest 18 bits, which changes it by at most 0.8%.
pub const ROUNDED_BITS: u32 = 46;

/// So many bits tell hashes apart while they are few. The lowest of them pick a register.
pub const SLOT_BITS: u32 = 26;

/// Values that only the origin understands. Equal texts are equal values, but not the reverse.
pub type Key = Arc<[Option<Box<str>>]>;

#[derive(Clone, Default)]
pub struct Rows(IndexMap<Key, Vec<State>, RandomState>);

/// The number of some rows, and a sum that changes with them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Print([u64; 2]);

#[derive(Clone)]
pub enum State {
    Sum(Option<Number>),
    Least(Option<Number>),
    Greatest(Option<Number>),
    /// How often each rounded double came, by what is left of its bits.
    Weights(HashMap<u32, u64>),
    Distinct(Distinct),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Number {
    /// The scale is kept, since PostgreSQL shows it.
    Exact {
        units: i128,
        scale: u32,
    },
    Float(f64),
}

impl Rows {
    pub fn add(&mut self, key: &Key, states: &[State]) -> Result<()> {
        let is_full = self.0.len() >= MOST_GROUPS;
        match self.0.get_mut(key) {
            Some(known) => (known.iter_mut().zip(states))
                .try_for_each(|(known, more)| known.merge(more))
                .ok_or_else(|| unsuited("a sum overflows, or an extreme is not a number")),
            None if is_full => Err(unsuited(format!("it has more than {MOST_GROUPS} groups"))),
            None => {
                self.0.insert(Arc::clone(key), states.to_vec());
                Ok(())
            }
        }
    }

    pub fn merge(&mut self, other: &Self) -> Result<()> {
        other.iter().try_for_each(|(key, states)| self.add(key, states))
    }

    /// Of the rows that pass, without their lifted columns.
    pub(super) fn merged(parts: &[Arc<Self>], narrowing: &Narrowing) -> Result<Self> {
        let (mut all, lifted) = (Self::default(), narrowing.0.len());
        for (key, states) in parts.iter().flat_map(|part| part.iter()) {
            match lifted {
                0 => all.add(key, states)?,
                _ if !narrowing.passes(key) => {}
                _ => {
                    match all.0.get_key_value(&key[lifted..]).map(|(known, _)| Arc::clone(known)) {
                        Some(known) => all.add(&known, states)?,
                        None => all.add(&key[lifted..].into(), states)?,
                    }
                }
            }
        }
        Ok(all)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Key, &[State])> + Clone {
        self.0.iter().map(|(key, states)| (key, states.as_slice()))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn heap_bytes(&self) -> usize {
        let of_state = |state: &State| match state {
            State::Weights(weights) => weights.capacity() * 17,
            State::Distinct(distinct) => distinct.heap_bytes(),
            _ => 0,
        };
        let of_row = |(key, states): (&Key, &[State])| {
            let texts: usize = key.iter().flatten().map(|text| text.len()).sum();
            let owned: usize = states.iter().map(of_state).sum();
            80 + size_of_val(&**key) + texts + size_of_val(states) + owned
        };
        self.iter().map(of_row).sum()
    }
}

impl Print {
    pub fn rows(self) -> u64 {
        self.0[0]
    }

    /// Only the low bits count, as in an origin whose sums wrap.
    pub fn add(&mut self, rows: i128, sum: i128) {
        let Self([all_rows, total]) = self;
        (*all_rows, *total) = (all_rows.wrapping_add(rows as u64), total.wrapping_add(sum as u64));
    }
}

fn distinct_kind() -> StateKind {
    let statistic = Statistic::Distinct;
    Measure { statistic, input: None, accuracy: Accuracy::default_for(statistic) }.state()
}

/// The bits that pick a register of [`State::distinct`].
pub fn distinct_precision() -> u8 {
    if let StateKind::HyperLogLog { precision } = distinct_kind() { precision } else { 0 }
}

impl State {
    /// Takes slots and their ranks, which count from 1. An empty register has rank 0.
    pub fn distinct(ranks: impl IntoIterator<Item = (u32, u8)>) -> Self {
        let mut distinct = Distinct::new(distinct_kind());
        for (slot, rank) in ranks.into_iter().filter(|(_, rank)| *rank > 0) {
            let leading_one = 1 << (64 - u32::from(rank).min(64 - SLOT_BITS));
            distinct.add_hash(leading_one | u64::from(slot % (1 << SLOT_BITS)));
        }
        Self::Distinct(distinct)
    }

    fn merge(&mut self, other: &Self) -> Option<()> {
        let combine = |kept: &mut Option<Number>, new, with: fn(_, _) -> Option<Number>| {
            *kept = match (*kept, new) {
                (Some(kept), Some(new)) => Some(with(kept, new)?),
                (kept, new) => kept.or(new),
            };
            Some(())
        };
        match (self, other) {
            (Self::Sum(kept), Self::Sum(new)) => combine(kept, *new, Number::plus)?,
            (Self::Least(kept), Self::Least(new)) => {
                combine(kept, *new, |a, b| Some(if a.compare(b)?.is_le() { a } else { b }))?;
            }
            (Self::Greatest(kept), Self::Greatest(new)) => {
                combine(kept, *new, |a, b| Some(if a.compare(b)?.is_ge() { a } else { b }))?;
            }
            (Self::Weights(kept), Self::Weights(new)) => {
                new.iter().for_each(|(bits, weight)| *kept.entry(*bits).or_default() += weight);
            }
            (Self::Distinct(kept), Self::Distinct(new)) => kept.merge(new),
            _ => return None,
        }
        Some(())
    }

    /// `share` says which quantile weights give, interpolated between ranks.
    pub fn finish(&self, share: f64) -> Option<Number> {
        match self {
            Self::Sum(number) | Self::Least(number) | Self::Greatest(number) => *number,
            Self::Distinct(distinct) => {
                Some(Number::Exact { units: distinct.count().into(), scale: 0 })
            }
            Self::Weights(weights) => {
                let value = |bits: u32| f64::from_bits(u64::from(bits) << ROUNDED_BITS);
                let mut values = Vec::from_iter(weights.iter().map(|(bits, n)| (value(*bits), *n)));
                values.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
                let mut total = 0;
                for (_, weight) in &mut values {
                    total += *weight;
                    *weight = total;
                }
                let rank = share * total.checked_sub(1)? as f64;
                let [below, above] = [rank.floor(), rank.ceil()].map(|rank| {
                    let position = values.partition_point(|(_, end)| *end <= rank as u64);
                    values[position.min(values.len() - 1)].0
                });
                let step = if below == above { 0.0 } else { (above - below) * rank.fract() };
                Some(Number::Float(below + step))
            }
        }
    }
}

impl Number {
    /// Digits with perhaps a sign and a point. `None` beyond 38 of them.
    pub fn exact(text: &str) -> Option<Self> {
        let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
        let units = [whole, fraction].concat().parse().ok()?;
        Some(Self::Exact { units, scale: fraction.len().try_into().ok()? })
    }

    pub fn to_f64(self) -> f64 {
        match self {
            Self::Exact { units, scale } => units as f64 / 10_f64.powi(scale as i32),
            Self::Float(float) => float,
        }
    }

    /// The units of two exact numbers, at the larger of their scales.
    fn aligned(self, other: Self) -> Option<(i128, i128, u32)> {
        let (Self::Exact { units: a, scale: of_a }, Self::Exact { units: b, scale: of_b }) =
            (self, other)
        else {
            return None;
        };
        let scale = of_a.max(of_b);
        let widen = |units: i128, own: u32| units.checked_mul(10_i128.checked_pow(scale - own)?);
        Some((widen(a, of_a)?, widen(b, of_b)?, scale))
    }

    fn plus(self, other: Self) -> Option<Self> {
        if let (Self::Float(a), Self::Float(b)) = (self, other) {
            let overflows = a.is_finite() && b.is_finite() && !(a + b).is_finite();
            return (!overflows).then_some(Self::Float(a + b));
        }
        let (a, b, scale) = self.aligned(other)?;
        Some(Self::Exact { units: a.checked_add(b)?, scale })
    }

    /// `None` for NaN, which each origin ranks in its own way.
    fn compare(self, other: Self) -> Option<Ordering> {
        match (self, other) {
            (Self::Float(a), Self::Float(b)) => a.partial_cmp(&b),
            _ => self.aligned(other).map(|(a, b, _)| a.cmp(&b)),
        }
    }
}

impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Float(float) => write!(f, "{float:?}"),
            Self::Exact { units, scale: 0 } => write!(f, "{units}"),
            Self::Exact { units, scale } => {
                let digits = format!("{:01$}", units.unsigned_abs(), scale as usize + 1);
                let (whole, fraction) = digits.split_at(digits.len() - scale as usize);
                write!(f, "{}{whole}.{fraction}", if units < 0 { "-" } else { "" })
            }
        }
    }
}
