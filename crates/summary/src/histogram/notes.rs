//! What a fold of histograms has to tell besides its values. Views store it with their cells.

use std::ops::{BitOr, BitOrAssign};

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Note {
    /// Floats met histograms, so there is no value.
    MixedTypes,
    /// Exponential buckets met custom ones, so there is no value.
    MixedSchemas,
    NotCounter,
    NotGauge,
    /// The statistic is one of floats alone.
    Ignored,
    /// As [`Self::Ignored`], and there were floats too.
    IgnoredAmongFloats,
    /// Custom bounds differed in a subtraction, an addition or a sum of many.
    ReconciledInSubtraction,
    ReconciledInAddition,
    ReconciledInSum,
    /// A histogram just after a reset was added to one that was not.
    ResetsCollide,
    /// A count includes histograms.
    Counted,
}

/// A set of notes about one step of a computation, and a set about the per-series step before it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Notes {
    own: u16,
    of_series: u16,
}

impl Notes {
    pub fn is_empty(self) -> bool {
        self == Self::default()
    }

    pub fn has(self, note: Note) -> bool {
        self.own & Self::from(note).own != 0
    }

    pub fn add_if(&mut self, holds: bool, note: Note) {
        self.own |= u16::from(holds) << note as u16;
    }

    /// Those about the per-series function.
    pub fn of_series(self) -> Self {
        Self { own: self.of_series, of_series: 0 }
    }

    /// The same notes, as the grouping after a per-series function carries them.
    pub fn carried(self) -> Self {
        Self { own: 0, of_series: self.own | self.of_series }
    }
}

impl From<Note> for Notes {
    fn from(note: Note) -> Self {
        Self { own: 1 << note as u16, of_series: 0 }
    }
}

impl BitOr for Notes {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self { own: self.own | other.own, of_series: self.of_series | other.of_series }
    }
}

impl BitOrAssign for Notes {
    fn bitor_assign(&mut self, other: Self) {
        *self = *self | other;
    }
}
