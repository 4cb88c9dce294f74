//! Greedy selection, improved by local search.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap};

use super::problem::{Link, Problem};

/// Bounds the time. Most components stop improving after one or two.
const MOST_PASSES: usize = 6;
/// Savings below this share of a site's cost are taken for rounding.
const TOLERANCE: f64 = 1e-9;

/// A set of open sites. Each client uses the cheapest one that it has a link to.
pub(super) struct Search<'a> {
    problem: &'a Problem,
    /// Each site's cost, with its memory at the price that this search was given.
    weights: Vec<f64>,
    /// What each client pays with no site. For one that must have a site, enough to open one.
    fallbacks: Vec<f64>,
    budget: u64,
    is_open: Vec<bool>,
    /// For each client, its open sites and their prices, cheapest first.
    reachable: Vec<Vec<(f64, usize)>>,
    /// How many clients that must have a site have none.
    stranded: usize,
    memory: Memory,
    /// The sites toggled by the move under trial, and what that has added to the total cost.
    toggled: Vec<usize>,
    change: f64,
}

fn price(link: &Link) -> f64 {
    link.cost + link.surcharge
}

impl<'a> Search<'a> {
    /// Ignores the budget, but charges `memory_markup` times the price of memory on top.
    pub fn solve(problem: &'a Problem, memory_markup: f64) -> Self {
        let mut search = Self::closed(problem, memory_markup);
        problem.components.iter().for_each(|component| search.improve(component));
        search
    }

    /// Goes on from this solution at true prices, without leaving the budget.
    pub fn refill(self, budget: u64) -> Self {
        let problem = self.problem;
        let mut search = Self { budget, ..Self::closed(problem, 0.0) };
        (0..problem.sites.len()).filter(|s| self.is_open[*s]).for_each(|s| search.toggle(s));
        // The components compete for the budget.
        search.improve(&problem.components.concat());
        search
    }

    pub fn memory_bytes(&self) -> u64 {
        u64::try_from(self.memory.bytes).unwrap_or(u64::MAX)
    }

    pub fn choice(&self, client: usize) -> Option<usize> {
        let &(price, site) = self.reachable[client].first()?;
        let must = self.problem.clients[client].scan.is_none();
        (must || price < self.fallbacks[client]).then_some(site)
    }

    fn closed(problem: &'a Problem, memory_markup: f64) -> Self {
        let markup = memory_markup * problem.dollars_per_byte;
        let weights: Vec<_> =
            problem.sites.iter().map(|site| site.cost + markup * site.size() as f64).collect();
        let fallbacks = problem.clients.iter().map(|client| {
            let alone = client.links.iter().map(|link| weights[link.site] + price(link));
            let scan = client.scan.map(|cost| cost + client.surcharge);
            scan.unwrap_or_else(|| 2.0 * alone.fold(f64::INFINITY, f64::min))
        });
        Self {
            problem,
            fallbacks: fallbacks.collect(),
            weights,
            budget: u64::MAX,
            is_open: vec![false; problem.sites.len()],
            reachable: vec![Vec::new(); problem.clients.len()],
            stranded: problem.clients.iter().filter(|client| client.scan.is_none()).count(),
            memory: Memory::default(),
            toggled: Vec::new(),
            change: 0.0,
        }
    }

    fn improve(&mut self, sites: &[usize]) {
        self.open_greedily(sites.iter().copied());
        for _ in 0..MOST_PASSES {
            if sites.iter().filter(|site| self.try_move(**site)).count() == 0 {
                break;
            }
            self.open_greedily(sites.iter().copied());
        }
    }

    /// Opens the site that saves the most until none saves anything. Opening one never raises
    /// another's saving, so a saving is recomputed only when it reaches the top.
    fn open_greedily(&mut self, sites: impl Iterator<Item = usize>) {
        // Positive floats are ordered as their bits are.
        let entry = |search: &Self, site: usize| {
            let saving = search.saving_if_opened(site);
            let worthwhile = !search.is_open[site] && saving > search.weights[site] * TOLERANCE;
            worthwhile.then_some((saving.to_bits(), Reverse(site)))
        };
        let mut queue: BinaryHeap<_> = sites.filter_map(|site| entry(self, site)).collect();
        while let Some((_, Reverse(site))) = queue.pop() {
            let Some(fresh) = entry(self, site) else { continue };
            if queue.peek().is_some_and(|next| *next > fresh) {
                queue.push(fresh);
                continue;
            }
            self.toggle(site);
            if self.memory_bytes() > self.budget {
                self.toggle(site);
            }
        }
    }

