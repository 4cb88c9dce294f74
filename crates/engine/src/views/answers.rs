//! The finished values of a step view's latest reads, kept until a write touches their slots.
//!
//! A dashboard asks for the same steps again with a few more, so only those are assembled.

use std::cmp::Ordering;
use std::sync::{Arc, OnceLock};

use foldhash::HashMap;
use panewise_model::{Aggregation, Duration, Grid, Span, Statistic, Steps, Timestamp, prefetch};
use panewise_summary::{ABSENT, is_absent};
use parking_lot::Mutex;

use crate::{Answer, Leaf};

const FEWEST_STEPS: usize = 4;
/// A copy of more values takes longer than assembling a few steps again, so it waits for that many.
const MANY_VALUES: usize = 1 << 13;
const FEW_STEPS: usize = 8;
const MOST_READERS: usize = 256;
const MOST_VALUES: usize = 1 << 22;
/// A reader is forgotten once the view has moved on by this much without it.
const LONGEST_IDLE: Duration = Duration::from_mins(10);

/// By the leaf, its grid, and the magnitude of its number of steps.
#[derive(Default)]
pub struct Answers(Mutex<HashMap<(Aggregation, Grid, u32), Reader>>);

#[derive(Default)]
struct Reader {
    /// The newest may still be in the making, and the one before then stands in.
    known: Vec<Known>,
    idle_since: Option<Timestamp>,
}

#[derive(Clone)]
struct Known {
    steps: Steps,
    /// The slots that it answers, and that have not changed since it was pinned.
    valid: Span,
    answer: Arc<OnceLock<Answer>>,
}

/// What a read takes from an earlier one, and where it leaves its own answer.
#[derive(Default)]
pub struct Recall {
    /// How many of its first steps are known.
    pub steps: usize,
    earlier: Option<Known>,
    keeps: Option<Arc<OnceLock<Answer>>>,
}

impl Answers {
    /// Takes the number of the leaf's first steps that the read answers.
    pub fn recall(&self, leaf: &Leaf<'_>, complete: usize) -> Recall {
        let Leaf { aggregation, steps } = *leaf;
        // Frequent values become series of their own.
        let has_lists =
            aggregation.measures.iter().any(|it| matches!(it.statistic, Statistic::Frequent(_)));
        if complete < FEWEST_STEPS || has_lists {
            return Recall::default();
        }
        let slot = |step| aggregation.window.at(steps.time(step)).last();
        let (key, mut all) =
            ((aggregation.clone(), steps.grid(), steps.count.ilog2()), self.0.lock());
        if all.len() >= MOST_READERS && !all.contains_key(&key) {
            all.clear();
        }
        let reader = all.entry(key).or_default();
        reader.idle_since = None;
        let usable = reader
            .known
            .iter()
            .filter(|it| it.answer.get().is_some() && it.valid.contains(slot(0)));
        let earlier = usable.max_by_key(|it| it.valid.end).cloned();
        let known_steps = earlier.as_ref().map_or(0, |it| {
            Steps::between(slot(0), it.valid.last(), steps.step).count.min(complete)
        });
        let is_large = |it: &Known| it.answer.get().is_some_and(|it| value_count(it) > MANY_VALUES);
        let least_news = if earlier.as_ref().is_some_and(is_large) { FEW_STEPS } else { 1 };
        let keeps = (known_steps + least_news <= complete).then(Arc::default);
        if let Some(answer) = keeps.clone() {
            let own = Known { steps, valid: Span::inclusive(slot(0), slot(complete - 1)), answer };
            reader.known = earlier.iter().cloned().chain([own]).collect();
        }
        Recall { steps: known_steps, earlier, keeps }
    }

