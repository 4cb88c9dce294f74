//! The last reply to each repeating range query.
//!
//! A refresh has only a few new points. Steps before every write since the last reply cannot have
//! changed, so only the others are evaluated, and only values that differ are spelled again.

use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use foldhash::HashMap;
use panewise_engine::{Engine, Route, Watch, views_are_bypassed};
use panewise_model::{Grid, Steps, Timestamp};
use parking_lot::Mutex;

use crate::annotation::Annotations;
use crate::matrix::has_values;
use crate::reply::Body;
use crate::spelled::{Spelled, kept_bytes};
use crate::{Error, Query, Reply};

/// Fewer are evaluated as soon as they are looked up.
const FEWEST_STEPS: usize = 8;
const LONGEST_IDLE: Duration = Duration::from_mins(6);
const ENTRY_BYTES: usize = 400;
/// Each new series takes a whole row, so a flood of them must face the limits of a whole evaluation.
const MOST_GROWTH: usize = 2;

/// It keeps nothing until it is given room.
#[derive(Default)]
pub struct Spellings(Mutex<Book>);

/// The query, its grid, and the magnitude of its number of steps.
type Key = (Box<str>, Grid, u32);

#[derive(Default)]
struct Book {
    replies: HashMap<Key, Entry>,
    bytes: usize,
    room: usize,
}

struct Entry {
    last: Arc<Mutex<Last>>,
    bytes: usize,
    asked: Instant,
}

#[derive(Default)]
struct Last {
    /// Copied on a change only while a reply is still being sent from it.
    spelled: Arc<Spelled>,
    /// `None` if it cannot stand in for an evaluation.
    basis: Option<Basis>,
}

/// What a reply was computed from.
struct Basis {
    query: Weak<Query>,
    steps: Steps,
    watch: Watch,
    error_bound: Option<f64>,
}

impl Last {
    /// How many of the first steps it answers.
    fn known_steps(&self, query: &Arc<Query>, steps: Steps) -> usize {
        let is_continued = |basis: &&Basis| {
            basis.query.as_ptr() == Arc::as_ptr(query)
                && basis.steps.first <= steps.first
                && basis.steps.last() <= steps.last()
        };
        self.basis.as_ref().filter(is_continued).map_or(0, |Basis { steps: own, watch, .. }| {
            steps_before(steps, watch.unchanged_before().min(own.last() + own.step))
        })
    }
}

fn steps_before(steps: Steps, time: Timestamp) -> usize {
    let (grid, time) = (steps.grid(), time.clamp(steps.first, steps.last() + steps.step));
    (grid.next_slot(time) - grid.slot(steps.first)) as usize
}

impl Spellings {
    /// Forgets the idle replies, and those that no longer fit.
    pub fn fit_into(&self, room: usize) {
        let (mut book, mut bytes) = (self.0.lock(), 0);
        let forgotten = Vec::from_iter(book.replies.extract_if(|_, entry| {
            let stays = entry.asked.elapsed() < LONGEST_IDLE && bytes + entry.bytes <= room;
            bytes += if stays { entry.bytes } else { 0 };
            !stays
        }));
        (book.bytes, book.room) = (bytes, room);
        drop((book, forgotten));
    }

    /// As [`Query::range`]. If views answer the query, it repeats, and so its reply is kept.
    pub fn range(
        &self,
        text: &str,
        query: &Arc<Query>,
        engine: &Engine,
        steps: Steps,
    ) -> Result<Reply, Error> {
        if steps.count < FEWEST_STEPS || views_are_bypassed() {
            return query.range(engine, steps);
        }
        query.check_range(steps)?;
        let key = (text.into(), steps.grid(), steps.count.ilog2());
        let last = self.0.lock().replies.get(&key).map(|entry| Arc::clone(&entry.last));
        let watch = || {
            let inputs = query.inputs(steps).filter(|_| query.is_step_local())?;
            engine.watch(inputs.iter().map(|input| (input.metric, input.span)))
        };
        let basis = || {
            Some(Basis { query: Arc::downgrade(query), steps, watch: watch()?, error_bound: None })
        };
        if let Some(last) = last
            && let Some(basis) = basis()
            && let Some((reply, bytes)) = resume(&last, query, engine, basis)?
        {
            self.account(key, bytes, usize::MAX);
            return Ok(reply);
        }

        let (basis, mut reply) = (basis(), query.range(engine, steps)?);
        if let Body::Matrix(_, matrix) = &reply.body
            && reply.route != Route::Raw
            && matrix.histograms.is_empty()
            && let Some(last) = self.account(key, kept_bytes(matrix.labels.iter(), steps), 0)
        {
            let mut last = last.lock();
            last.basis = None;
            Arc::make_mut(&mut last.spelled).amend(steps, Some(matrix));
            last.settle(basis, &mut reply, steps);
        }
        Ok(reply)
    }

