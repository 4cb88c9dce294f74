//! An estimate of how many different hashes there are. It depends on their set alone, not on the
//! order of additions and merges.
//!
//! A dashboard merges hundreds of small sketches for each read. The DataSketches library keeps those
//! as hash sets, which take several times as long to merge as these lists do.

use serde::{Deserialize, Serialize};

/// A coupon is the hash's low bits, which pick a register, above its rank.
const RANK_BITS: u32 = 6;
const SLOT_BITS: u32 = u32::BITS - RANK_BITS;
/// Fewer different coupons than this are counted one by one, which is all but exact.
const FEW: usize = 128;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct HyperLogLog {
    precision: u8,
    form: Form,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
enum Form {
    /// With repeats, of which at least `different` are none.
    Coupons { coupons: Vec<u32>, different: usize },
    /// The highest rank in each. Only once there are more than a few coupons.
    Registers(#[serde(with = "serde_bytes")] Vec<u8>),
}

impl HyperLogLog {
    pub fn new(precision: u8) -> Self {
        Self { precision, form: Form::Coupons { coupons: Vec::new(), different: 0 } }
    }

    fn registers(&self) -> usize {
        1 << self.precision
    }

    #[inline]
    pub fn add(&mut self, hash: u64) {
        let rank = (hash | 1 << (SLOT_BITS - 1)).leading_zeros() + 1;
        let coupon = (hash as u32) << RANK_BITS | rank;
        match &mut self.form {
            Form::Registers(registers) => raise(registers, &[coupon]),
            Form::Coupons { coupons, .. } if coupons.len() < coupons.capacity() => {
                coupons.push(coupon)
            }
            Form::Coupons { .. } => self.add_coupons(&[coupon], 1),
        }
    }

    /// Takes one of the same precision.
    pub fn merge(&mut self, other: &Self) {
        match (&mut self.form, &other.form) {
            (_, Form::Coupons { coupons, different }) => self.add_coupons(coupons, *different),
            (Form::Registers(ours), Form::Registers(theirs)) => {
                ours.iter_mut().zip(theirs).for_each(|(ours, theirs)| *ours = (*ours).max(*theirs));
            }
            (Form::Coupons { coupons, .. }, Form::Registers(theirs)) => {
                let mut registers = theirs.clone();
                raise(&mut registers, coupons);
                self.form = Form::Registers(registers);
            }
        }
    }

    /// Of `more`, at least `more_different` are no repeats.
    fn add_coupons(&mut self, more: &[u32], more_different: usize) {
        let size = self.registers();
        let (coupons, different) = match &mut self.form {
            Form::Registers(registers) => return raise(registers, more),
            Form::Coupons { coupons, different } => (coupons, different),
        };
        *different = more_different.max(*different);
        // Sorting is slow, so repeats are removed only until there are known to be many coupons.
        if *different < FEW && coupons.len() + more.len() > coupons.capacity().max(2 * FEW) {
            *different = remove_repeats(coupons).max(*different);
        }
        if *different < FEW || (coupons.len() + more.len()) * size_of::<u32>() <= size {
            coupons.extend_from_slice(more);
        } else {
            let mut registers = vec![0; size];
            raise(&mut registers, coupons);
            raise(&mut registers, more);
            self.form = Form::Registers(registers);
        }
    }

    pub fn estimate(&self) -> u64 {
        let (coupons, different) = match &self.form {
            Form::Registers(registers) => return estimate(registers),
            Form::Coupons { coupons, different } => (coupons, *different),
        };
        match (different < FEW).then(|| remove_repeats(&mut coupons.clone())) {
            Some(count) if count < FEW => count as u64,
            _ => {
                let mut registers = vec![0; self.registers()];
                raise(&mut registers, coupons);
                estimate(&registers)
            }
        }
    }

    pub fn heap_bytes(&self) -> usize {
        match &self.form {
            Form::Coupons { coupons, .. } => coupons.capacity() * size_of::<u32>(),
            Form::Registers(registers) => registers.len(),
        }
    }
}

fn remove_repeats(coupons: &mut Vec<u32>) -> usize {
    coupons.sort_unstable();
    coupons.dedup();
    coupons.len()
}

#[inline]
fn raise(registers: &mut [u8], coupons: &[u32]) {
    let mask = registers.len() - 1;
    for coupon in coupons {
        let register = &mut registers[(coupon >> RANK_BITS) as usize & mask];
        *register = (*register).max((coupon % (1 << RANK_BITS)) as u8);
    }
}

/// Ertl's improved estimator (arXiv:1702.01284), which needs no table of biases. Its correction for
/// saturated registers is left out, since one saturates only after 2^38 hashes.
fn estimate(registers: &[u8]) -> u64 {
    const LANES: usize = 16;
    let (mut harmonic, mut empty) = (0.0, 0.0);
    // Short runs keep the single-precision lanes accurate, and those vectorise.
    for run in registers.chunks(64 * LANES) {
        let mut sums = [0.0_f32; LANES];
        for ranks in run.as_chunks::<LANES>().0 {
            for (sum, rank) in sums.iter_mut().zip(ranks) {
                *sum += f32::from_bits((127 - u32::from(*rank)) << 23);
            }
        }
        harmonic += sums.into_iter().map(f64::from).sum::<f64>();
        empty += f64::from(run.iter().map(|rank| u16::from(*rank == 0)).sum::<u16>());
    }
    let size = registers.len() as f64;
    let denominator = harmonic - empty + size * sigma(empty / size);
    (size * size / (2.0 * std::f64::consts::LN_2) / denominator).round() as u64
}

/// x + Σ 2^(k−1) x^(2^k), for an `x` below 1. Later terms vanish at every precision in use.
fn sigma(x: f64) -> f64 {
    let powers = std::iter::successors(Some(x * x), |power| Some(power * power));
    x + (0..40).zip(powers).map(|(k, power)| f64::from(k).exp2() * power).sum::<f64>()
}

#[cfg(test)]
mod tests {
    use xxhash_rust::xxh3::xxh3_64;

    use super::*;

    fn of(values: impl Iterator<Item = u64>) -> HyperLogLog {
        let mut sketch = HyperLogLog::new(12);
        values.for_each(|value| sketch.add(xxh3_64(&value.to_le_bytes())));
        sketch
    }

    #[test]
    fn the_estimate_is_close_at_every_size_and_the_same_for_every_split() {
        for count in [1, 50, 127, 128, 300, 1_000, 1_100, 4_000, 10_000, 20_000, 200_000] {
            let whole = of(0..count).estimate();
            let allowed = if count < FEW as u64 { 0 } else { count / 20 };
            assert!(whole.abs_diff(count) <= allowed, "{whole} for {count}");
            for parts in [2, 37] {
                let mut merged = of((0..count.min(3)).cycle().take(1_000));
                (0..parts)
                    .for_each(|part| merged.merge(&of((part..count).step_by(parts as usize))));
                assert_eq!(merged.estimate(), whole, "{count} in {parts} parts");
            }
        }
    }

    #[test]
    fn repeats_take_no_memory() {
        assert!(of((0..10).cycle().take(100_000)).heap_bytes() <= 4 * FEW * size_of::<u32>());
    }
}
