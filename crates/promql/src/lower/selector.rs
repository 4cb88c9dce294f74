//! Selectors: their matchers, and their modifiers of time.

use std::collections::BTreeSet;
use std::time::SystemTime;

use panewise_model::{
    Duration, Filter, Key, Labels, METRIC_NAME, Predicate, Source, Test, Timestamp,
};
use promql_parser::parser::{AtModifier, Offset, VectorSelector};

use super::Lowering;
use crate::Invalid;
use crate::timeline::{At, Reach};

impl Lowering<'_> {
    pub(super) fn select(
        &mut self,
        selector: &VectorSelector,
    ) -> Result<(Source, Filter), Invalid> {
        let tests = self.tests(selector)?;
        if tests.iter().all(|(_, test)| test.accepts("")) {
            let cause = "vector selector must contain at least one non-empty matcher";
            return Err(Invalid::syntax(cause));
        }
        let filter: Filter =
            tests.into_iter().map(|(key, test)| Predicate::Key(key, test)).collect();
        let on_name = || filter.tests().filter(|(key, _)| key.as_str() == METRIC_NAME);
        let name = on_name().find_map(|(_, test)| match test {
            Test::Equals(name) if on_name().all(|(_, other)| other.accepts(name)) => Some(name),
            _ => None,
        });
        let Some(name) = name else { return Ok((Source::AnyMetric, filter)) };
        let on_label =
            |predicate: &&Predicate| predicate.keys().all(|key| key.as_str() != METRIC_NAME);
        Ok((Source::Metric(name.clone()), filter.predicates().filter(on_label).cloned().collect()))
    }

    /// The labels that `absent` gives its result: those that the selector sets to one value.
    pub(super) fn implied_labels(&mut self, selector: &VectorSelector) -> Result<Labels, Invalid> {
        let tests = self.tests(selector)?;
        let mut set = BTreeSet::new();
        let pairs = tests.iter().map(|(key, test)| match test {
            Test::Equals(value) if key.as_str() != METRIC_NAME && set.insert(key) => {
                (key.as_str(), value.as_str())
            }
            _ => (key.as_str(), ""),
        });
        Ok(Labels::from_pairs(pairs))
    }

    /// The matchers as they were written, the name among them.
    pub(super) fn tests(&mut self, selector: &VectorSelector) -> Result<Vec<(Key, Test)>, Invalid> {
        let VectorSelector { name, matchers, offset: _, at: _ } = selector;
        if !matchers.or_matchers.is_empty() {
            return Err(Invalid::syntax("unexpected \"or\" in label matching, expected \",\""));
        }
        let named = name.iter().map(|name| (METRIC_NAME.into(), Test::Equals(name.clone())));
        let mut tests: Vec<_> = named.collect();
        let strings = self.strings;
        for matcher in &matchers.matchers {
            let (key, value) = (strings.text(&matcher.name), strings.text(&matcher.value));
            if name.is_some() && key == METRIC_NAME {
                return Err(Invalid::syntax("metric name must not be set twice"));
            }
            let test =
                match (strings.is_pattern(&matcher.value), strings.is_negated(&matcher.value)) {
                    (false, false) => Test::Equals(value.to_owned()),
                    (false, true) => Test::Differs(value.to_owned()),
                    (true, false) => Test::Matches(self.patterns.test(value)?),
                    (true, true) => Test::Mismatches(self.patterns.test(value)?),
                };
            tests.push((key.into(), test));
        }
        Ok(tests)
    }
}

pub fn reach(
    length: std::time::Duration,
    offset: Option<&Offset>,
    at: Option<&AtModifier>,
) -> Result<Reach, Invalid> {
    let offset = match offset {
        None => Duration::ZERO,
        Some(Offset::Pos(offset)) => whole_millis(*offset),
        Some(Offset::Neg(offset)) => -whole_millis(*offset),
    };
    let at = at.map(|at| match at {
        AtModifier::Start => Ok(At::Start),
        AtModifier::End => Ok(At::End),
        AtModifier::At(time) => timestamp(*time).map(At::Time),
    });
    Ok(Reach { length: positive(length)?, offset, at: at.transpose()? })
}

pub fn positive(duration: std::time::Duration) -> Result<Duration, Invalid> {
    Some(whole_millis(duration))
        .filter(|duration| *duration > Duration::ZERO)
        .ok_or_else(|| Invalid::syntax("duration must be greater than 0"))
}

fn whole_millis(duration: std::time::Duration) -> Duration {
    // Seconds arrive as floats, in which a long duration can fall just short of its millisecond.
    let nearly = duration.saturating_add(std::time::Duration::from_micros(1));
    Duration::from_millis(i64::try_from(nearly.as_millis()).unwrap_or(i64::MAX))
}

fn timestamp(time: SystemTime) -> Result<Timestamp, Invalid> {
    let since_epoch = match time.duration_since(SystemTime::UNIX_EPOCH) {
        Ok(after) => whole_millis(after),
        Err(before) => -whole_millis(before.duration()),
    };
    Some(Timestamp::EPOCH + since_epoch)
        .filter(|time| (Timestamp::MIN..Timestamp::MAX).contains(time))
        .ok_or_else(|| Invalid::syntax("timestamp out of bounds for @ modifier"))
}
