//! Learns the workload from the queries that are asked, in any language and any deployment.
//!
//! Requests leave sightings in the `inbox`. Each round files them in the `history` by `pattern`,
//! picks each pattern's `variables`, and gives its `wishes` to the [`Replanner`]. Nothing here can
//! make an answer wrong: it only proposes views, and each read judges those for itself.

mod export;
mod history;
mod inbox;
mod lowering;
mod pattern;
mod rhythm;
mod variables;
mod wishes;
mod zooms;

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use panewise_model::workload::Deployment;
use panewise_model::{Duration, Timestamp};
use panewise_planner::{Plan, Query};
use parking_lot::Mutex;

use self::history::{History, Views};
use self::inbox::Inbox;
pub use self::inbox::{Asked, SLOW, Sighting};
use self::lowering::Lowering;
pub use self::pattern::REPEATS;
use self::pattern::{Group, Lifting};
pub use self::zooms::of as zooms;
use crate::replan::{ReplanError, Replanner};
use crate::workload::{Tables, WorkloadText};

/// Lets the rest of a dashboard's panels arrive before the next plan.
const BETWEEN_REVIEWS: Duration = Duration::from_secs(5);
/// Idleness and drifting statistics bring no sighting, and are looked for this often.
const LONGEST_BETWEEN_REVIEWS: Duration = Duration::from_mins(1);
const LONGEST_UNSAVED: Duration = Duration::from_mins(1);
const LIFTING_RETRIED_AFTER: Duration = Duration::from_mins(6 * 60);

pub struct Learner {
    inbox: Inbox,
    path: PathBuf,
    promql: Lowering,
    state: Mutex<State>,
}

struct State {
    history: History,
    /// What the planner was last given.
    wished: Vec<Query>,
    reviewed_at: Timestamp,
    has_news: bool,
    /// When the history must be saved, if it has changed.
    save_due: Option<Timestamp>,
}

impl Learner {
    /// Starts from what was saved in `dir`. If that is unreadable, it starts afresh.
    pub fn open(dir: &Path, deployment: &Deployment, now: Timestamp) -> Self {
        let path = dir.join(crate::saved::LEARNED);
        let history = History::load(&path, now).unwrap_or_else(|error| {
            tracing::warn!(
                "learning starts afresh, since {} is unreadable: {error}",
                path.display()
            );
            History::default()
        });
        let promql = Lowering::new(deployment.raw_data_retained);
        let (wished, reviewed_at) = (Vec::new(), Timestamp::MIN);
        let mut state = State { history, wished, reviewed_at, has_news: false, save_due: None };
        state.wished = wishes::queries(&state.groups(now), deployment, &promql);
        Self { inbox: Inbox::default(), path, promql, state: Mutex::new(state) }
    }

    /// Hashes the text and counts it under a short lock. Only a text that is new this round is copied.
    pub fn observe(&self, sighting: Sighting<'_>) {
        self.inbox.put(sighting);
    }

    /// The queries for the first plan.
    pub fn learned(&self) -> Vec<Query> {
        self.state.lock().wished.clone()
    }

    /// An example of each query that deserves views, with its name in the plan.
    pub fn texts(&self, now: Timestamp) -> Vec<(String, String)> {
        let state = self.state.lock();
        state.groups(now).iter().map(|it| (wishes::name(it), it.example.text.clone())).collect()
    }

    /// One round, to be run about once a second. It may plan, and so take seconds.
    pub fn learn(&self, replanner: &Replanner, now: Timestamp) -> Result<(), ReplanError> {
        let (state, seen) = (&mut *self.state.lock(), self.inbox.take());
        if !seen.is_empty() {
            let plan = replanner.plan();
            let views = Views::of(&plan, &replanner.declared());
            for seen in seen {
                state.has_news |= state.history.note(seen, &views, &self.promql, now);
            }
            state.history.trim(now);
            state.save_due.get_or_insert(now + LONGEST_UNSAVED);
        }
        let pause = if state.has_news { BETWEEN_REVIEWS } else { LONGEST_BETWEEN_REVIEWS };
        // A clock that was set back must not hold learning up.
        if (state.reviewed_at..state.reviewed_at + pause).contains(&now) {
            return Ok(());
        }
        (state.reviewed_at, state.has_news) = (now, false);
        self.choose_variables(&mut state.history, replanner, now);
        let mut outcome = self.wish(state, replanner, now);
        if outcome.is_ok() && self.withdraw_refused_liftings(state, &replanner.plan(), now) {
            outcome = self.wish(state, replanner, now);
        }
        if state.save_due.is_some_and(|due| due <= now) {
            self.save_state(state, now);
        }
        outcome
    }