    /// Opens a site in place of those that it makes needless, or closes one and opens others for
    /// its clients. The move stands if it saves something and breaks no constraint.
    fn try_move(&mut self, site: usize) -> bool {
        let (problem, stranded) = (self.problem, self.stranded);
        let links = problem.sites[site].links.iter();
        self.toggled.clear();
        self.change = 0.0;
        if self.is_open[site] {
            let users = links.filter(|link| self.choice(link.client) == Some(site));
            let others = users.flat_map(|link| &problem.clients[link.client].links);
            let others: BTreeSet<_> = others.map(|link| link.site).collect();
            self.toggle(site);
            self.open_greedily(others.into_iter().filter(|other| *other != site));
        } else {
            let used: BTreeSet<_> = links.filter_map(|link| self.choice(link.client)).collect();
            self.toggle(site);
            for other in used {
                if self.saving_if_closed(other) > 0.0 {
                    self.toggle(other);
                }
            }
        }
        let stands = self.change < -self.weights[site] * TOLERANCE
            && self.stranded <= stranded
            && self.memory_bytes() <= self.budget;
        if !stands {
            std::mem::take(&mut self.toggled).into_iter().for_each(|site| self.toggle(site));
        }
        stands
    }

    /// What a client pays if its `skipped` cheapest sites are closed.
    fn paid(&self, client: usize, skipped: usize) -> f64 {
        let fallback = self.fallbacks[client];
        self.reachable[client].get(skipped).map_or(fallback, |(price, _)| price.min(fallback))
    }

    fn saving_if_opened(&self, site: usize) -> f64 {
        let links = self.problem.sites[site].links.iter();
        let saved = links.map(|link| (self.paid(link.client, 0) - price(link)).max(0.0));
        saved.sum::<f64>() - self.weights[site]
    }

    fn saving_if_closed(&self, site: usize) -> f64 {
        let clients = self.problem.sites[site].links.iter().map(|link| link.client);
        let users = clients.filter(|client| self.reachable[*client][0].1 == site);
        self.weights[site] - users.map(|c| self.paid(c, 1) - self.paid(c, 0)).sum::<f64>()
    }

    fn toggle(&mut self, site: usize) {
        let (problem, opens) = (self.problem, !self.is_open[site]);
        self.change -=
            if opens { self.saving_if_opened(site) } else { self.saving_if_closed(site) };
        self.toggled.push(site);
        self.is_open[site] = opens;
        self.memory.toggle(problem, site, opens);
        for link in &problem.sites[site].links {
            let must = problem.clients[link.client].scan.is_none();
            let (reachable, entry) = (&mut self.reachable[link.client], (price(link), site));
            self.stranded -= usize::from(must && reachable.is_empty());
            let position = reachable.partition_point(|other| *other < entry);
            if opens {
                reachable.insert(position, entry);
            } else {
                reachable.remove(position);
            }
            self.stranded += usize::from(must && reachable.is_empty());
        }
    }
}

/// The bytes of the open sites, with the head of each source counted once.
#[derive(Default)]
struct Memory {
    bytes: u128,
    /// Source, head bytes and site.
    heads: BTreeSet<(usize, u64, usize)>,
}

impl Memory {
    fn toggle(&mut self, problem: &Problem, index: usize, opens: bool) {
        let site = &problem.sites[index];
        self.bytes -= self.head(site.source);
        if opens {
            self.bytes += u128::from(site.bytes);
            self.heads.insert((site.source, site.head_bytes, index));
        } else {
            self.bytes -= u128::from(site.bytes);
            self.heads.remove(&(site.source, site.head_bytes, index));
        }
        self.bytes += self.head(site.source);
    }

    fn head(&self, source: usize) -> u128 {
        let largest = self.heads.range((source, 0, 0)..(source + 1, 0, 0)).next_back();
        largest.map_or(0, |(_, bytes, _)| u128::from(*bytes))
    }
}