    /// Notes what a reply takes, unless that goes beyond the room by more than `excess`.
    fn account(&self, key: Key, bytes: usize, excess: usize) -> Option<Arc<Mutex<Last>>> {
        let (book, bytes) = (&mut *self.0.lock(), bytes + key.0.len() + ENTRY_BYTES);
        // What is kept stays, or replies that do not all fit would push each other out in turn.
        let total = book.bytes - book.replies.get(&key).map_or(0, |entry| entry.bytes) + bytes;
        (total.saturating_sub(book.room) <= excess).then(|| {
            let asked = Instant::now();
            let entry = book.replies.entry(key);
            let entry = entry.or_insert_with(|| Entry { last: Arc::default(), bytes, asked });
            (entry.bytes, entry.asked, book.bytes) = (bytes, asked, total);
            Arc::clone(&entry.last)
        })
    }
}

/// Evaluates only the steps that the last reply lacks. Also returns the memory that it then takes.
fn resume(
    last: &Mutex<Last>,
    query: &Arc<Query>,
    engine: &Engine,
    basis: Basis,
) -> Result<Option<(Reply, usize)>, Error> {
    let steps = basis.steps;
    let known = last.lock().known_steps(query, steps);
    if known == 0 {
        return Ok(None);
    }
    let rest = (known < steps.count).then(|| query.range(engine, steps.part(known..steps.count)));
    let rest = rest.transpose()?;
    let matrix = match rest.as_ref().map(|rest| &rest.body) {
        Some(Body::Matrix(_, matrix)) if matrix.histograms.is_empty() => Some(matrix),
        Some(_) => return Ok(None),
        None => None,
    };

    // Both parts must be as of one commit, whatever was written or asked meanwhile.
    let mut last = last.lock();
    let unchanged = steps_before(steps, basis.watch.unchanged_before());
    let series = matrix.map_or(0, |it| it.rows().filter(|row| has_values(row)).count());
    let is_flooded = series > last.spelled.0.len() * MOST_GROWTH;
    if last.known_steps(query, steps).min(unchanged) < known || is_flooded {
        return Ok(None);
    }
    let Some(earlier) = last.basis.take() else { return Ok(None) };
    if matrix.is_some() || earlier.steps != steps {
        Arc::make_mut(&mut last.spelled).amend(steps, matrix);
    }
    let (route, error_bound, annotations) = match rest {
        Some(rest) => (rest.route.and(Route::Summary), rest.error_bound, rest.annotations),
        None => (Route::Summary, None, Annotations::default()),
    };
    let (error_bound, body) =
        (error_bound.or(earlier.error_bound), Body::Spelled(steps, Arc::clone(&last.spelled)));
    let mut reply = Reply { route, error_bound, body, annotations };
    last.settle(Some(basis), &mut reply, steps);
    Ok(Some((reply, kept_bytes(last.spelled.series(), steps))))
}

impl Last {
    /// Gives the reply its text. An annotation may be of any step, so a reply with one is no basis.
    fn settle(&mut self, basis: Option<Basis>, reply: &mut Reply, steps: Steps) {
        let is_plain = reply.route == Route::Summary && reply.annotations.iter().next().is_none();
        let error_bound = reply.error_bound;
        self.basis = basis.filter(|_| is_plain).map(|basis| Basis { error_bound, ..basis });
        reply.body = Body::Spelled(steps, Arc::clone(&self.spelled));
    }
}
