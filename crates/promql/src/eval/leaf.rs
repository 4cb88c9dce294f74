//! A leaf's answer as a matrix, and its notes as annotations.

use panewise_engine::Answer;
use panewise_model::{METRIC_NAME, SeriesFunction, Statistic, Steps};
use panewise_summary::Note;

use super::Evaluation;
use crate::lower::drops_name;
use crate::matrix::{Matrix, has_floats};
use crate::tree::{Aggregator, LeafSyntax};

pub fn matrix(Answer { groups, measures, histograms, notes: _ }: Answer, steps: Steps) -> Matrix {
    let values = measures.into_iter().next().unwrap_or_default();
    Matrix { labels: groups, values, width: steps.count, histograms }
}

impl Evaluation {
    pub(super) fn leaf(&mut self, position: usize, syntax: &LeafSyntax, steps: Steps) -> Matrix {
        use Statistic::{Max, Min};
        let LeafSyntax { metric, function, selector, group } = syntax;
        let answer = self.leaves[position].take();
        let mut counts_histograms = false;
        for (labels, notes) in &answer.notes {
            let metric = if metric.is_empty() { labels.get(METRIC_NAME) } else { metric };
            counts_histograms |= notes.has(Note::Counted);
            self.annotations.add_of_range(notes.of_series(), metric, *selector);
            match *group {
                // The engine took the extreme of all samples at once.
                Some((extreme @ (Min | Max), _))
                    if *function == SeriesFunction::OverTime(extreme) =>
                {
                    self.annotations.add_of_range(*notes, metric, *selector);
                }
                Some((statistic, site)) => {
                    let metric = if drops_name(*function) { "" } else { metric };
                    let name = Aggregator::Fold(statistic).name();
                    self.annotations.add_of_group(*notes, name, metric, site);
                }
                None => {}
            }
        }
        let matrix = matrix(answer, steps);
        if matches!(function, SeriesFunction::Rate | SeriesFunction::Increase) && !counts_histograms
        {
            let rows = matrix.labels.iter().zip(matrix.rows()).filter(|(_, row)| has_floats(row));
            for (labels, _) in rows.take(if metric.is_empty() { usize::MAX } else { 1 }) {
                let metric = if metric.is_empty() { labels.get(METRIC_NAME) } else { metric };
                self.annotations.check_counter_name(metric, *selector);
            }
        }
        matrix
    }
}
