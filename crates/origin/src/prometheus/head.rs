//! A copy of the origin's newest samples, which it sends by remote write.
//!
//! A sender's shards lag apart, and it may skip samples, so nothing that arrives shows that the copy
//! is whole. Instead, samples are held back and released up to a cut, and the origin is then asked
//! how many it has up to that cut. It had all of ours by then, so equal counts mean equal samples.
//! Stale markers cannot be counted. They show only in the number of series that are live at a cut.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use foldhash::HashMap;
use panewise_engine::{Batch, Clock, Engine, Route, Settings, StorageError};
use panewise_model::{Duration, Keys, Labels, SeriesFunction, Statistic, Steps, Timestamp};
use panewise_promql::{Input, Query, Reply, Subqueries};
use panewise_summary::is_absent;
use parking_lot::{Mutex, RwLock};

use super::Prometheus;
use super::api::Rows;
use super::fingerprint::Selector;
use super::head_demand::{HeadDemand, LONGEST_REACH, Wanted};
use crate::OriginError;
use crate::freshness::{RECENT_BOUND, UNSETTLED_BOUND};
use crate::upstream::Term;

const LONGEST_LAG: Duration = Duration::from_secs(7);
/// A proof is renewed this long before it ends, besides the time that it takes.
const LEAD: Duration = Duration::from_secs(2);
const MEMORY_BUDGET: u64 = 256 << 20;

/// What the origin has sent, and the head has not taken yet.
pub trait Sent: Send + Sync {
    /// How long samples have lately taken to arrive.
    fn lag(&self) -> Duration;

    /// The samples up to `cut` of the series that have all the `external` labels, without those.
    /// Other series are another replica's, and are dropped.
    fn take(&self, external: &Labels, cut: Timestamp) -> Vec<Batch>;
}

pub struct Head {
    sent: Arc<dyn Sent>,
    dir: PathBuf,
    demand: Mutex<HeadDemand>,
    copy: RwLock<Option<Copy>>,
    schedule: tokio::sync::Mutex<Schedule>,
}

struct Copy {
    engine: Engine,
    sender: Sender,
    cut: Timestamp,
    proven: HashMap<String, Proven>,
}

/// How much of a metric equals the origin's, up to the cut.
struct Proven {
    samples_after: Timestamp,
    /// At every cut since this one, the same series were live. An earlier marker may be missing.
    markers_since: Option<Timestamp>,
}

impl Proven {
    fn holds(&self, input: &Input<'_>) -> bool {
        let has_markers = self.markers_since.is_some_and(|since| since <= input.first_read);
        self.samples_after < input.span.start && (has_markers || !input.reads_stale_markers)
    }
}

/// The replica that fills come from, and the labels that it adds to what it sends.
#[derive(Clone, PartialEq)]
struct Sender {
    term: Term,
    external: Labels,
}

struct Schedule {
    next_round: Timestamp,
    /// With the time at which it was read. An error says why there can be no head.
    sender: Option<(Result<Sender, String>, Timestamp)>,
}

/// A metric's counts at the origin, by the queries that ask for them.
type Census = Vec<(String, Rows)>;

impl Prometheus {
    /// From now on, keeps a head in `dir`, whose contents are dropped.
    pub fn keep_head(&self, sent: Arc<dyn Sent>, dir: PathBuf) {
        let schedule = Schedule { next_round: Timestamp::MIN, sender: None }.into();
        self.head.get_or_init(|| Head {
            sent,
            dir,
            demand: Mutex::default(),
            copy: RwLock::default(),
            schedule,
        });
    }

    /// Counts an instant query as demand, and answers it if the head is proven to hold all that it
    /// reads. Blocks. Also gives the time up to which the answer holds the origin's samples.
    pub fn answer_instant(
        &self,
        text: &str,
        query: &Query,
        time: Timestamp,
    ) -> Option<(Reply, Timestamp)> {
        self.on_head(text, query, Steps::at(time), |engine| query.instant(engine, time).ok())
    }

