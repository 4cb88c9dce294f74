//! How errors compose: what a target for a query's answer leaves to each statistic below it.

use std::collections::BTreeMap;

use crate::{Accuracy, sketch};

/// How many estimates an aggregation over groups is taken to combine. A view is planned before its
/// groups are known, and no read gives more values than this.
const MOST_ESTIMATES: f64 = 5e7;

/// A value that a front end computes from statistics which sketches could supply.
///
/// The front end numbers those statistics, and mirrors each operation of its query here. An
/// operation without a rule is [`Self::opaque`], which makes all that it reads exact.
#[derive(Clone, Debug, Default)]
pub struct Estimate {
    shares: BTreeMap<usize, Share>,
    non_negative: bool,
}

/// What one statistic may use of the target.
#[derive(Clone, Copy, Debug)]
struct Share {
    passes: Passes,
    /// It is one of this many factors, whose errors multiply.
    factors: f64,
    /// It is one of this many estimates, any of which may fail.
    estimates: f64,
}

/// Which errors reach the value within a known bound. Each case allows less than the one before.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Passes {
    Any,
    Relative,
    /// As a divisor: 10% too low makes the value 11% too high.
    RelativeInverted,
    Nothing,
}

impl Estimate {
    /// A value that no sketch has a part in.
    pub fn exact(non_negative: bool) -> Self {
        Self { shares: BTreeMap::new(), non_negative }
    }

    pub fn of(statistic: usize, non_negative: bool) -> Self {
        let whole = Share { passes: Passes::Any, factors: 1.0, estimates: 1.0 };
        Self { shares: BTreeMap::from([(statistic, whole)]), non_negative }
    }

    /// The same, where the front end knows more about its sign than the rules do.
    pub fn signed(self, non_negative: bool) -> Self {
        Self { non_negative, ..self }
    }

    /// A comparison, a rounding, or any other function that can make a small error large.
    pub fn opaque(self) -> Self {
        self.limited(Passes::Nothing).signed(false)
    }

    /// A function that keeps or shrinks a relative error, as a negation or a root does.
    pub fn scaled(self) -> Self {
        self.limited(Passes::Relative)
    }

    /// One of the two, by a choice that no estimate has a part in.
    pub fn or(mut self, other: Self) -> Self {
        for (statistic, share) in other.shares {
            let kept = self.shares.entry(statistic).or_insert(share);
            kept.passes = kept.passes.max(share.passes);
            kept.factors = kept.factors.max(share.factors);
            kept.estimates = kept.estimates.max(share.estimates);
        }
        self.non_negative &= other.non_negative;
        self
    }

    pub fn times(self, other: Self) -> Self {
        let parts = self.parts_with(&other);
        self.split(parts, parts).or(other.split(parts, parts))
    }

    pub fn over(self, divisor: Self) -> Self {
        self.times(divisor.limited(Passes::RelativeInverted))
    }

    /// Terms of different signs can cancel, which leaves their errors and nothing else.
    pub fn plus(self, other: Self) -> Self {
        self.greater_or_less(other).unless_it_cancels()
    }

    /// The greater or the lesser of the two. A value's bounds rise with it, whatever its sign.
    pub fn greater_or_less(self, other: Self) -> Self {
        let parts = self.parts_with(&other);
        self.split(1.0, parts).or(other.split(1.0, parts))
    }

    /// The greatest or least of any number of such values.
    pub fn extreme_of_many(self) -> Self {
        self.split(1.0, MOST_ESTIMATES)
    }

    /// The sum or the average of any number of such values.
    pub fn sum_of_many(self) -> Self {
        self.extreme_of_many().unless_it_cancels()
    }

    /// The accuracy of a statistic that keeps this value within `target`.
    pub fn allows(&self, statistic: usize, target: Accuracy) -> Accuracy {
        let Some(&Share { passes, factors, estimates }) = self.shares.get(&statistic) else {
            return target;
        };
        match (target, passes) {
            (_, Passes::Any) => target,
            (Accuracy::Exact | Accuracy::Rank { .. }, _) | (_, Passes::Nothing) => Accuracy::Exact,
            (Accuracy::Relative { error, failure_probability }, _) => {
                // Each factor, and its inverse, stays within that root of 1 + error.
                let root = 1.0 - (1.0 + error.get()).powf(-factors.recip());
                let whole = passes == Passes::Relative && factors == 1.0;
                let chance = sketch::chance(failure_probability);
                Accuracy::Relative {
                    error: if whole { error } else { root.into() },
                    failure_probability: Some((chance / estimates).into()),
                }
            }
        }
    }

    fn parts_with(&self, other: &Self) -> f64 {
        if self.shares.is_empty() || other.shares.is_empty() { 1.0 } else { 2.0 }
    }

    fn limited(mut self, passes: Passes) -> Self {
        self.shares.values_mut().for_each(|share| share.passes = share.passes.max(passes));
        self
    }

    fn split(mut self, factors: f64, estimates: f64) -> Self {
        for share in self.shares.values_mut() {
            share.factors *= factors;
            share.estimates *= estimates;
        }
        self.scaled()
    }

    fn unless_it_cancels(self) -> Self {
        if self.non_negative { self } else { self.opaque() }
    }
}
