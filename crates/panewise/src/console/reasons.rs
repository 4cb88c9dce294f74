//! Why a query is not answered from views alone, in plain words.

use std::cmp::Reverse;
use std::collections::HashMap;

use panewise_engine::{Clock, SystemClock};
use panewise_model::{Aggregation, Duration, Edges, Reason, Schedule, Source, View, serves};
use panewise_origin::Standing;

use super::baselines::asked_of_origin;
use super::{Console, Subject};
use crate::activity::{Entry, Language, Obstacle, Reads, Via};
use crate::learn::SLOW;
use crate::service::Service;

/// By then the learner has had its turn, and the planner too.
const LEARNING_TIME: Duration = Duration::from_secs(15);

pub struct Candidate {
    /// `None` for a view of an earlier plan, or of a materialized view.
    pub id: Option<String>,
    pub view: View,
}

/// The views that are kept, by source.
#[derive(Default)]
pub struct Candidates(HashMap<Source, Vec<Candidate>>);

pub enum Fit<'a> {
    Served {
        by: &'a Candidate,
        is_ragged: bool,
    },
    /// Nearest first.
    Refused(Vec<(Reason, &'a Candidate)>),
}

impl Candidates {
    fn of(service: &Service) -> Self {
        let (plan, mut all) = (service.replanner.plan(), Self::default());
        let planned = plan.views.iter().map(|it| (Some(it.id.clone()), it.view.clone()));
        for (id, view) in planned.chain(service.engine.views().into_iter().map(|it| (None, it))) {
            let known = all.0.entry(view.source.clone()).or_default();
            if id.is_some() || known.iter().all(|other| other.view != view) {
                known.push(Candidate { id, view });
            }
        }
        all
    }

    pub fn fit(&self, leaf: &Aggregation, schedule: Schedule) -> Fit<'_> {
        let (mut serving, mut refusals) = (Vec::new(), Vec::new());
        for candidate in self.0.get(&leaf.source).into_iter().flatten() {
            match serves(&candidate.view, leaf, schedule, Edges::FromRawData) {
                Ok(read) => serving.push((candidate, read.ragged)),
                Err(reason) => refusals.push((reason, candidate)),
            }
        }
        // A read takes the cheapest, which is mostly the one that leaves least to roll up.
        let closest = serving.into_iter().min_by_key(|(by, _)| by.view.keys != leaf.keys);
        // Reasons are declared in about the order in which they are tested.
        refusals.sort_by_key(|(reason, _)| Reverse(*reason));
        closest.map_or(Fit::Refused(refusals), |(by, is_ragged)| Fit::Served { by, is_ragged })
    }
}

pub struct Judge<'a> {
    console: &'a Console,
    pub views: Candidates,
}

impl<'a> Judge<'a> {
    pub fn of(console: &'a Console) -> Self {
        Self { console, views: console.service().map(Candidates::of).unwrap_or_default() }
    }

    /// For its latest answer, as things stand now.
    pub fn reason(&self, entry: &Entry) -> Option<String> {
        let Entry { example, via, .. } = entry;
        let text = match (&example.obstacle, via, &self.console.subject) {
            (Some(obstacle), ..) => return Some(of_obstacle(obstacle)),
            (_, Via::Summary, _) => return None,
            _ if !example.is_whole => "Its text is too long to be kept for an explanation.",
            (_, _, Subject::Standalone(_)) => return Some(self.of_leaves(entry)),
            (_, Via::Mixed, Subject::InFront(_)) => {
                "The newest steps were fetched from the origin first."
            }
            (_, _, Subject::InFront(front)) => {
                return Some(of_standing(front.origin.standing(&asked_of_origin(entry)?)));
            }
            (_, Via::Mixed, Subject::BeforeTables { .. }) => {
                "A view holds most of its range, and the origin reads the edges."
            }
            (_, _, Subject::BeforeTables { origin, .. }) => {
                let Reads::Tiles(asked) = &example.reads else { return None };
                return Some(of_standing(origin.standing(asked)));
            }
        };
        Some(text.to_owned())
    }

