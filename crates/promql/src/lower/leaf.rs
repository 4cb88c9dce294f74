//! The shapes that the engine answers whole, and that views can therefore serve.

use panewise_model::{Aggregation, Filter, Keys, SeriesFunction, Source, Statistic, Window};
use promql_parser::parser::{Call, Expr, VectorSelector};

use super::range::{drops_name, fixed_function};
use super::selector::reach;
use super::{Lowering, constant, register, unwrapped};
use crate::Invalid;
use crate::matrix::names_metric;
use crate::syntax::Site;
use crate::timeline::{Reach, Shift};
use crate::tree::{LeafSyntax, Vector};

/// How far back an instant selector looks for a sample.
const LOOKBACK: std::time::Duration = std::time::Duration::from_secs(300);

/// One function of each selected series.
pub struct SeriesLeaf {
    source: Source,
    filter: Filter,
    reach: Reach,
    function: SeriesFunction,
    selector: Site,
    /// Of the whole expression.
    site: Site,
}

impl SeriesLeaf {
    /// Only then can the engine group it: across metrics, dropping names may be an error.
    pub fn has_one_metric(&self) -> bool {
        self.source != Source::AnyMetric
    }
}

impl Lowering<'_> {
    /// A selector, its `timestamp`, or a function of a range selector with constant parameters.
    pub(super) fn series_leaf(&mut self, expr: &Expr) -> Result<Option<SeriesLeaf>, Invalid> {
        Ok(self.leaf_of(expr)?.map(|leaf| SeriesLeaf { site: self.site(expr), ..leaf }))
    }

    fn leaf_of(&mut self, expr: &Expr) -> Result<Option<SeriesLeaf>, Invalid> {
        let call = match unwrapped(expr) {
            Expr::VectorSelector(selector) => {
                return self.leaf(selector, LOOKBACK, SeriesFunction::Latest).map(Some);
            }
            Expr::Call(call) => call,
            _ => return Ok(None),
        };
        let Call { func, args } = call;
        let args: Vec<_> = args.args.iter().map(|arg| unwrapped(arg)).collect();
        let (range, function) = match (func.name, args.as_slice()) {
            ("timestamp", [Expr::VectorSelector(selector)]) => {
                return self.leaf(selector, LOOKBACK, SeriesFunction::LatestTime).map(Some);
            }
            ("quantile_over_time", [q, Expr::MatrixSelector(range)]) => {
                (range, self.constant_quantile(q).map(SeriesFunction::OverTime))
            }
            // The prediction starts at the evaluation time, so with `@` it differs at each step.
            ("predict_linear", [Expr::MatrixSelector(range), ahead]) if range.vs.at.is_none() => {
                let offset = reach(range.range, range.vs.offset.as_ref(), None)?.offset;
                let past_window = constant(ahead).map(|ahead| ahead + offset.secs_f64());
                (range, past_window.map(|secs| SeriesFunction::Predict(secs.into())))
            }
            (name, [Expr::MatrixSelector(range)]) => (range, fixed_function(name)),
            _ => return Ok(None),
        };
        function.map(|function| self.leaf(&range.vs, range.range, function)).transpose()
    }

    pub(super) fn leaf(
        &mut self,
        selector: &VectorSelector,
        length: std::time::Duration,
        function: SeriesFunction,
    ) -> Result<SeriesLeaf, Invalid> {
        let (source, filter) = self.select(selector)?;
        let reach = reach(length, selector.offset.as_ref(), selector.at.as_ref())?;
        let site = self.sites.of(selector);
        Ok(SeriesLeaf { source, filter, reach, function, selector: site, site })
    }

    pub(super) fn by_series(&mut self, leaf: SeriesLeaf) -> Box<Vector> {
        let function = leaf.function;
        let series = self.read(leaf, Some(function), Keys::Series, Statistic::Value);
        if drops_name(function) { Box::new(Vector::WithoutName(series)) } else { series }
    }

    pub(super) fn grouped(
        &mut self,
        leaf: SeriesLeaf,
        mut keys: Keys,
        statistic: Statistic,
    ) -> Box<Vector> {
        use SeriesFunction::OverTime;
        use Statistic::{Count, Max, Min, Sum};
        let drops_name = drops_name(leaf.function);
        if drops_name && let Keys::By(kept) = &mut keys {
            kept.retain(|key| !names_metric(key.as_str()));
        }
        let (per_series, statistic) = match (statistic, leaf.function) {
            // These do not depend on which series a sample is in, so grouped panes can serve them.
            // An average of averages does: it weighs each series equally.
            (Sum, OverTime(inner @ (Sum | Count)))
            | (Min, OverTime(inner @ Min))
            | (Max, OverTime(inner @ Max)) => (None, inner),
            (statistic, function) => (Some(function), statistic),
        };
        // `without` leaves out the name, but not the labels that the function drops along with it.
        let keeps_too_much = drops_name && matches!(keys, Keys::Without(_));
        let groups = self.read(leaf, per_series, keys, statistic);
        if keeps_too_much { Box::new(Vector::WithoutName(groups)) } else { groups }
    }

    fn read(
        &mut self,
        SeriesLeaf { source, filter, reach, function, selector, site }: SeriesLeaf,
        per_series: Option<SeriesFunction>,
        keys: Keys,
        statistic: Statistic,
    ) -> Box<Vector> {
        let metric = if let Source::Metric(name) = &source { name.clone() } else { String::new() };
        let group = (keys != Keys::Series).then_some((statistic, site));
        let syntax = Box::new(LeafSyntax { metric, function, selector, group });
        let window = Window::trailing(reach.length, reach.offset);
        let measures = vec![statistic.into()];
        let aggregation =
            Aggregation { source, filter, window, bucket: None, per_series, keys, measures };
        let read = |this: &mut Self| {
            let leaf = (aggregation, this.timeline.clone());
            Box::new(Vector::Leaf(register(&mut this.reads.leaves, leaf), syntax))
        };
        match reach.at {
            Some(at) => Box::new(Vector::Pinned(at, self.shifted(Shift::Pin(at), read))),
            None => read(self),
        }
    }
}
