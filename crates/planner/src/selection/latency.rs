//! Divides each query's `max_latency` among its leaves.

use panewise_model::Duration;

use crate::PlanError;
use crate::eligibility::{Eligibility, Verdicts};
use crate::readers::Readers;

/// For each reader, the nanoseconds that a read may take: those of its fastest read, and an equal
/// part of the time that the query has to spare.
pub(super) fn limits(
    readers: &Readers<'_>,
    eligibility: &Eligibility,
) -> Result<Vec<f64>, PlanError> {
    let fastest: Vec<_> = eligibility.verdicts.iter().map(fastest_ns).collect();
    let mut limits = vec![f64::INFINITY; fastest.len()];
    for &position in &readers.by_name {
        let (query, leaves) = (&readers.queries[position], &readers.of_query[position]);
        let Some(limit) = query.max_latency.filter(|_| query.every.is_some()) else { continue };
        let needed: f64 = leaves.iter().map(|reader| fastest[*reader]).sum();
        let spare = limit.secs_f64() * 1e9 - needed;
        if spare < 0.0 {
            let fastest = Duration::from_millis((needed / 1e6).ceil() as i64);
            return Err(PlanError::TooSlow { query: query.name.clone(), limit, fastest });
        }
        for &reader in leaves {
            limits[reader] = limits[reader].min(fastest[reader] + spare / leaves.len() as f64);
        }
    }
    Ok(limits)
}

fn fastest_ns(verdicts: &Verdicts) -> f64 {
    let views = verdicts.offers.iter().map(|offer| offer.read_ns);
    views.reduce(f64::min).unwrap_or(verdicts.scan_ns)
}
