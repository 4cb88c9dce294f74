//! Aggregations over a join or other per-series arithmetic, whose view holds the result above it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use panewise_model::{
    Aggregation, Derived, Duration, Filter, Key, Keys, Pattern, Predicate, SeriesFunction, Source,
    Statistic, Test, Window,
};
use promql_parser::parser::value::ValueType;
use promql_parser::parser::{Expr, VectorMatchCardinality, VectorSelector};

use super::print::print_selector;
use super::{Lowering, unwrapped};
use crate::matrix::names_metric;
use crate::syntax::children;
use crate::timeline::{Shift, Timeline};
use crate::tree::{Aggregator, DerivedRead, Reads, Vector};
use crate::{Error, syntax};

/// Stands in the canonical text wherever a filter was lifted from, and selects everything.
const LIFTED: &str = ".*";

impl Lowering<'_> {
    /// `None` where the views of its own leaves do as well, or no view could be kept current.
    pub(super) fn derived(
        &mut self,
        statistic: Statistic,
        keys: &Keys,
        input: &Expr,
    ) -> Result<Option<Box<Vector>>, Error> {
        if self.in_derived || !has_many_series(input) {
            return Ok(None);
        }
        let outer = (std::mem::take(&mut self.reads), std::mem::take(&mut self.timeline));
        self.in_derived = true;
        let operand = self.vector(input);
        self.in_derived = false;
        let reads = std::mem::replace(&mut self.reads, outer.0);
        self.timeline = outer.1;
        let unrecorded = Vector::Aggregate(
            Aggregator::Fold(statistic),
            keys.clone(),
            operand?,
            self.site(input),
        );

        let Some((metrics, reach)) = inputs(&reads) else { return Ok(None) };
        let Some((expression, filter)) = self.canonical(input) else { return Ok(None) };
        let aggregation = Aggregation {
            source: Source::Derived(Arc::new(Derived { expression, metrics })),
            filter,
            window: Window::trailing(reach, Duration::ZERO),
            bucket: None,
            per_series: Some(SeriesFunction::Latest),
            keys: keys.clone(),
            measures: vec![statistic.into()],
        };
        let timeline = self.timeline.clone();
        self.reads.derived.push(DerivedRead { aggregation, timeline, reads });
        Ok(Some(Box::new(Vector::Derived(self.reads.derived.len() - 1, Box::new(unrecorded)))))
    }

    /// The text without the matchers that could as well be applied to its result, and those.
    fn canonical(&mut self, expr: &Expr) -> Option<(String, Filter)> {
        let mut tests = BTreeMap::<_, BTreeMap<Key, BTreeSet<Test>>>::new();
        let mut pending = vec![expr];
        while let Some(expr) = pending.pop() {
            pending.extend(children(expr));
            let Some(selector) = selector_of(expr) else { continue };
            let by_label = tests.entry(std::ptr::from_ref(selector)).or_default();
            for (label, test) in self.tests(selector).ok()? {
                by_label.entry(label).or_default().insert(test);
            }
        }
        let tests_at = |selector: &VectorSelector, label: &Key| {
            tests.get(&std::ptr::from_ref(selector)).and_then(|tests| tests.get(label))
        };
        let distinct: BTreeSet<_> = tests.values().flatten().collect();
        let mut lifted = BTreeMap::new();
        for (label, wanted) in distinct.into_iter().filter(|(key, _)| !names_metric(key.as_str())) {
            let has_them = |selector: &VectorSelector| tests_at(selector, label) == Some(wanted);
            if let Some(sites) = self.lifting_sites(expr, label.as_str(), &has_them) {
                lifted.entry(label).or_insert((wanted, sites));
            }
        }

        let marker = Test::Matches(Pattern::new(LIFTED).ok()?);
        let text = self.print(expr, &mut |this, selector| {
            let (source, filter) = this.select(selector).ok()?;
            let is_here =
                |sites: &[&VectorSelector]| sites.iter().any(|s| std::ptr::eq(*s, selector));
            let marked = lifted.iter().filter(|(_, (_, sites))| is_here(sites));
            let marked: Vec<&Key> = marked.map(|(label, _)| *label).collect();
            let kept = filter.tests().filter(|(label, _)| !marked.contains(label));
            print_selector(&source, kept.chain(marked.iter().map(|label| (*label, &marker))))
        })?;
        let predicates = lifted.into_iter().flat_map(|(label, (tests, _))| {
            tests.iter().map(|test| Predicate::Key(label.clone(), test.clone()))
        });
        Some((text, predicates.collect()))
    }
}

/// A derived source's text, with `filter` put back where it was lifted from.
pub fn filtered_expression(derived: &Derived, filter: &Filter) -> Option<String> {
    let (expr, strings) = syntax::parse(&derived.expression).ok()?;
    Lowering::new(&strings).print(&expr, &mut |this, selector| {
        let (source, kept) = this.select(selector).ok()?;
        let written = this.tests(selector).ok()?;
        let is_marked = |label: &Key| {
            let is_marker = |test: &Test| matches!(test, Test::Matches(p) if p.text() == LIFTED);
            written.iter().any(|(key, test)| key == label && is_marker(test))
        };
        print_selector(
            &source,
            kept.tests().chain(filter.tests().filter(|(key, _)| is_marked(key))),
        )
    })
}

fn selector_of(expr: &Expr) -> Option<&VectorSelector> {
    match expr {
        Expr::VectorSelector(selector) => Some(selector),
        Expr::MatrixSelector(range) => Some(&range.vs),
        _ => None,
    }
}

/// Whether the value has a series for each stored one, or for each match of a join.
fn has_many_series(expr: &Expr) -> bool {
    let expr = unwrapped(expr);
    match expr {
        _ if expr.value_type() == ValueType::Scalar => false,
        Expr::Aggregate(_) => false,
        Expr::Binary(binary)
            if binary.modifier.as_ref().is_some_and(|modifier| {
                use VectorMatchCardinality::{ManyToOne, OneToMany};
                matches!(modifier.card, ManyToOne(_) | OneToMany(_))
            }) =>
        {
            true
        }
        _ => selector_of(expr).is_some() || children(expr).into_iter().any(has_many_series),
    }
}

/// The metrics that are read, and how far back. `None` unless each step reads only its own past.
fn inputs(reads: &Reads) -> Option<(BTreeSet<String>, Duration)> {
    let leaves = reads.leaves.keys().map(|(leaf, timeline)| {
        leaf.window.length_and_offset().map(|extent| (&leaf.source, extent, timeline))
    });
    let selections = reads.selections.keys().map(|(selection, timeline)| {
        Some((&selection.source, (selection.reach.length, selection.reach.offset), timeline))
    });
    let (mut metrics, mut reach) = (BTreeSet::new(), None);
    for read in leaves.chain(selections) {
        let (Source::Metric(name), extent, Timeline(shifts)) = read? else { return None };
        let shifts = shifts.iter().map(|shift| match shift {
            Shift::Subquery { reach, .. } => Some((reach.length, reach.offset)),
            Shift::Pin(_) => None,
        });
        let back = shifts.chain([Some(extent)]).try_fold(Duration::ZERO, |back, extent| {
            let (length, offset) = extent?;
            (offset >= Duration::ZERO).then_some(back + length + offset)
        });
        reach = reach.max(Some(back?));
        metrics.insert(name.clone());
    }
    Some((metrics, reach?))
}