    fn of_leaves(&self, entry: &Entry) -> String {
        let example = &entry.example;
        let readers = example.reads.readers(example.steps);
        let (mut any_ragged, mut unserved) = (false, None);
        for (leaf, schedule) in &readers {
            match self.views.fit(leaf, *schedule) {
                Fit::Served { is_ragged, .. } => any_ragged |= is_ragged,
                Fit::Refused(refusals) => unserved = unserved.or(Some((leaf, refusals))),
            }
        }
        let text = match unserved {
            None if readers.is_empty() && example.language == Language::Promql => {
                "It reads single samples, and has no aggregation that a view could hold."
            }
            None if readers.is_empty() => {
                "It reads single rows, or has no aggregation that a view could hold."
            }
            None if entry.via == Via::Mixed && any_ragged => {
                "Its range starts or ends inside a pane, so the edges are read from raw data."
            }
            None if entry.via == Via::Mixed => {
                "Views hold only a part of what it reads, and the rest comes from raw data."
            }
            None => "A view fits it now, but did not hold this range when it was last asked.",
            Some((leaf, _)) if leaf.source == Source::AnyMetric => {
                "It selects metrics by a pattern, and a view holds one named metric."
            }
            Some((_, refusals)) => {
                let outlook = self.outlook(entry);
                return match refusals.first() {
                    Some((reason, _)) => {
                        format!("{outlook} The nearest view does not fit: {reason}.")
                    }
                    None => outlook.to_owned(),
                };
            }
        };
        text.to_owned()
    }

    /// Whether a query without a view is going to get one.
    fn outlook(&self, entry: &Entry) -> &'static str {
        match entry.repeats_since {
            _ if !self.console.service().is_some_and(Service::learns) => {
                "Learning is off, and the workload has no view for it."
            }
            _ if entry.secs <= SLOW.as_secs_f64() => {
                "It takes under a millisecond, so it needs no view."
            }
            None => "It has not repeated yet: views are planned from its third request.",
            Some(since) if SystemClock.now() - since < LEARNING_TIME => {
                "It has just begun to repeat, and views are being planned."
            }
            Some(_) => "No view for it would save more than it costs, within the memory budget.",
        }
    }
}

fn of_obstacle(obstacle: &Obstacle) -> String {
    let text = match obstacle {
        Obstacle::Bypassed => "The request passes the views by, with X-Panewise-Bypass.",
        Obstacle::Alert => "Alert evaluations always go to the origin.",
        Obstacle::Instant => {
            "Instant queries go to the origin, unless it writes its samples here and they are proven whole."
        }
        Obstacle::Unsupported => {
            "Panewise does not understand this request, so the origin answers."
        }
        Obstacle::NoAggregation => {
            "It is no aggregation over a range of time that a view could hold, or it has a \
             parameter that the fills lack."
        }
        Obstacle::NoDirectory => "The data directory is not open, so everything is forwarded.",
        Obstacle::Differs(name) => {
            return format!(
                "These requests differ in “{name}” from those that fill the views, so they could \
                 have other answers. Give Panewise the same credentials, or name a header that \
                 changes no answer in --harmless-header."
            );
        }
    };
    text.to_owned()
}

fn of_standing(standing: Standing) -> String {
    let text = match standing {
        Standing::GivenUp(cause) => return format!("It is forwarded, since {cause}."),
        Standing::NotRepeating => {
            "It is not repeating: views are filled once it has come three times in 150 s."
        }
        Standing::Mismatched => "Audits found the views' answers to differ, so it stays forwarded.",
        Standing::Unrecordable => {
            "No view can stand for the origin's answer: its steps depend on one another, or the \
             origin would move them."
        }
        Standing::AwaitingViews => "It repeats, and its views are being planned.",
        Standing::Paused => {
            "Its view is paused, since a fill failed or the memory budget is used up. The Views \
             page lists the fills."
        }
        Standing::NotWorthUpkeep => {
            "Keeping its view fresh would cost the origin more than these requests do."
        }
        Standing::KeptUp => "Its view is being filled, and did not hold the whole range yet.",
    };
    text.to_owned()
}
