//! Numbers the different values of a column, so that grouping works on small integers.

use std::hash::Hash;

use arrow::array::{Array, AsArray};
use arrow::buffer::NullBuffer;
use arrow::datatypes::Int32Type;
use arrow::error::ArrowError;
use foldhash::HashMap;

use super::columns::Values;

/// Up to this many possible values are looked up in an array and not hashed.
const MOST_DENSE: u64 = 1 << 18;
const UNSEEN: u32 = u32::MAX;

/// Equal rows have equal codes, counted from zero.
#[derive(Clone)]
pub struct Numbering {
    pub codes: Vec<u32>,
    /// For each code, a row that has it.
    pub examples: Vec<u32>,
}

impl Numbering {
    pub fn constant(rows: usize) -> Self {
        Self { codes: vec![0; rows], examples: vec![0; rows.min(1)] }
    }

    /// A value that a dictionary has twice gets two codes.
    pub fn of_array(array: &dyn Array) -> Result<Self, ArrowError> {
        let coded = array.as_dictionary_opt::<Int32Type>();
        if let Some(coded) = coded.filter(|coded| coded.logical_null_count() == 0) {
            return Ok(Self::of_codes(coded.keys().values(), coded.values().len()));
        }
        let coded = coded.map_or(array, |coded| coded.keys());
        Ok(Self::of(&Values::of(coded)?, array.logical_nulls().as_ref(), array.len()))
    }

    /// A page's dictionary mostly has just the values of its rows, whose codes then stay as they are.
    fn of_codes(codes: &[i32], count: usize) -> Self {
        let (mut examples, mut unseen) = (vec![UNSEEN; count.min(codes.len())], count);
        for (row, code) in (0..).zip(codes).take_while(|_| count <= codes.len()) {
            if examples[*code as usize] == UNSEEN {
                (examples[*code as usize], unseen) = (row, unseen - 1);
                if unseen == 0 {
                    return Self {
                        codes: codes.iter().map(|code| *code as u32).collect(),
                        examples,
                    };
                }
            }
        }
        Self::below(count as u64, codes.iter().map(|code| *code as u64))
    }

    pub fn of(values: &Values<'_>, nulls: Option<&NullBuffer>, rows: usize) -> Self {
        let numbering = match values {
            Values::Nulls => Self::constant(rows),
            Values::Floats(floats) => Self::hashed(floats.iter().map(|float| float.to_bits())),
            Values::Integers(integers) => Self::of_integers(integers),
            Values::Decimals(decimals) => Self::hashed(decimals.iter()),
            Values::Texts(texts) => Self::hashed(texts.iter().copied()),
        };
        match nulls.filter(|nulls| nulls.null_count() > 0) {
            Some(nulls) => {
                let codes = numbering
                    .codes
                    .iter()
                    .zip(nulls)
                    .map(|(code, valid)| if valid { u64::from(*code) + 1 } else { 0 });
                Self::below(numbering.examples.len() as u64 + 1, codes)
            }
            None => numbering,
        }
    }

    pub fn of_integers(integers: &[i64]) -> Self {
        let (least, most) = integers.iter().fold((i64::MAX, i64::MIN), |(least, most), value| {
            (least.min(*value), most.max(*value))
        });
        Self::below(
            most.abs_diff(least).saturating_add(1),
            integers.iter().map(|value| value.abs_diff(least)),
        )
    }

    /// Numbers the pairs of both codes.
    pub fn and(&self, other: &Self) -> Self {
        let width = other.examples.len() as u64;
        match (self.examples.len(), width) {
            (_, 1) => self.clone(),
            (1, _) => other.clone(),
            (height, _) => {
                let pairs = self
                    .codes
                    .iter()
                    .zip(&other.codes)
                    .map(|(a, b)| u64::from(*a) * width + u64::from(*b));
                Self::below(height as u64 * width, pairs)
            }
        }
    }

    #[inline]
    fn below(bound: u64, values: impl Iterator<Item = u64>) -> Self {
        if bound > MOST_DENSE.min(values.size_hint().0 as u64 * 8) {
            return Self::hashed(values);
        }
        let mut known = vec![UNSEEN; bound as usize];
        Self::build(values, |value, next| {
            let code = &mut known[value as usize];
            if *code == UNSEEN {
                *code = next;
            }
            *code
        })
    }

    #[inline]
    fn hashed<T: Hash + Eq>(values: impl Iterator<Item = T>) -> Self {
        let mut known = HashMap::default();
        Self::build(values, |value, next| *known.entry(value).or_insert(next))
    }

    /// `code_of` returns a value's code, which for a new value is the one that it is offered.
    #[inline]
    fn build<T>(values: impl Iterator<Item = T>, mut code_of: impl FnMut(T, u32) -> u32) -> Self {
        let mut examples = Vec::new();
        let codes = values.enumerate().map(|(row, value)| {
            let code = code_of(value, examples.len() as u32);
            if code as usize == examples.len() {
                examples.push(row as u32);
            }
            code
        });
        Self { codes: codes.collect(), examples }
    }
}
