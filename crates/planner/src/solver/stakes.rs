//! What each open vertex is worth to its users. Most swaps can be ruled out by that, without a trial.

use super::graph::{Graph, Role, Supply};

/// Holds for one set of open vertices.
pub(super) struct Stakes {
    /// For each open vertex, what it would pay if its supplier closed.
    second_prices: Vec<f64>,
    /// For each, what closing it would save; mostly less than nothing.
    closing_savings: Vec<f64>,
    /// For each, the cost of the suppliers above it that serve nothing else.
    sole_suppliers: Vec<f64>,
    /// Scratch space, by vertex: what the vertex under trial adds to its closing saving.
    relief: Vec<Option<f64>>,
}

impl Stakes {
    pub fn new(
        graph: &Graph,
        is_open: &[bool],
        supplies: &[Supply],
        second_price: impl Fn(usize, usize) -> f64,
    ) -> Self {
        let count = supplies.len();
        let own_cost = |vertex: usize| graph.vertices[vertex].weight + supplies[vertex].0;
        let mut closing_savings = Vec::from_iter((0..count).map(own_cost));
        let (mut second_prices, mut users) = (vec![0.0; count], vec![0; count]);
        let supplied =
            || (0..count).filter_map(|it| Some((it, supplies[it].1.filter(|_| is_open[it])?)));
        for (user, supplier) in supplied() {
            second_prices[user] = second_price(user, supplier);
            closing_savings[supplier] -= second_prices[user] - supplies[user].0;
            users[supplier] += 1;
        }
        let mut sole_suppliers = vec![0.0; count];
        for (user, supplier) in supplied() {
            if users[supplier] == 1 && graph.vertices[user].role != Role::Terminal {
                sole_suppliers[user] = own_cost(supplier) + sole_suppliers[supplier];
            }
        }
        Self { second_prices, closing_savings, sole_suppliers, relief: vec![None; count] }
    }

    /// Given some open vertices' costs from a new supplier: about the most that it could save, and
    /// the vertices that it would make needless, in order.
    pub fn weigh(
        &mut self,
        offers: impl Iterator<Item = (usize, f64)>,
        supplies: &[Supply],
    ) -> (f64, Vec<usize>) {
        let (mut saving, mut rivals) = (0.0, Vec::new());
        for (user, cost) in offers {
            let (paid, supplier) = supplies[user];
            saving += (paid - cost).max(0.0);
            if let Some(rival) = supplier.filter(|_| cost < self.second_prices[user]) {
                *self.relief[rival].get_or_insert_with(|| {
                    rivals.push(rival);
                    0.0
                }) += self.second_prices[user] - cost.max(paid);
            }
        }
        rivals.retain(|rival| {
            let closing = self.closing_savings[*rival] + self.relief[*rival].take().unwrap_or(0.0);
            saving += if closing > 0.0 { closing + self.sole_suppliers[*rival] } else { 0.0 };
            closing > 0.0
        });
        rivals.sort_unstable();
        (saving, rivals)
    }
}
