//! Which metrics of the head are worth proving: those whose queries cost the origin more than that.

use std::collections::BTreeMap;

use foldhash::HashMap;
use panewise_model::{Duration, Steps, Timestamp};
use panewise_promql::Input;

use super::book::{FREE_SHARE, LONGEST_QUERY, MOST_QUERIES};
use super::track::{MARGIN, blend};
use crate::demand::Demand;
use crate::freshness::UNSETTLED_BOUND;

/// A query that looks further back is the origin's.
pub const LONGEST_REACH: Duration = Duration::from_mins(20);
const SHORTEST_PAUSE: Duration = Duration::from_secs(2);
const LONGEST_PAUSE: Duration = Duration::from_mins(2);

#[derive(Clone)]
pub struct Wanted {
    pub metric: String,
    /// How far before the cut it is to be proven.
    pub reach: Duration,
    pub with_stale_markers: bool,
}

#[derive(Default)]
pub struct HeadDemand {
    queries: HashMap<String, (Demand, Vec<Wanted>)>,
    proofs: HashMap<String, Proofs>,
}

/// How a metric's proofs have gone.
struct Proofs {
    secs: f64,
    pause: Duration,
    resumes: Timestamp,
}

impl HeadDemand {
    pub fn note_read(&mut self, text: &str, inputs: &[Input<'_>], steps: Steps, now: Timestamp) {
        let wanted = Vec::from_iter(inputs.iter().map(|input| Wanted {
            metric: input.metric.to_owned(),
            reach: Duration::from_millis(
                (now - input.span.start + UNSETTLED_BOUND).millis().max(1),
            ),
            with_stale_markers: input.reads_stale_markers,
        }));
        let has_room = self.queries.len() < MOST_QUERIES || self.queries.contains_key(text);
        if has_room
            && text.len() <= LONGEST_QUERY
            && wanted.iter().all(|it| it.reach <= LONGEST_REACH)
        {
            let (demand, known) = self.queries.entry(text.to_owned()).or_default();
            demand.note_read(now, steps);
            *known = wanted;
        }
    }

    pub fn note_origin_time(&mut self, text: &str, secs: f64) {
        if let Some((demand, _)) = self.queries.get_mut(text) {
            demand.note_origin_time(secs);
        }
    }

    /// A proof that fails spares nothing, so the next ones wait ever longer.
    pub fn note_proof(&mut self, metric: &str, has_held: bool, secs: f64, now: Timestamp) {
        let new = Proofs { secs, pause: Duration::ZERO, resumes: now };
        let proofs = self.proofs.entry(metric.to_owned()).or_insert(new);
        proofs.secs = blend(Some(proofs.secs), secs);
        proofs.pause = if has_held {
            Duration::ZERO
        } else {
            (proofs.pause * 2).clamp(SHORTEST_PAUSE, LONGEST_PAUSE)
        };
        proofs.resumes = now + proofs.pause;
    }

    /// Given the time between proofs.
    pub fn wanted(&mut self, now: Timestamp, period: Duration) -> Vec<Wanted> {
        self.queries.retain(|_, (demand, _)| demand.forget_old(now));
        // With the origin's time that each would spare a second, and that of its dearest query.
        let mut metrics = BTreeMap::<&str, (Wanted, f64, f64)>::new();
        for (demand, inputs) in self.queries.values().filter(|(demand, _)| demand.repeats(now)) {
            let secs = demand.origin_secs().unwrap_or(0.0) / inputs.len() as f64;
            for input in inputs {
                let (wanted, spared, dearest) =
                    metrics.entry(&input.metric).or_insert((input.clone(), 0.0, 0.0));
                wanted.reach = wanted.reach.max(input.reach);
                wanted.with_stale_markers |= input.with_stale_markers;
                (*spared, *dearest) =
                    (*spared + secs * demand.reads_per_second(now), dearest.max(secs));
            }
        }
        self.proofs.retain(|metric, _| metrics.contains_key(metric.as_str()));
        let free = FREE_SHARE / metrics.len().max(1) as f64;
        let pays = |(wanted, spared, dearest): &(Wanted, f64, f64)| {
            let proofs = self.proofs.get(&wanted.metric);
            proofs.is_none_or(|it| now >= it.resumes)
                && proofs.map_or(*dearest, |it| it.secs) / period.secs_f64() * MARGIN
                    <= spared + free
        };
        metrics.into_values().filter(pays).map(|(wanted, ..)| wanted).collect()
    }
}
