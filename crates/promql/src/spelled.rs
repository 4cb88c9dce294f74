//! The text of a reply's series, which is amended as its range moves on.

use std::ops::Range;

use panewise_engine::parallel::{self, Lane};
use panewise_model::{Labels, Steps, prefetch};
use panewise_summary::ABSENT;

use crate::matrix::{Matrix, has_values};
use crate::matrix_text::{Short, USUAL_POINT_BYTES, openings, write_floats};
use crate::reply::{open_series, write_field};

/// A row has room for this part more steps than were asked for, and then sheds its oldest.
const SLACK: usize = 8;
const KEPT_POINT_BYTES: usize = USUAL_POINT_BYTES + size_of::<f64>() + size_of::<u32>();
const ROWS_A_TASK: usize = 512;
/// To reach a row costs as much as to spell so many points.
const ROW_WORK: usize = 4;
/// More are long work, which writes must not queue behind.
const MOST_PROMPT_STEPS: usize = 16;
/// So many series in a row may have ended before the next one is searched for.
const NEARBY_ROWS: usize = 4;

/// The series that have a point, in the order of their labels.
#[derive(Clone, Debug, Default)]
pub struct Spelled(pub(crate) Vec<Row>);

/// One series at successive steps of a grid.
#[derive(Clone, Debug)]
pub struct Row {
    labels: Labels,
    first_slot: i64,
    values: Vec<f64>,
    /// The series up to its first point, and then each point with a comma.
    text: Vec<u8>,
    /// Where each value's text starts, and where the last one's ends.
    starts: Vec<u32>,
    head_bytes: u32,
    /// The text of the points that are asked for.
    shown: Range<u32>,
}

/// The slots that are asked for, of which the last ones have been evaluated.
struct Amendment {
    slots: Range<i64>,
    /// One for each evaluated slot.
    openings: Vec<Short>,
    no_values: Vec<f64>,
}

/// About the memory that it takes to keep these series.
pub fn kept_bytes<'a>(series: impl Iterator<Item = &'a Labels>, steps: Steps) -> usize {
    // A row holds its labels, and their text.
    let of = |labels: &Labels| 200 + 2 * labels.borrowed().encoded().len();
    series.map(|labels| of(labels) + steps.count * KEPT_POINT_BYTES).sum()
}

impl Spelled {
    pub(crate) fn series(&self) -> impl Iterator<Item = &Labels> {
        self.0.iter().map(|row| &row.labels)
    }

    /// Makes it the text at `steps`. It must hold those that come before the ones of `last`.
    pub(crate) fn amend(&mut self, steps: Steps, last: Option<&Matrix>) {
        let (first, evaluated) = (steps.grid().slot(steps.first), last.map_or(0, |it| it.width));
        let amendment = Amendment {
            slots: first..first + steps.count as i64,
            openings: openings(steps.part(steps.count - evaluated..steps.count)),
            no_values: vec![ABSENT; evaluated],
        };
        let values = match last {
            Some(matrix) => self.align(matrix),
            None => vec![None; self.0.len()],
        };
        let lane = if evaluated > MOST_PROMPT_STEPS { Lane::Bulk } else { Lane::Prompt };
        let work = self.0.len() * (evaluated + ROW_WORK);
        let tasks = self.0.chunks_mut(ROWS_A_TASK).zip(values.chunks(ROWS_A_TASK)).collect();
        parallel::map(lane, work, tasks, |(rows, values): (&mut [Row], _)| {
            let mut scratch = Vec::new();
            for (position, values) in values.iter().enumerate() {
                rows.get(position + prefetch::AHEAD).inspect(|soon| soon.expect(first));
                rows[position].amend(&amendment, *values, &mut scratch);
            }
        });
        self.0.retain(|row| !row.shown.is_empty());
    }

