//! What holds for every workload.

use panewise_model::workload::{ByteSize, Deployment};
use panewise_model::*;
use panewise_planner::{PlanError, Query, Statistics, Supply};
use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use proptest::strategy::ValueTree;
use proptest::test_runner::{RngSeed, TestRunner};

use crate::build::*;

pub fn config() -> ProptestConfig {
    let rng_seed = RngSeed::Fixed(7);
    ProptestConfig { cases: 64, rng_seed, failure_persistence: None, ..ProptestConfig::default() }
}

fn leaf() -> impl Strategy<Value = Aggregation> {
    let median = Statistic::Quantile(0.5.into());
    let names = || subsequence(vec!["a", "b", "c", "d"], 0..=2);
    let keys = prop_oneof![
        4 => names().prop_map(Keys::by),
        1 => names().prop_map(Keys::without),
        1 => Just(Keys::Series),
    ];
    let filter = (names(), select(vec!["x", "y", "z"])).prop_map(|(keys, value)| {
        keys.into_iter().map(|key| Predicate::Key(key.into(), Test::Equals(value.into()))).collect()
    });
    let window = (select(vec![20, 60, 3_600]), select(vec![0, 0, 7, 60]));
    let functions =
        [SeriesFunction::Rate, SeriesFunction::Latest, SeriesFunction::OverTime(median)];
    let function = proptest::option::of(select(functions.to_vec()));
    let statistic = select(vec![Statistic::Sum, Statistic::Count, Statistic::Max, median]);
    (keys, filter, window, function, statistic).prop_map(
        |(keys, filter, (length, offset), per_series, statistic)| {
            let own_value = keys == Keys::Series && per_series.is_some();
            let measures = vec![if own_value { Statistic::Value } else { statistic }.into()];
            let window = Window::trailing(secs(length), secs(offset));
            Aggregation { keys, filter, window, per_series, measures, ..rate(&[], length) }
        },
    )
}

fn queries(count: std::ops::Range<usize>) -> impl Strategy<Value = Vec<Query>> {
    let timing = (select(vec![10, 15, 60]), select(vec![0, 0, 5]), select(vec![1, 61]));
    proptest::collection::vec((leaf(), timing), count).prop_map(|drawn| {
        let named = drawn.into_iter().enumerate();
        let declare = |(index, (leaf, (every, phase, points)))| Query {
            points,
            ..query(&format!("q{index}"), leaf, every, phase)
        };
        named.map(declare).collect()
    })
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn every_leaf_reads_a_view_that_serves_it(queries in queries(1..12), raw: bool) {
        let plan = plan(&queries, raw);
        let edges = if raw { Edges::FromRawData } else { Edges::Refused };
        for (position, query) in queries.iter().enumerate() {
            let (leaf, schedule) = &query.leaves[0];
            prop_assert_eq!(serves(view_of(&plan, position), leaf, *schedule, edges).err(), None);
        }
        prop_assert!(plan.optimality_gap <= 0.01);
    }

    #[test]
    fn order_changes_nothing(
        (queries, shuffled) in queries(1..12).prop_flat_map(|q| (Just(q.clone()), Just(q).prop_shuffle())),
        raw: bool,
    ) {
        let [first, second] = [queries, shuffled].map(|queries| {
            let mut plan = plan(&queries, raw);
            plan.queries.sort_by_key(|query| query.name.clone());
            plan
        });
        prop_assert_eq!(first, second);
    }

    #[test]
    fn a_duplicate_reads_its_twins_views(mut queries in queries(1..12), raw: bool) {
        queries.push(Query { name: "twin".into(), ..queries[0].clone() });
        let plan = plan(&queries, raw);
        prop_assert_eq!(&plan.queries[0].views, &plan.queries[queries.len() - 1].views);
    }

    #[test]
    fn a_plan_keeps_its_budget(queries in queries(1..8), raw: bool, budget_bits in 12..26) {
        let memory_budget = ByteSize::from_bytes(1_u64 << budget_bits);
        let deployment = Deployment { memory_budget, ..deployment(raw) };
        match panewise_planner::plan(&queries, &Statistics::default(), &deployment) {
            Ok(plan) => {
                prop_assert!(plan.memory_bytes <= memory_budget.bytes());
                prop_assert!(plan.queries.iter().all(|q| q.leaves[0].supply != Supply::Unavailable));
            }
            Err(error) => {
                let is_over_budget = matches!(error, PlanError::OverBudget { .. });
                prop_assert!(is_over_budget && !raw, "{}", error);
            }
        }
    }
}

#[test]
fn hundreds_of_queries_on_one_metric_share_views() {
    let queries = queries(300..301).new_tree(&mut TestRunner::new(config())).unwrap().current();
    let plan = plan(&queries, true);
    assert!(plan.queries.iter().all(|query| query.views.len() == 1));
    assert!(plan.views.len() < queries.len());
}
