//! When answers from views are compared with the origin's own.

/// One answer in so many is, and so is the first.
const INTERVAL: u32 = 200;

/// The answers since the last comparison that matched.
#[derive(Clone, Copy, Default)]
pub struct Audits(Option<u32>);

impl Audits {
    pub const MATCHED: Self = Self(Some(0));
    /// The data changed meanwhile, so it proved nothing and is soon repeated.
    pub const INCONCLUSIVE: Self = Self(Some(INTERVAL - 10));

    pub fn has_begun(self) -> bool {
        self.0.is_some()
    }

    pub fn note_answer(&mut self) {
        self.0 = self.0.map(|answers| answers.saturating_add(1));
    }

    pub fn is_due(self) -> bool {
        self.0.is_none_or(|answers| answers >= INTERVAL)
    }
}