    /// Adds rows for the new series, and returns the matrix's values for each row.
    fn align<'a>(&mut self, matrix: &'a Matrix) -> Vec<Option<&'a [f64]>> {
        let (mut found, mut new, mut next) = (vec![None; self.0.len()], Vec::new(), 0);
        for (labels, values) in matrix.labels.iter().zip(matrix.rows()) {
            if !has_values(values) {
                continue;
            }
            self.0.get(next + prefetch::AHEAD).inspect(|it| prefetch::labels(Some(&it.labels)));
            let nearby =
                self.0[next..].iter().take(NEARBY_ROWS).position(|it| it.labels == *labels);
            let search = || self.0.binary_search_by(|row| row.labels.cmp(labels));
            match nearby.map_or_else(search, |ahead| Ok(next + ahead)) {
                Ok(position) => (found[position], next) = (Some(values), position + 1),
                Err(position) => new.push((position, labels, values)),
            }
        }
        if new.is_empty() {
            return found;
        }
        new.sort_unstable_by_key(|(position, labels, _)| (*position, *labels));
        let count = found.len() + new.len();
        let mut all = (Vec::with_capacity(count), Vec::with_capacity(count));
        let (mut known, mut taken) = (std::mem::take(&mut self.0).into_iter().zip(found), 0);
        for (position, labels, values) in new {
            all.extend(known.by_ref().take(position - std::mem::replace(&mut taken, position)));
            all.extend([(Row::new(labels.clone()), Some(values))]);
        }
        all.extend(known);
        self.0 = all.0;
        all.1
    }

    /// Appends a series up to its last point's comma.
    pub(crate) fn write_row(&self, position: usize, out: &mut Vec<u8>) {
        if let Some(soon) = self.0.get(position + 2) {
            prefetch::start(&soon.text[..soon.head_bytes as usize]);
            prefetch::start(&soon.text[soon.shown.start as usize..]);
        }
        let Row { text, head_bytes, shown, .. } = &self.0[position];
        out.extend_from_slice(&text[..*head_bytes as usize]);
        out.extend_from_slice(&text[shown.start as usize..shown.end as usize]);
    }
}

impl Row {
    fn new(labels: Labels) -> Self {
        let mut text = Vec::new();
        open_series(&labels, &mut text);
        write_field("values", &mut text);
        text.push(b'[');
        let head_bytes = text.len() as u32;
        let (values, starts) = (Vec::new(), vec![head_bytes]);
        Self { labels, first_slot: 0, values, text, starts, head_bytes, shown: 0..0 }
    }

    /// A value's text is reused if the value at its time has the same bits.
    fn amend(&mut self, amendment: &Amendment, values: Option<&[f64]>, scratch: &mut Vec<u8>) {
        let Amendment { slots, openings, no_values } = amendment;
        let (values, count) = (values.unwrap_or(no_values), (slots.end - slots.start) as usize);
        let skipped = usize::try_from(slots.start - self.first_slot).ok();
        let mut skipped = skipped.filter(|it| *it <= self.values.len()).unwrap_or_else(|| {
            self.truncate(0);
            self.first_slot = slots.start;
            0
        });
        // A new series had no value at the steps that were not evaluated.
        let kept = skipped + count - values.len();
        if self.values.len() < kept {
            self.values.resize(kept, ABSENT);
            self.starts.resize(kept + 1, self.text.len() as u32);
        }
        let pairs = self.values[kept..].iter().zip(values);
        let same = pairs.take_while(|(known, new)| known.to_bits() == new.to_bits()).count();
        if same < values.len() {
            self.truncate(kept + same);
            if skipped > count / SLACK {
                self.shed(std::mem::take(&mut skipped));
            }
            self.extend(&values[same..], &openings[same..], count / SLACK, scratch);
        }
        self.shown = self.starts[skipped]..self.starts[skipped + count];
    }

    /// Hints that it is about to be amended.
    fn expect(&self, first_slot: i64) {
        prefetch::element(&self.starts, (first_slot - self.first_slot) as usize);
        prefetch::element(&self.starts, self.starts.len() - 1);
        prefetch::element(&self.values, self.values.len().saturating_sub(1));
        prefetch::element(&self.text, self.text.len());
    }

    fn truncate(&mut self, count: usize) {
        self.text.truncate(self.starts[count] as usize);
        self.starts.truncate(count + 1);
        self.values.truncate(count);
    }

    /// Drops its first values.
    fn shed(&mut self, count: usize) {
        let (head, end) = (self.head_bytes, self.starts[count]);
        self.text.drain(head as usize..end as usize);
        self.starts.drain(..count);
        self.starts.iter_mut().for_each(|start| *start -= end - head);
        self.values.drain(..count);
        self.first_slot += count as i64;
    }

    /// The text is spelled into `scratch`, so that its size is known before it is kept.
    fn extend(&mut self, values: &[f64], openings: &[Short], spare: usize, scratch: &mut Vec<u8>) {
        let kept = self.text.len();
        scratch.clear();
        make_room(&mut self.starts, values.len(), spare);
        write_floats(openings, values, scratch, |end| self.starts.push((kept + end) as u32));
        make_room(&mut self.text, scratch.len(), spare * USUAL_POINT_BYTES);
        self.text.extend_from_slice(scratch);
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
