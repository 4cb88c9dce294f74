//! A lower bound on the cost of every solution, by dual ascent.
//!
//! Each client is given a charge. What the charge exceeds a link's cost by goes towards that
//! link's site. While no site collects more than it costs, no solution can cost less than the
//! sum of the charges. The memory budget is left out, which can only lower the bound.

use super::problem::{Client, Link, Problem};

/// Where every client got what it prefers, the bound is for solutions in which that holds.
pub(super) fn lower_bound(problem: &Problem, choices: &[Option<usize>]) -> f64 {
    let is_content = |(client, choice): (&Client, &Option<usize>)| {
        let mut preferred = client.links.iter().filter(|link| link.surcharge == 0.0);
        client.links.is_empty() || preferred.any(|link| Some(link.site) == *choice)
    };
    let all_content = problem.clients.iter().zip(choices).all(is_content);
    let mut ascents: Vec<_> =
        problem.clients.iter().map(|client| Ascent::new(client, all_content)).collect();

    let mut uncollected: Vec<_> = problem.sites.iter().map(|site| site.cost).collect();
    let mut rising: Vec<_> = ascents.iter_mut().collect();
    // Clients with few links go first, since they have the fewest sites to spread a charge over.
    rising.sort_by_key(|ascent| ascent.links.len());
    while !rising.is_empty() {
        rising.retain_mut(|ascent| ascent.rise(&mut uncollected));
    }
    ascents.iter().map(|ascent| ascent.charge).sum()
}

struct Ascent {
    /// Cheapest first.
    links: Vec<Link>,
    ceiling: f64,
    charge: f64,
}

impl Ascent {
    fn new(client: &Client, only_preferred: bool) -> Self {
        let mut links = client.links.clone();
        links.retain(|link| !only_preferred || link.surcharge == 0.0);
        links.sort_by(|left, right| left.cost.total_cmp(&right.cost));
        let scan = client.scan.filter(|_| !only_preferred || links.is_empty());
        Self { links, ceiling: scan.unwrap_or(f64::INFINITY), charge: 0.0 }
    }

    /// Raises the charge towards the cost of the next link. Returns whether it got there.
    fn rise(&mut self, uncollected: &mut [f64]) -> bool {
        let reached = self.links.partition_point(|link| link.cost <= self.charge);
        let (reached, ahead) = self.links.split_at(reached);
        let target = ahead.first().map_or(self.ceiling, |link| link.cost.min(self.ceiling));
        let room = reached.iter().map(|link| uncollected[link.site]).fold(f64::INFINITY, f64::min);
        let (wanted, rise) = (target - self.charge, room.min(target - self.charge));
        reached.iter().for_each(|link| uncollected[link.site] -= rise);
        self.charge = if rise < wanted { self.charge + rise } else { target };
        rise == wanted && target < self.ceiling
    }
}
