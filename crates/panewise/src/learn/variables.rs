//! Which of a pattern's filters are a dashboard's variables, and worth keeping as keys.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use panewise_model::{Aggregation, Duration, Key, Predicate, Source, Test};
use panewise_planner::Statistics;
use regex::Regex;

use super::pattern::{Language, Pattern};

/// Work that someone waits for is worth this many times as much as work in the background.
const URGENCY: f64 = 8.0;
/// Sightings that come closer together than a dashboard refreshes are a burst, not a rate.
const QUICKEST_REFRESH: Duration = Duration::from_secs(10);

/// What Grafana puts for "All", of which lowering leaves no test.
static ANY_VALUE: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r#"([A-Za-z_][A-Za-z0-9_]*)\s*=~\s*["'`]\.[*+]["'`]"#).ok());

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Evidence {
    /// It picks some values, as a variable would, but always the same so far.
    Selects,
    TakesAny,
    Varied,
}

/// Takes the likeliest variables first, for as long as their values are few enough.
///
/// Between two reads, a view with `values` times the data takes in `values × interval` of it. Each
/// read then saves a scan of its whole range. Without `guesses`, a key must have been seen to vary.
pub fn choose(pattern: &Pattern, statistics: &Statistics, guesses: bool) -> BTreeSet<Key> {
    let (variants, earlier) = (pattern.variants.len().max(1), &pattern.lifting);
    let leaves = pattern.variants.values().next().map_or(&[][..], |variant| &variant.leaves);
    let window = |leaf: &Aggregation| {
        leaf.window.length_and_offset().map_or(f64::INFINITY, |(length, _)| length.secs_f64())
    };
    let scanned = pattern.rhythm.range.secs_f64() + leaves.iter().map(window).fold(0.0, f64::max);
    let interval = pattern.rhythm.interval().secs_f64();
    let most_values =
        URGENCY * scanned / interval.max(QUICKEST_REFRESH.secs_f64() / variants as f64);

    // An origin may find one value's rows by an index, and must scan its table for all of them.
    let is_costly = statistics.at_origin && pattern.language == Language::Sql;
    let mut keys = Vec::new();
    for (key, evidence) in evidence(pattern) {
        let known = leaves.iter().filter_map(|leaf| distinct(statistics, &leaf.source, &key)).max();
        let values = match evidence {
            Evidence::Varied if is_costly && !earlier.keys.contains(&key) => known,
            Evidence::Varied => known.or(Some(variants as u64)),
            _ => known.filter(|_| guesses && !is_costly),
        };
        keys.extend(values.map(|values| (evidence, earlier.keys.contains(&key), values, key)));
    }
    // Constants such as `mode="idle"` have fewer values than variables such as `namespace`.
    keys.sort_by_key(|(evidence, was_lifted, values, _)| {
        Reverse((*evidence, *was_lifted, *values))
    });

    let most_series = leaves.iter().map(|leaf| series(statistics, &leaf.source)).max();
    let (mut lifted, mut combinations) = (BTreeSet::new(), 1_u64);
    for (_, was_lifted, values, key) in keys {
        let more = combinations.saturating_mul(values).min(most_series.unwrap_or(u64::MAX));
        // A key that is lifted stays so through any ordinary change of the figures.
        let leeway = if was_lifted { 8.0 } else { 1.0 };
        if more <= combinations || more as f64 <= most_values * leeway {
            combinations = more.max(combinations);
            lifted.insert(key);
        }
    }
    lifted
}

fn evidence(pattern: &Pattern) -> BTreeMap<Key, Evidence> {
    let mut found = BTreeMap::new();
    let mut note = |key: &Key, evidence: Evidence| {
        let strongest = found.entry(key.clone()).or_insert(evidence);
        *strongest = evidence.max(*strongest);
    };
    let Some(first) = pattern.variants.values().next() else { return found };
    for variant in pattern.variants.values() {
        for (leaf, other) in variant.leaves.iter().zip(&first.leaves) {
            for (ours, theirs) in [(leaf, other), (other, leaf)] {
                let differs =
                    |own: &&Predicate| theirs.filter.predicates().all(|their| their != *own);
                let varied = ours.filter.predicates().filter(differs).flat_map(Predicate::keys);
                varied.for_each(|key| note(key, Evidence::Varied));
            }
            let selections = leaf.filter.predicates().filter(|predicate| selects(predicate));
            selections.flat_map(Predicate::keys).for_each(|key| note(key, Evidence::Selects));
        }
        let matchers = ANY_VALUE.iter().filter(|_| pattern.language == Language::Promql);
        for matcher in matchers.flat_map(|regex| regex.captures_iter(&variant.text)) {
            note(&Key::from(&matcher[1]), Evidence::TakesAny);
        }
    }
    found
}

fn selects(predicate: &Predicate) -> bool {
    match predicate {
        Predicate::Key(_, test) => matches!(test, Test::Equals(_) | Test::Matches(_)),
        // Such as `region IN (…)`.
        _ => predicate.keys().count() == 1,
    }
}

/// A label that a measured metric lacks has one value, the empty one.
fn distinct(statistics: &Statistics, source: &Source, key: &Key) -> Option<u64> {
    match source {
        Source::Table(name) => statistics.tables.get(name)?.distinct.get(key.as_str()).copied(),
        _ => {
            let metrics =
                source.metrics().filter_map(|name| statistics.metrics.statistics.get(name));
            metrics.map(|metric| metric.distinct.get(key.as_str()).copied().unwrap_or(1)).max()
        }
    }
}

fn series(statistics: &Statistics, source: &Source) -> u64 {
    let series =
        source.metrics().filter_map(|name| statistics.metrics.statistics.get(name)?.series);
    series.max().unwrap_or(u64::MAX)
}
