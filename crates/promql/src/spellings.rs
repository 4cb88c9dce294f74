//! The text of the points that repeating queries were last given.
//!
//! Spelling floats is most of a long reply's time, and a refresh has only a few new ones. A text is
//! reused where the value at its time has the same bits, so it cannot be out of date.

use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use panewise_model::{Grid, Labels, Steps, prefetch};
use parking_lot::Mutex;

use crate::matrix_text::{Short, USUAL_POINT_BYTES, write_floats};
use crate::reply::{open_series, write_field};

/// Fewer are spelled as soon as they are looked up.
const FEWEST_POINTS: usize = 64;
const LONGEST_IDLE: Duration = Duration::from_mins(6);
/// A row has room for this part more steps than were asked for, and then sheds its oldest.
const SLACK: usize = 8;
const KEPT_POINT_BYTES: usize = USUAL_POINT_BYTES + size_of::<f64>() + size_of::<u32>();

/// In the order of their labels.
pub type Rows = Arc<Vec<(Labels, Arc<Mutex<Row>>)>>;

/// It keeps nothing until it is given room.
#[derive(Default)]
pub struct Spellings(Mutex<Kept>);

#[derive(Default)]
struct Kept {
    /// By the query, its grid, and the magnitude of its number of steps.
    replies: HashMap<(Box<str>, Grid, u32), Entry>,
    bytes: usize,
    room: usize,
}

struct Entry {
    rows: Rows,
    bytes: usize,
    asked: Instant,
}

impl Spellings {
    /// Forgets the idle replies, and those that no longer fit.
    pub fn fit_into(&self, room: usize) {
        let (mut kept, mut bytes) = (self.0.lock(), 0);
        let forgotten = Vec::from_iter(kept.replies.extract_if(|_, entry| {
            let stays = entry.asked.elapsed() < LONGEST_IDLE && bytes + entry.bytes <= room;
            bytes += if stays { entry.bytes } else { 0 };
            !stays
        }));
        (kept.bytes, kept.room) = (bytes, room);
        drop((kept, forgotten));
    }

    /// A row for each of the series, which are in order, and whether the query has had any before.
    pub(crate) fn rows<'a>(
        &self,
        query: &str,
        steps: Steps,
        series: impl ExactSizeIterator<Item = &'a Labels> + Clone,
    ) -> Option<(Rows, bool)> {
        let points = Some(series.len() * steps.count).filter(|it| *it >= FEWEST_POINTS)?;
        // A row holds its labels, and their text.
        let labels = series.clone().map(|labels| 200 + 2 * labels.borrowed().encoded().len());
        let bytes = points * KEPT_POINT_BYTES + labels.sum::<usize>() + query.len();
        let key = (query.into(), steps.grid(), steps.count.ilog2());
        let earlier = {
            let kept = self.0.lock();
            let earlier = kept.replies.get(&key);
            // What is kept stays, or replies that do not all fit would push each other out in turn.
            let fits = kept.bytes - earlier.map_or(0, |entry| entry.bytes) + bytes <= kept.room;
            fits.then(|| earlier.map(|entry| Arc::clone(&entry.rows)))?
        };
        let mut known = earlier.iter().flat_map(|rows| rows.iter()).peekable();
        let rows = series.map(|labels| {
            while known.next_if(|(other, _)| other != labels && other < labels).is_some() {}
            let found = known.next_if(|(other, _)| other == labels).cloned();
            found.unwrap_or_else(|| (labels.clone(), Arc::default()))
        });
        let rows: Rows = Arc::new(rows.collect());
        let entry = Entry { rows: Arc::clone(&rows), bytes, asked: Instant::now() };
        let mut kept = self.0.lock();
        let replaced = kept.replies.insert(key, entry);
        kept.bytes = kept.bytes + bytes - replaced.as_ref().map_or(0, |entry| entry.bytes);
        drop(kept);
        Some((rows, earlier.is_some()))
    }
}

/// One series at successive steps of a grid.
#[derive(Default)]
pub struct Row {
    first_slot: i64,
    values: Vec<f64>,
    /// The series up to its first point, and then each point with a comma.
    text: Vec<u8>,
    /// Where each value's text starts, and where the last one's ends.
    starts: Vec<u32>,
}

