//! What is served equals the origin's own answer.

use rand::prelude::*;

use crate::rig::Rig;

/// Whole values, so that sums do not depend on their order.
async fn with_data(seed: u64) -> Rig {
    let (rig, random) = (Rig::new().await, &mut StdRng::seed_from_u64(seed));
    for pod in 0..8 {
        let (name, ns, zone) = (pod.to_string(), (pod % 2).to_string(), (pod % 3).to_string());
        let born = random.random_range(-70..-10);
        let life = (born..born + random.random_range(30..90)).map(|scrape| scrape * 15 + pod);
        let labels = [("__name__", "m"), ("pod", &name), ("ns", &ns), ("zone", &zone)];
        rig.origin
            .write(&labels, life.clone().map(|secs| (secs, random.random_range(-9..99).into())));
        rig.origin.write(
            &[("__name__", "owner"), ("pod", &name), ("team", &zone)],
            life.map(|secs| (secs, 1.0)),
        );
    }
    rig
}

#[tokio::test(flavor = "multi_thread")]
async fn finer_views_answer_every_value_of_a_variable_as_the_origin_does() {
    let queries = [
        r#"sum by (zone) (m{ns="0"})"#,
        r#"avg without (pod) (max_over_time(m{ns="0"}[1m]))"#,
        r#"avg(m{ns="0"} offset 2m)"#,
        r#"count(changes(m{ns="0"}[2m])) / min(m)"#,
        r#"sum by (zone) (count_over_time(m{ns="0"}[45s]))"#,
        r#"max by (team) (m{ns="0"} * on (pod) group_left (team) owner)"#,
        r#"max_over_time(sum(m{ns="0"})[2m:30s]) or vector(0)"#,
        r#"quantile_over_time(0.5, m{ns="0"}[1m])"#,
    ];
    for seed in 0..3 {
        let rig = with_data(seed).await;
        rig.plan(&queries, &["zone"]);
        rig.learn(&queries).await;
        for value in [r#"="0""#, r#"="1""#, r#"=~"0|1""#] {
            rig.wait(7).await;
            for query in queries.map(|query| query.replace(r#"="0""#, value)) {
                assert_eq!(rig.served(&query).await, rig.expected(&query), "{seed}: {query}");
            }
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_finished_value_is_never_rolled_up() {
    let (rig, query) = (with_data(1).await, "quantile by (ns) (0.5, m)");
    rig.plan(&[query], &["zone"]);
    rig.learn(&[query]).await;
    assert_eq!(rig.served(query).await, None);
    // With no view that fits, the query itself is recorded.
    rig.wait(16).await;
    assert_eq!(rig.served(query).await, rig.expected(query));
}

#[tokio::test(flavor = "multi_thread")]
async fn another_engine_evaluates_the_remainder_itself() {
    let (rig, query) = (with_data(2).await, r#"sum(m{ns="0"}) / 2"#);
    *rig.origin.build.lock().unwrap() = r#"{"data":{"version":"2.24.0"}}"#;
    rig.plan(&[query], &[]);
    rig.learn(&[query]).await;
    assert_eq!(rig.served(query).await, rig.expected(query));
    assert_eq!(rig.served(&query.replace('0', "1")).await, None);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_query_that_depends_on_its_range_is_never_recorded_whole() {
    let (rig, query) = (with_data(3).await, "sum_over_time(sum(m)[2m:] @ end())");
    rig.learn(&[query]).await;
    rig.wait(20).await;
    assert_eq!((rig.served(query).await, rig.origin.ranges()), (None, 0));
}
