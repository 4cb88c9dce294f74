//! What every state can do, and the states that are a single number.

use bytemuck::{Pod, Zeroable};
use panewise_model::{StateKind, Statistic, Timestamp};

use crate::{ABSENT, Samples, Scalar, is_absent};

/// The state of one group in one slot.
///
/// A state of floats implements `add` and `finish`, and one of any type `add_scalar` and
/// `finish_scalar`. Each pair has a default in terms of the other.
pub trait Cell: Clone + Default {
    /// One that has seen nothing.
    #[inline]
    fn empty(_: StateKind) -> Self {
        Self::default()
    }

    fn add(&mut self, value: f64) {
        self.add_scalar(Timestamp::EPOCH, Scalar::Float(value));
    }

    #[inline]
    fn add_scalar(&mut self, _: Timestamp, value: Scalar<&str>) {
        self.add(match value {
            Scalar::Float(float) => float,
            Scalar::Integer(integer) => integer as f64,
            Scalar::Null | Scalar::Text(_) => f64::NAN,
        });
    }

    /// Takes samples that are later than all it has seen.
    #[inline]
    fn add_samples(&mut self, samples: Samples<'_>) {
        samples.values.iter().for_each(|value| self.add(*value));
    }

    fn merge(&mut self, later: &Self);

    /// Undoes the merging of `gone`. If it says that it could not, it is spoiled.
    ///
    /// Some of what it stands for may be merged in only afterwards, so a count may wrap meanwhile.
    fn retract(&mut self, _gone: &Self) -> bool {
        false
    }

    /// [`ABSENT`] if it has seen nothing. It may reorder what it holds.
    fn finish(&mut self, statistic: Statistic) -> f64 {
        match self.finish_scalar(statistic) {
            Scalar::Float(float) => float,
            Scalar::Integer(integer) => integer as f64,
            Scalar::Null | Scalar::Text(_) => ABSENT,
        }
    }

    fn finish_scalar(&mut self, statistic: Statistic) -> Scalar {
        float_scalar(self.finish(statistic))
    }

    #[inline]
    fn heap_bytes(&self) -> usize {
        0
    }

    fn encode(cells: &[Self], into: &mut Vec<u8>);

    fn decode(bytes: &[u8]) -> Option<Vec<Self>>;
}

pub fn float_scalar(float: f64) -> Scalar {
    if is_absent(float) { Scalar::Null } else { Scalar::Float(float) }
}

pub fn to_bytes(state: &(impl serde::Serialize + ?Sized)) -> Vec<u8> {
    postcard::to_allocvec(state).expect("states have known lengths, and memory takes any write")
}

macro_rules! serde_encoding {
    () => {
        fn encode(cells: &[Self], into: &mut Vec<u8>) {
            into.extend(crate::cell::to_bytes(cells));
        }

        fn decode(bytes: &[u8]) -> Option<Vec<Self>> {
            postcard::from_bytes(bytes).ok()
        }
    };
}
pub(crate) use serde_encoding;

/// Stores cells of a fixed size as they lie in memory.
macro_rules! plain_encoding {
    () => {
        fn encode(cells: &[Self], into: &mut Vec<u8>) {
            into.extend_from_slice(bytemuck::cast_slice(cells));
        }

        fn decode(bytes: &[u8]) -> Option<Vec<Self>> {
            let whole = bytes.len().is_multiple_of(size_of::<Self>());
            whole.then(|| bytemuck::allocation::pod_collect_to_vec(bytes))
        }
    };
}
pub(crate) use plain_encoding;

/// A state that keeps one of its values: the new one if `$replaces`.
macro_rules! keeps_one {
    ($name:ident, |$kept:ident, $new:ident| $replaces:expr) => {
        #[derive(Clone, Copy, Debug, Pod, Zeroable)]
        #[repr(transparent)]
        pub struct $name(pub f64);

        impl Default for $name {
            fn default() -> Self {
                Self(ABSENT)
            }
        }

        impl Cell for $name {
            #[inline]
            fn add(&mut self, $new: f64) {
                let $kept = self.0;
                self.0 = if $replaces { $new } else { $kept };
            }

            #[inline]
            fn merge(&mut self, later: &Self) {
                if !is_absent(later.0) {
                    self.add(later.0);
                }
            }

            #[inline]
            fn finish(&mut self, _: Statistic) -> f64 {
                self.0
            }

            plain_encoding!();
        }
    };
}

keeps_one!(Value, |kept, new| is_absent(kept));
keeps_one!(Min, |kept, new| new < kept || kept.is_nan());
keeps_one!(Max, |kept, new| new > kept || kept.is_nan());

#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(transparent)]
pub struct Count(u64);

impl Cell for Count {
    #[inline]
    fn add(&mut self, _: f64) {
        self.0 += 1;
    }

    #[inline]
    fn merge(&mut self, later: &Self) {
        self.0 = self.0.wrapping_add(later.0);
    }

    fn retract(&mut self, gone: &Self) -> bool {
        self.0 = self.0.wrapping_sub(gone.0);
        true
    }

    #[inline]
    fn finish(&mut self, _: Statistic) -> f64 {
        if self.0 == 0 { ABSENT } else { self.0 as f64 }
    }

    plain_encoding!();
}