    /// How long the origin took to answer what the head could not.
    pub fn note_spared_time(&self, text: &str, took: std::time::Duration) {
        self.head
            .get()
            .inspect(|head| head.demand.lock().note_origin_time(text, took.as_secs_f64()));
    }

    /// A track's newest slots, as its fetch would give them.
    pub(super) fn rows_from_head(
        &self,
        expression: &str,
        steps: Steps,
    ) -> Option<(Rows, Timestamp)> {
        let query = self.head.get().and_then(|_| Query::parse(expression).ok())?;
        let evaluate = |engine: &Engine| query.range(engine, steps).ok();
        let (reply, cut) =
            tokio::task::block_in_place(|| self.on_head(expression, &query, steps, evaluate))?;
        reply.into_recordable().map(|(series, values)| (Rows { series, values }, cut))
    }

    fn on_head(
        &self,
        text: &str,
        query: &Query,
        steps: Steps,
        evaluate: impl FnOnce(&Engine) -> Option<Reply>,
    ) -> Option<(Reply, Timestamp)> {
        let (head, now) = (self.head.get()?, self.clock.now());
        let inputs =
            query.inputs(steps).filter(|_| query.subqueries() != Subqueries::WithDefaultStep)?;
        head.demand.lock().note_read(text, &inputs, steps, now);
        let copy = head.copy.read();
        let copy = copy.as_ref().filter(|it| it.sender.term == self.upstream.term())?;
        let is_proven = (inputs.iter())
            .all(|input| copy.proven.get(input.metric).is_some_and(|proven| proven.holds(input)));
        let is_fresh = (Duration::ZERO..=UNSETTLED_BOUND).contains(&(now - copy.cut));
        let mut reply =
            (is_proven && is_fresh && !inputs.is_empty()).then(|| evaluate(&copy.engine))??;
        reply.route = Route::Summary;
        Some((reply, copy.cut))
    }

    /// Moves the head's cut on, if that is due, and proves the metrics that are worth it.
    pub async fn advance_head(&self) {
        let Some(head) = self.head.get() else { return };
        let (mut schedule, now) = (head.schedule.lock().await, self.clock.now());
        // The second holds if the wall clock was set back.
        if now < schedule.next_round && schedule.next_round <= now + UNSETTLED_BOUND {
            return;
        }
        let lag = head.sent.lag().clamp(Duration::ZERO, LONGEST_LAG);
        let (cut, period) =
            (Timestamp::from_millis((now - lag).millis()), UNSETTLED_BOUND - lag - LEAD);
        schedule.next_round = now + period;
        let Some(sender) = self.sender(&mut schedule).await else {
            *head.copy.write() = None;
            return drop(head.sent.take(&Labels::default(), Timestamp::MAX));
        };
        let batches = tokio::task::block_in_place(|| head.sent.take(&sender.external, cut));
        let (mut counted, wanted) = (Vec::new(), head.demand.lock().wanted(now, period));
        for wanted in wanted {
            let started = self.clock.now();
            let census = self.census(&sender, &wanted, cut).await;
            counted.push((wanted, census.ok(), self.secs_since(started)));
        }
        let released = tokio::task::block_in_place(|| {
            head.release(sender, batches, cut, &counted, &self.clock)
        });
        if let Err(error) = released {
            tracing::warn!("the head is dropped, and starts anew: {error}");
            *head.copy.write() = None;
        }
        schedule.next_round =
            (schedule.next_round - (self.clock.now() - now)).max(now + Duration::from_secs(1));
    }

    async fn sender(&self, schedule: &mut Schedule) -> Option<Sender> {
        let (term, now) = (self.upstream.term(), self.clock.now());
        let holds = |(sender, read): &(Result<Sender, String>, Timestamp)| {
            now - *read <= RECENT_BOUND && sender.as_ref().map_or(true, |it| it.term == term)
        };
        if !schedule.sender.as_ref().is_some_and(holds) {
            let sender = match self.upstream.external_labels(term).await {
                Ok(external) => Ok(Sender { term, external }),
                Err(OriginError::Unreachable(_)) => return None,
                Err(error) => Err(error.to_string()),
            };
            if let Err(cause) = &sender
                && schedule.sender.as_ref().is_none_or(|(known, _)| *known != sender)
            {
                tracing::warn!("what the origin writes here is not used: {cause}");
            }
            schedule.sender = Some((sender, now));
        }
        schedule.sender.as_ref()?.0.clone().ok()
    }

