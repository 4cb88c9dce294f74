//! The solver against enumeration, on random graphs and on those of small workloads.

use panewise_model::workload::{ByteSize, Deployment};
use panewise_model::*;
use panewise_planner::solver::{Arc, Graph, Problem, Role, Vertex};
use panewise_planner::{Query, Stages};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{select, subsequence};

use crate::build::*;
use crate::properties::config;
use crate::tables::{recent, table_statistics};

/// The least cost of the solutions within the budget, by trying every supplier of every vertex.
fn enumerate(problem: &Problem) -> f64 {
    fn rest(problem: &Problem, needed: &mut [u32], before: usize, bytes: f64) -> f64 {
        let mut vertices = problem.graph.vertices[..before].iter();
        let Some(vertex) = vertices.rfind(|it| it.role == Role::Terminal || needed[it.id] > 0)
        else {
            return if bytes <= problem.budget { 0.0 } else { f64::INFINITY };
        };
        let (bytes, mut least) = (bytes + problem.bytes[vertex.id], f64::INFINITY);
        if vertex.direct.is_finite() {
            least = vertex.direct + rest(problem, needed, vertex.id, bytes);
        }
        for arc in &vertex.arcs {
            needed[arc.from] += 1;
            least = least.min(arc.cost + rest(problem, needed, vertex.id, bytes));
            needed[arc.from] -= 1;
        }
        vertex.weight + least
    }
    rest(problem, &mut vec![0; problem.bytes.len()], problem.bytes.len(), 0.0)
}

/// The same by trying every set of open vertices, which suits few of those and many terminals.
fn enumerate_subsets(problem: &Problem, optional: usize) -> f64 {
    let cost = |subset: u32| {
        let is_open: Vec<_> =
            (0..problem.bytes.len()).map(|v| v >= optional || subset >> v & 1 == 1).collect();
        let open = || problem.graph.vertices.iter().filter(|vertex| is_open[vertex.id]);
        let supply = |vertex: &Vertex| {
            let arcs = vertex.arcs.iter().filter(|arc| is_open[arc.from]);
            arcs.fold(vertex.direct, |least, arc| least.min(arc.cost))
        };
        let fits = open().map(|vertex| problem.bytes[vertex.id]).sum::<f64>() <= problem.budget;
        if fits { open().map(|vertex| vertex.weight + supply(vertex)).sum() } else { f64::INFINITY }
    };
    (0..1 << optional).map(cost).fold(f64::INFINITY, f64::min)
}

const OPTIONAL: usize = 9;

/// Costs are small whole numbers, so that ties are common.
fn graphs() -> impl Strategy<Value = Problem> {
    let cost = |most: u32| (0..most).prop_map(f64::from);
    let arcs = vec(proptest::option::weighted(0.35, cost(8)), OPTIONAL);
    let vertex = (cost(20), proptest::option::weighted(0.8, cost(60)), arcs, cost(10));
    (vec(vertex, OPTIONAL + 1..OPTIONAL + 16), cost(50)).prop_map(|(drawn, budget)| {
        let mut problem = Problem { graph: Graph::default(), bytes: Vec::new(), budget };
        for (id, (weight, direct, arcs, bytes)) in drawn.into_iter().enumerate() {
            let arcs = (0..id).zip(arcs).filter_map(|(from, cost)| Some(Arc { from, cost: cost? }));
            let mut arcs: Vec<_> = arcs.collect();
            arcs.sort_by(|a, b| a.cost.total_cmp(&b.cost));
            let (role, weight, bytes) = if id < OPTIONAL {
                (Role::Optional, weight, bytes)
            } else {
                (Role::Terminal, 0.0, 0.0)
            };
            let direct = direct.unwrap_or(f64::INFINITY);
            problem.graph.vertices.push(Vertex { id, role, weight, direct, arcs });
            problem.bytes.push(bytes);
        }
        problem
    })
}

fn is_close(a: f64, b: f64) -> bool {
    (a - b).abs() <= 1e-9 * a.max(b)
}

const ERRORS: [f64; 4] = [0.1, 0.05, 0.02, 0.005];

/// A sketch over a table, with the position of its error in [`ERRORS`].
fn sketch(name: usize, (keys, window, every, statistic, error): &Sketch) -> Query {
    let accuracy = Accuracy::Relative { error: ERRORS[*error].into(), failure_probability: None };
    let measures = vec![Measure { statistic: *statistic, input: Some("x".into()), accuracy }];
    query(&format!("q{name}"), Aggregation { measures, ..recent(keys, *window) }, *every, 0)
}

type Sketch = (Vec<&'static str>, i64, i64, Statistic, usize);

fn sketches() -> impl Strategy<Value = Vec<Sketch>> {
    let statistics =
        vec![Statistic::Distinct, Statistic::Distinct, Statistic::Quantile(0.9.into())];
    let keys = subsequence(vec!["a", "b", "c"], 0..=3);
    vec(
        (keys, select(vec![300, 3_600]), select(vec![10, 60]), select(statistics), 0..3_usize),
        1..5,
    )
}

fn sketch_queries(drawn: &[Sketch]) -> Vec<Query> {
    drawn.iter().enumerate().map(|(name, drawn)| sketch(name, drawn)).collect()
}

fn ample(raw_data_retained: bool) -> Deployment {
    Deployment { memory_budget: ByteSize::from_bytes(u64::MAX), ..deployment(raw_data_retained) }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 300, ..config() })]

    #[test]
    fn small_graphs_are_solved_exactly(problem in graphs()) {
        let least = enumerate_subsets(&problem, OPTIONAL);
        match problem.solve(&|found| found.cost).filter(|solution| solution.bytes <= problem.budget) {
            Some(solution) => {
                prop_assert_eq!(solution.cost, least);
                prop_assert!(is_close(solution.lower_bound, least), "{:?}", solution);
            }
            None => prop_assert_eq!(least, f64::INFINITY),
        }
    }
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn small_workloads_equal_brute_force(drawn in sketches(), share in 0.5..1.2) {
        let (queries, statistics) = (sketch_queries(&drawn), table_statistics());
        let wanted = panewise_planner::plan(&queries, &statistics, &ample(false)).unwrap().memory_bytes;
        let memory_budget = ByteSize::from_bytes((wanted as f64 * share) as u64);
        let (tight, ample) = (Deployment { memory_budget, ..deployment(false) }, ample(false));
        let stages = Stages::run(&queries, &statistics, &ample, &[]).unwrap();
        let least = enumerate(&Problem { budget: memory_budget.bytes() as f64, ..stages.problem().clone() });
        match panewise_planner::plan(&queries, &statistics, &tight) {
            Ok(plan) => {
                prop_assert!(is_close(plan.cost_per_second, least), "{} for {}", plan.cost_per_second, least);
                prop_assert_eq!(plan.optimality_gap, 0.0);
            }
            Err(_) => prop_assert_eq!(least, f64::INFINITY),
        }
    }

    #[test]
    fn a_tighter_target_is_never_cheaper(mut drawn in sketches(), raw: bool) {
        let cost = |drawn: &[Sketch]| {
            let plan = panewise_planner::plan(&sketch_queries(drawn), &table_statistics(), &ample(raw)).unwrap();
            assert_eq!(plan.optimality_gap, 0.0);
            plan.cost_per_second
        };
        let loose = cost(&drawn);
        drawn[0].4 += 1;
        prop_assert!(cost(&drawn) >= loose * (1.0 - 1e-9), "{} for {}", cost(&drawn), loose);
    }
}
