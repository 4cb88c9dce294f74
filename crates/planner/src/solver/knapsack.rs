//! Takes one item from each group within a budget, greedily by what a byte saves.

use std::rc::Rc;

/// A solution of one part of the graph.
pub(super) struct Item {
    pub cost: f64,
    pub bytes: f64,
    /// Sorted ids.
    pub opened: Vec<usize>,
}

/// Over the budget only if the leanest items are.
pub(super) struct Packing {
    /// One from each group.
    pub items: Vec<Rc<Item>>,
    pub cost: f64,
    pub bytes: f64,
    /// The least cost if a share of an item could be taken.
    pub fractional_cost: f64,
    pub left_out: Option<LeftOut>,
}

/// The first exchange of an item for a larger one that did not fit.
pub(super) struct LeftOut {
    pub group: usize,
    /// What it would have saved, a byte.
    pub price: f64,
    /// The vertices that only the larger item opens.
    pub added: Vec<usize>,
}

/// No group is empty.
pub(super) fn pack<'a>(groups: impl Iterator<Item = &'a [Rc<Item>]>, budget: f64) -> Packing {
    let groups: Vec<_> = groups.collect();
    let hulls: Vec<_> = groups.iter().map(|items| hull(items)).collect();
    let mut exchanges = Vec::new();
    for (group, hull) in hulls.iter().enumerate() {
        exchanges.extend(
            hull.windows(2).map(|pair| (saving_per_byte(pair[0], pair[1]), group, pair[1])),
        );
    }
    exchanges.sort_by(|a, b| b.0.total_cmp(&a.0));

    let items: Vec<_> = hulls.iter().map(|hull| Rc::clone(hull[0])).collect();
    let (cost, bytes) = items.iter().fold((0.0, 0.0), |sum, i| (sum.0 + i.cost, sum.1 + i.bytes));
    let mut packing = Packing { items, cost, bytes, fractional_cost: cost, left_out: None };
    if bytes > budget {
        return packing;
    }
    for (price, group, larger) in exchanges {
        let (taken, room) = (Rc::clone(&packing.items[group]), budget - packing.bytes);
        let fitted = packing.exchange(group, larger, budget);
        if packing.left_out.is_none() {
            packing.fractional_cost = packing.cost - if fitted { 0.0 } else { price * room };
            let added = larger.opened.iter().filter(|id| taken.opened.binary_search(id).is_err());
            packing.left_out =
                (!fitted).then(|| LeftOut { group, price, added: added.copied().collect() });
        }
    }
    // What room is left may suit an item that is off the hull.
    for (group, items) in groups.iter().enumerate() {
        items.iter().for_each(|item| _ = packing.exchange(group, item, budget));
    }
    packing.cost = packing.items.iter().map(|item| item.cost).sum();
    packing
}

impl Packing {
    /// Only if the item is cheaper, and fits.
    fn exchange(&mut self, group: usize, item: &Rc<Item>, budget: f64) -> bool {
        let taken = &mut self.items[group];
        let bytes = self.bytes - taken.bytes + item.bytes;
        let is_better = item.cost < taken.cost && bytes <= budget;
        if is_better {
            (self.cost, self.bytes) = (self.cost - taken.cost + item.cost, bytes);
            *taken = Rc::clone(item);
        }
        is_better
    }
}

fn saving_per_byte(smaller: &Item, larger: &Item) -> f64 {
    (smaller.cost - larger.cost) / (larger.bytes - smaller.bytes)
}

/// The items that are the best at some price of bytes, leanest first.
fn hull(items: &[Rc<Item>]) -> Vec<&Rc<Item>> {
    let mut sorted: Vec<_> = items.iter().collect();
    sorted.sort_by(|a, b| a.bytes.total_cmp(&b.bytes).then(a.cost.total_cmp(&b.cost)));
    let mut hull = Vec::<&Rc<Item>>::new();
    for item in sorted {
        if hull.last().is_none_or(|last| item.cost < last.cost) {
            while let [.., before, last] = hull[..]
                && saving_per_byte(before, last) <= saving_per_byte(last, item)
            {
                hull.pop();
            }
            hull.push(item);
        }
    }
    hull
}
