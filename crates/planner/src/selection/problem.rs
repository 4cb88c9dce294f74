//! The selection problem in plain numbers. Every cost is in dollars a second.

use std::collections::{BTreeMap, HashMap};

use panewise_model::View;

use super::preference::Lifting;
use super::{latency, preference};
use crate::PlanError;
use crate::cost::Costs;
use crate::eligibility::Eligibility;
use crate::readers::Readers;

pub(super) struct Problem {
    /// One for each candidate.
    pub sites: Vec<Site>,
    /// One for each reader.
    pub clients: Vec<Client>,
    /// Sets of sites that share no client with any other set.
    pub components: Vec<Vec<usize>>,
    pub dollars_per_byte: f64,
}

pub(super) struct Site {
    pub cost: f64,
    pub bytes: u64,
    /// Only the largest among the open sites of a source counts.
    pub head_bytes: u64,
    pub source: usize,
    pub links: Vec<Link>,
}

impl Site {
    pub fn size(&self) -> u64 {
        self.bytes.saturating_add(self.head_bytes)
    }
}

#[derive(Clone, Copy)]
pub(super) struct Link {
    pub client: usize,
    pub site: usize,
    pub cost: f64,
    /// Added to the cost, in the search alone, if the client would prefer another link.
    pub surcharge: f64,
}

#[derive(Default)]
pub(super) struct Client {
    pub links: Vec<Link>,
    /// The cost of going without a view; `None` if it must have one.
    pub scan: Option<f64>,
    /// Exceeds the cost of a preferred view opened for this client alone. So the search takes a
    /// scan, or another link, only where the memory budget forces it to.
    pub surcharge: f64,
}

impl Problem {
    pub fn new(
        readers: &Readers<'_>,
        candidates: &[View],
        eligibility: &Eligibility,
        costs: Costs<'_>,
    ) -> Result<Self, PlanError> {
        let mut sources = HashMap::new();
        let sites = candidates.iter().zip(&eligibility.upkeep).map(|(view, upkeep)| {
            let next = sources.len();
            Site {
                cost: costs.dollars(upkeep.ns_per_second, upkeep.bytes),
                bytes: upkeep.bytes as u64,
                head_bytes: upkeep.head_bytes as u64,
                source: *sources.entry(&view.source).or_insert(next),
                links: Vec::new(),
            }
        });
        let mut problem = Self {
            sites: sites.collect(),
            clients: Vec::new(),
            components: Vec::new(),
            dollars_per_byte: costs.dollars(0.0, 1.0),
        };

        let limits = latency::limits(readers, eligibility)?;
        let liftings = preference::liftings(&readers.distinct);
        for (index, reader) in readers.distinct.iter().enumerate() {
            let (verdicts, limit) = (&eligibility.verdicts[index], limits[index]);
            let dollars = |read_ns| costs.dollars(read_ns * reader.reads_per_second, 0.0);
            let offers = verdicts.offers.iter().filter(|o| reader.repeats() && o.read_ns <= limit);
            let links = offers.map(|offer| {
                let (site, cost) = (offer.candidate, dollars(offer.read_ns));
                Link { client: index, site, cost, surcharge: 0.0 }
            });
            let mut client = Client { links: links.collect(), ..Client::default() };
            if client.links.is_empty() || (verdicts.can_scan && verdicts.scan_ns <= limit) {
                client.scan = Some(dollars(verdicts.scan_ns));
            }
            client.prefer(&liftings[index], candidates, &problem.sites);
            client.links.iter().for_each(|link| problem.sites[link.site].links.push(*link));
            problem.clients.push(client);
        }
        problem.drop_dominated();
        problem.split();
        Ok(problem)
    }

    /// Unlinks each site for which another serves the same clients and is no worse in any way.
    fn drop_dominated(&mut self) {
        let mut rivals = BTreeMap::<Vec<usize>, Vec<usize>>::new();
        for (index, site) in self.sites.iter().enumerate().filter(|(_, s)| !s.links.is_empty()) {
            rivals
                .entry(site.links.iter().map(|link| link.client).collect())
                .or_default()
                .push(index);
        }
        for mut rivals in rivals.into_values() {
            rivals.sort_by(|a, b| self.sites[*a].cost.total_cmp(&self.sites[*b].cost));
            let mut kept: Vec<usize> = Vec::new();
            for site in rivals {
                if kept.iter().any(|cheaper| dominates(&self.sites[*cheaper], &self.sites[site])) {
                    self.sites[site].links.clear();
                } else {
                    kept.push(site);
                }
            }
        }
        for client in &mut self.clients {
            client.links.retain(|link| !self.sites[link.site].links.is_empty());
        }
    }

    fn split(&mut self) {
        let mut site_seen: Vec<_> = self.sites.iter().map(|site| site.links.is_empty()).collect();
        let mut client_seen = vec![false; self.clients.len()];
        let first_visit = |seen: &mut bool| !std::mem::replace(seen, true);
        for start in 0..self.sites.len() {
            if !first_visit(&mut site_seen[start]) {
                continue;
            }
            let (mut component, mut pending) = (Vec::new(), vec![start]);
            while let Some(site) = pending.pop() {
                component.push(site);
                for link in &self.sites[site].links {
                    if first_visit(&mut client_seen[link.client]) {
                        let sites = self.clients[link.client].links.iter().map(|link| link.site);
                        pending.extend(sites.filter(|site| first_visit(&mut site_seen[*site])));
                    }
                }
            }
            component.sort_unstable();
            self.components.push(component);
        }
    }
}

impl Client {
    /// Prefers any view to a scan, and a lifted view to any other if it costs little enough.
    fn prefer(&mut self, lifting: &Lifting<'_>, candidates: &[View], sites: &[Site]) {
        let alone = |link: &Link| sites[link.site].cost + link.cost;
        let is_lifted = |link: &Link| lifting.is_done_by(&candidates[link.site]);
        let Some(cheapest) = self.links.iter().map(alone).reduce(f64::min) else { return };
        let lifted = self.links.iter().filter(|link| is_lifted(link)).map(alone).reduce(f64::min);
        let lifted = lifted.filter(|cost| *cost <= cheapest * lifting.most_cost_ratio);
        self.surcharge = 2.0 * lifted.unwrap_or(cheapest);
        for link in self.links.iter_mut().filter(|link| lifted.is_some() && !is_lifted(link)) {
            link.surcharge = self.surcharge;
        }
    }
}

fn dominates(cheaper: &Site, other: &Site) -> bool {
    let no_worse = |(a, b): (&Link, &Link)| a.cost <= b.cost && a.surcharge <= b.surcharge;
    cheaper.bytes <= other.bytes
        && cheaper.head_bytes <= other.head_bytes
        && cheaper.links.iter().zip(&other.links).all(no_worse)
}