    /// For a clean stop. Rounds save too: with each new plan, and every minute or two.
    pub fn save(&self, now: Timestamp) {
        self.save_state(&mut self.state.lock(), now);
    }

    /// The `declared` workload with the learned queries added, in YAML.
    pub fn export(
        &self,
        declared: &WorkloadText,
        tables: Tables,
        now: Timestamp,
    ) -> miette::Result<String> {
        let state = self.state.lock();
        let mut groups = state.groups(now);
        // A declared instant query is taken to come on a grid.
        groups.retain(|group| group.pattern.has_grid());
        export::workload(declared, tables, &groups)
    }

    fn save_state(&self, state: &mut State, now: Timestamp) {
        state.save_due = None;
        if !state.history.0.is_empty()
            && let Err(error) = state.history.save(&self.path, now)
        {
            tracing::warn!("cannot save what was learned in {}: {error}", self.path.display());
        }
    }

    /// Only for patterns in use, so that nothing is probed for a dashboard that nobody has open.
    fn choose_variables(&self, history: &mut History, replanner: &Replanner, now: Timestamp) {
        let in_use = history.0.values_mut().filter(|pattern| {
            let is_recent = |seen| now - seen <= LONGEST_BETWEEN_REVIEWS;
            pattern.needs() >= REPEATS
                && pattern.variants.values().any(|variant| is_recent(variant.last_seen))
                && pattern.lifting.refused_at.is_none_or(|at| now - at > LIFTING_RETRIED_AFTER)
        });
        let in_use = Vec::from_iter(in_use);
        let examples = in_use.iter().filter_map(|pattern| pattern.variants.values().next());
        let sources: BTreeSet<_> =
            examples.flat_map(|variant| &variant.leaves).map(|leaf| &leaf.source).collect();
        if sources.is_empty() {
            return;
        }
        let declared = replanner.declared();
        let statistics = replanner.statistics(&declared, sources);
        let guesses = declared.workload.deployment.raw_data_retained;
        for pattern in in_use {
            pattern.lifting = Lifting {
                keys: variables::choose(pattern, &statistics, guesses),
                refused_at: None,
            };
        }
    }

    /// Replans, if anything but the order and the rates of the wishes has changed.
    fn wish(
        &self,
        state: &mut State,
        replanner: &Replanner,
        now: Timestamp,
    ) -> Result<(), ReplanError> {
        let groups = state.groups(now);
        let queries =
            wishes::queries(&groups, &replanner.declared().workload.deployment, &self.promql);
        let by_name = |queries: &[Query]| {
            let mut queries =
                Vec::from_iter(queries.iter().map(|query| Query { every: None, ..query.clone() }));
            queries.sort_unstable_by(|a, b| a.name.cmp(&b.name));
            queries
        };
        if by_name(&queries) == by_name(&state.wished) {
            return Ok(());
        }
        replanner.replan(queries.clone(), now)?;
        let (learned, views) = (groups.len(), replanner.plan().views.len());
        tracing::info!(learned, views, "the plan follows the queries that repeat");
        (state.wished, state.save_due) = (queries, Some(Timestamp::MIN));
        Ok(())
    }

    /// Where no view with lifted keys was worth its memory, each value may still have its own.
    fn withdraw_refused_liftings(&self, state: &mut State, plan: &Plan, now: Timestamp) -> bool {
        let served = plan.queries.iter().filter(|query| !query.views.is_empty());
        let served: HashSet<_> = served.map(|query| &query.name).collect();
        let groups = state.groups(now).into_iter();
        let refused = groups.filter(|group| {
            group.pattern.has_grid()
                && !group.pattern.lifting.keys.is_empty()
                && !served.contains(&wishes::name(group))
        });
        let refused: BTreeSet<_> = refused.map(|group| group.pattern_id).collect();
        for (_, pattern) in state.history.0.iter_mut().filter(|(id, _)| refused.contains(id)) {
            pattern.lifting = Lifting { refused_at: Some(now), ..Lifting::default() };
        }
        !refused.is_empty()
    }
}

impl State {
    /// Those that deserve views, most valuable first.
    fn groups(&self, now: Timestamp) -> Vec<Group<'_>> {
        let patterns = self.history.0.iter().filter(|(_, pattern)| pattern.needs() >= REPEATS);
        let mut groups =
            Vec::from_iter(patterns.flat_map(|(id, pattern)| pattern.wanted(*id, now)));
        wishes::rank(&mut groups, &self.wished);
        groups
    }
}