    /// By the external labels, since a series that has one of its own cannot be told apart here.
    async fn census(
        &self,
        sender: &Sender,
        wanted: &Wanted,
        cut: Timestamp,
    ) -> Result<Census, OriginError> {
        let (selector, keys) = (
            Selector::of_metric(&wanted.metric),
            Keys::by(sender.external.iter().map(|(name, _)| name)),
        );
        let functions = [None]
            .into_iter()
            .chain(wanted.with_stale_markers.then_some(Some(SeriesFunction::Latest)));
        let mut census = Vec::new();
        for function in functions {
            let expression =
                selector.expression(Statistic::Count, keys.clone(), wanted.reach, function);
            let expression = expression
                .ok_or_else(|| OriginError::Unusable("the metric cannot be named".into()))?;
            let rows = self.ask_range(sender.term, &expression, only(cut)).await?;
            census.push((expression, rows));
        }
        Ok(census)
    }
}

fn only(time: Timestamp) -> Steps {
    Steps::between(time, time, Duration::from_secs(1))
}

impl Head {
    /// Stores the samples and compares the counts, with no read in between.
    fn release(
        &self,
        sender: Sender,
        batches: Vec<Batch>,
        cut: Timestamp,
        counted: &[(Wanted, Option<Census>, f64)],
        clock: &Arc<dyn Clock>,
    ) -> Result<(), StorageError> {
        let mut slot = self.copy.write();
        let mut copy = match slot.take().filter(|copy| copy.sender == sender && copy.cut <= cut) {
            Some(copy) => copy,
            None => Copy { engine: self.open(clock)?, sender, cut, proven: HashMap::default() },
        };
        // What the engine refuses shows in the counts.
        batches.into_iter().for_each(|batch| drop(copy.engine.write(batch)));
        copy.engine.maintain()?;
        let follows_on = cut - std::mem::replace(&mut copy.cut, cut) <= UNSETTLED_BOUND;
        let earlier = std::mem::take(&mut copy.proven);
        for (wanted, census, secs) in counted {
            let agrees = |(expression, theirs): &(String, Rows)| {
                let ours =
                    Query::parse(expression).and_then(|it| it.range(&copy.engine, only(cut))).ok();
                let ours = ours.and_then(Reply::into_recordable);
                ours.is_some_and(|(series, values)| {
                    counts(&series, &values) == counts(&theirs.series, &theirs.values)
                })
            };
            let is_proven = census.as_ref().is_some_and(|census| census.iter().all(agrees));
            self.demand.lock().note_proof(&wanted.metric, is_proven, *secs, clock.now());
            if is_proven {
                let before = earlier.get(&wanted.metric).filter(|_| follows_on);
                let since = before.and_then(|it| it.markers_since).unwrap_or(cut);
                let proven = Proven {
                    samples_after: cut - wanted.reach,
                    markers_since: wanted.with_stale_markers.then_some(since),
                };
                copy.proven.insert(wanted.metric.clone(), proven);
            }
        }
        *slot = Some(copy);
        Ok(())
    }

    fn open(&self, clock: &Arc<dyn Clock>) -> Result<Engine, StorageError> {
        // If some of it stays, the counts differ.
        let _ = std::fs::remove_dir_all(&self.dir);
        let settings = Settings {
            retention: LONGEST_REACH * 2,
            memory_budget: MEMORY_BUDGET,
            ..Settings::default()
        };
        Engine::open(&self.dir, settings, Arc::clone(clock))
    }
}

fn counts<'a>(series: &'a [Labels], values: &[f64]) -> BTreeMap<&'a Labels, u64> {
    let present = series.iter().zip(values).filter(|(_, value)| !is_absent(**value));
    present.map(|(labels, value)| (labels, *value as u64)).collect()
}