    pub fn outdate(&mut self, slots: Span) {
        self.0.get_mut().retain(|_, Reader { known, idle_since }| {
            if known.last().is_some_and(|newest| newest.answer.get().is_some()) {
                known.drain(..known.len() - 1);
            }
            for Known { valid, .. } in known.iter_mut().filter(|it| it.valid.overlaps(slots)) {
                *valid = valid.intersect(Span::before(slots.start));
            }
            known.retain(|it| !it.valid.is_empty());
            let is_later = known.iter().all(|it| it.valid.end <= slots.start);
            let is_idle =
                is_later && slots.start - *idle_since.get_or_insert(slots.start) > LONGEST_IDLE;
            !known.is_empty() && !is_idle
        });
    }

    pub fn heap_bytes(&self) -> usize {
        let all = self.0.lock();
        let answers =
            all.values().flat_map(|reader| &reader.known).filter_map(|it| it.answer.get());
        answers
            .map(|answer| size_of_val(&*answer.groups) + value_count(answer) * size_of::<f64>())
            .sum()
    }
}

fn value_count(answer: &Answer) -> usize {
    answer.measures.iter().map(Vec::len).sum()
}

impl Recall {
    pub fn is_in_use(&self) -> bool {
        self.earlier.is_some() || self.keeps.is_some()
    }

    /// The groups that are known.
    pub fn groups(&self) -> usize {
        self.earlier.as_ref().and_then(|it| it.answer.get()).map_or(0, |answer| answer.groups.len())
    }

    /// Takes the answer at the steps that are not known, and gives that at all `steps`.
    pub fn complete(self, steps: Steps, rest: Answer) -> Answer {
        let whole = match self.earlier.as_ref().and_then(|it| Some((it.steps, it.answer.get()?))) {
            Some((earlier_steps, earlier)) => {
                let skipped =
                    Steps::between(earlier_steps.first, steps.first, steps.step).count - 1;
                let known = |row: usize| row * earlier_steps.count + skipped;
                join(earlier, known, rest, [self.steps, steps.count - self.steps])
            }
            None => rest,
        };
        // Neither notes nor histograms are kept step by step.
        let is_plain = whole.notes.is_empty() && whole.histograms.is_empty();
        if let Some(keeps) = self.keeps.filter(|_| is_plain && value_count(&whole) <= MOST_VALUES) {
            keeps.get_or_init(|| whole.clone());
        }
        whole
    }
}

/// Puts each group's known values, which start where `known` says, before its others.
fn join(
    earlier: &Answer,
    known: impl Fn(usize) -> usize,
    rest: Answer,
    widths: [usize; 2],
) -> Answer {
    let [known_width, rest_width] = widths;
    let rows = earlier.groups.len().max(rest.groups.len());
    let mut groups = Vec::with_capacity(rows + rows / 8);
    let room = groups.capacity() * (known_width + rest_width);
    let mut measures = Vec::from_iter(earlier.measures.iter().map(|_| Vec::with_capacity(room)));
    let (mut left, mut right) = (0, 0);
    loop {
        prefetch::labels(earlier.groups.get(left + prefetch::AHEAD));
        let (group, order) = match (earlier.groups.get(left), rest.groups.get(right)) {
            (Some(old), Some(new)) if old == new => (old, Ordering::Equal),
            (Some(old), Some(new)) if old < new => (old, Ordering::Less),
            (_, Some(new)) => (new, Ordering::Greater),
            (Some(old), None) => (old, Ordering::Less),
            (None, None) => break,
        };
        let has_ended = order.is_lt()
            && earlier
                .measures
                .iter()
                .all(|values| values[known(left)..][..known_width].iter().all(|it| is_absent(*it)));
        if !has_ended {
            groups.push(group.clone());
            for (measure, values) in measures.iter_mut().enumerate() {
                match order.is_le() {
                    true => values.extend_from_slice(
                        &earlier.measures[measure][known(left)..][..known_width],
                    ),
                    false => values.resize(values.len() + known_width, ABSENT),
                }
                match order.is_ge() {
                    true => values.extend_from_slice(
                        &rest.measures[measure][right * rest_width..][..rest_width],
                    ),
                    false => values.resize(values.len() + rest_width, ABSENT),
                }
            }
        }
        left += usize::from(order.is_le());
        right += usize::from(order.is_ge());
    }
    Answer { groups, measures, ..rest }
}