impl Row {
    /// Appends the series up to its last point's comma. Takes an opening for each value.
    pub(crate) fn write(
        &mut self,
        labels: &Labels,
        first_slot: i64,
        values: &[f64],
        openings: &[Short],
        out: &mut Vec<u8>,
    ) {
        if self.starts.is_empty() {
            open_series(labels, &mut self.text);
            write_field("values", &mut self.text);
            self.text.push(b'[');
            self.starts.push(self.text.len() as u32);
        }
        let skipped = usize::try_from(first_slot - self.first_slot).ok();
        let mut skipped = skipped.filter(|it| *it <= self.values.len()).unwrap_or_else(|| {
            self.truncate(0);
            self.first_slot = first_slot;
            0
        });
        let pairs = self.values[skipped..].iter().zip(values);
        let same = pairs.take_while(|(known, new)| known.to_bits() == new.to_bits()).count();
        if same < values.len() {
            self.truncate(skipped + same);
            if skipped > values.len() / SLACK {
                self.shed(std::mem::take(&mut skipped));
            }
            self.extend(&values[same..], &openings[same..], values.len() / SLACK, out);
        }
        let [head, start, end] = [0, skipped, skipped + values.len()].map(|at| self.starts[at]);
        out.extend_from_slice(&self.text[..head as usize]);
        out.extend_from_slice(&self.text[start as usize..end as usize]);
    }

    /// Hints that it is about to be written.
    pub(crate) fn expect(&self) {
        prefetch::start(&*self.values);
        prefetch::start(&*self.starts);
        prefetch::start(&*self.text);
        prefetch::element(&self.starts, self.starts.len());
        prefetch::element(&self.text, self.text.len());
    }

    fn truncate(&mut self, count: usize) {
        self.text.truncate(self.starts[count] as usize);
        self.starts.truncate(count + 1);
        self.values.truncate(count);
    }

    /// Drops its first values.
    fn shed(&mut self, count: usize) {
        let (head, end) = (self.starts[0], self.starts[count]);
        self.text.drain(head as usize..end as usize);
        self.starts.drain(..count);
        self.starts.iter_mut().for_each(|start| *start -= end - head);
        self.values.drain(..count);
        self.first_slot += count as i64;
    }

    /// The text is spelled at the end of `scratch`, so that its size is known before it is kept.
    fn extend(&mut self, values: &[f64], openings: &[Short], spare: usize, scratch: &mut Vec<u8>) {
        let (start, kept) = (scratch.len(), self.text.len());
        make_room(&mut self.starts, values.len(), spare);
        write_floats(openings, values, scratch, |end| {
            self.starts.push((kept + end - start) as u32);
        });
        make_room(&mut self.text, scratch.len() - start, spare * USUAL_POINT_BYTES);
        self.text.extend_from_slice(&scratch[start..]);
        scratch.truncate(start);
        make_room(&mut self.values, values.len(), spare);
        self.values.extend_from_slice(values);
    }
}

/// Doubling would leave half of it unused.
fn make_room<T>(list: &mut Vec<T>, needed: usize, spare: usize) {
    if list.capacity() - list.len() < needed {
        list.reserve_exact(needed + spare);
    }
}

#[cfg(test)]
mod tests {
    use panewise_model::Timestamp;
    use panewise_summary::ABSENT;
    use rand::prelude::*;

    use super::*;
    use crate::matrix::Matrix;
    use crate::matrix_text::MatrixText;

    #[test]
    fn reused_text_equals_fresh_text_while_ranges_slide_and_values_and_series_change() {
        let (random, spellings) = (&mut StdRng::seed_from_u64(1), Spellings::default());
        let choices = [ABSENT, ABSENT, 0.0, -0.0, 7.0, 0.1 + 0.2, 1e-9, f64::NAN];
        let mut data = [[ABSENT; 700]; 6];
        data.as_flattened_mut().fill_with(|| *choices.choose(random).unwrap());
        let (mut first, mut recalled) = (50, 0);
        for round in 0..300 {
            spellings.fit_into(if round % 50 == 49 { 0 } else { 1 << 20 });
            first += *[-3, 0, 1, 1, 1, 2, 40].choose(random).unwrap();
            first = first.clamp(0, 1_000) % 600;
            let (start, count) = (first as usize, random.random_range(32..40));
            let changed = data.choose_mut(random).unwrap()[start..][..count].choose_mut(random);
            *changed.unwrap() = *choices.choose(random).unwrap();
            let series = Vec::from_iter((0..6).filter(|_| random.random_bool(0.8)));
            let labels = series.iter().map(|n| Labels::from_pairs([("n", &*n.to_string())]));
            let values = series.iter().flat_map(|n| &data[*n][start..][..count]).copied();
            let matrix = Matrix::of_floats(labels.collect(), values.collect(), count);
            let step = panewise_model::Duration::from_secs(1);
            let steps = Steps { first: Timestamp::from_secs(first), step, count };
            let fresh = MatrixText::new(steps, &matrix);
            let reused = MatrixText::new(steps, &matrix).reusing(&spellings, "q");
            recalled += usize::from(reused.is_mostly_spelled());
            let [fresh, reused] = [fresh, reused].map(|text| {
                let mut out = Vec::new();
                text.write(&mut out);
                String::from_utf8(out).unwrap()
            });
            assert_eq!(reused, fresh);
        }
        assert!((250..295).contains(&recalled), "{recalled}");
    }
}
