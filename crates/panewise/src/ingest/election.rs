//! Which replica of a pair of senders is stored.
//!
//! Time is divided into terms by the samples' own timestamps, and each term belongs to one replica.
//! A retry, a lagging shard or a replica that comes back with its backlog thus never doubles data.

use panewise_model::{Duration, Span, Timestamp};
use serde::{Deserialize, Serialize};

const MAX_TERMS: usize = 64;
/// How far a saved election reaches past its newest sample, so that it is rarely saved.
const LEASE: Duration = Duration::from_secs(5);

#[derive(Clone, Serialize, Deserialize)]
pub struct Election {
    /// Each replica with the start of its term, oldest first. The last is the leader.
    terms: Vec<(String, Timestamp)>,
    /// No stored sample is newer, even after a crash.
    leased_until: Timestamp,
    /// The leader's newest sample; after a restart, the lease stands in.
    #[serde(skip)]
    newest: Option<Timestamp>,
    /// Since when a standby has had newer samples, while the leader has sent none.
    #[serde(skip)]
    stalled_since: Option<Timestamp>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Outcome {
    Leads,
    /// As [`Self::Leads`], but nothing may be stored until the election is saved.
    Renewed,
    /// The replica has just become the leader, which must be saved too.
    TookOver,
    StandsBy,
}

impl Election {
    pub fn won_by(replica: &str) -> Self {
        let terms = vec![(replica.to_owned(), Timestamp::MIN)];
        Self { terms, leased_until: Timestamp::MIN, newest: None, stalled_since: None }
    }

    pub fn newest(&self) -> Timestamp {
        self.newest.unwrap_or(self.leased_until)
    }

    /// Takes note that `replica` has sent samples up to `newest`.
    pub fn hear(
        &mut self,
        replica: &str,
        newest: Timestamp,
        now: Timestamp,
        patience: Duration,
    ) -> Outcome {
        // A target with a fast clock must not push the next term into the future.
        let newest = newest.min(now);
        let leads = self.terms.last().is_some_and(|(leader, _)| leader == replica);
        if newest <= self.newest() {
            return if leads { Outcome::Leads } else { Outcome::StandsBy };
        }
        if !leads {
            if now - *self.stalled_since.get_or_insert(now) < patience {
                return Outcome::StandsBy;
            }
            self.terms.push((replica.to_owned(), self.newest() + Duration::TICK));
            self.terms.drain(..self.terms.len().saturating_sub(MAX_TERMS));
        }
        (self.newest, self.stalled_since) = (Some(newest), None);
        if leads && newest <= self.leased_until {
            return Outcome::Leads;
        }
        self.leased_until = newest + LEASE;
        if leads { Outcome::Renewed } else { Outcome::TookOver }
    }

    /// The times for which this replica's samples are the ones to store.
    pub fn terms_of(&self, replica: &str) -> Vec<Span> {
        let ends = self.terms.iter().skip(1).map(|(_, start)| *start).chain([Timestamp::MAX]);
        (self.terms.iter().zip(ends))
            .filter(|((leader, _), _)| leader == replica)
            .map(|((_, start), end)| Span::new(*start, end))
            .collect()
    }
}
