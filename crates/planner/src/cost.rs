//! What keeping a view and reading a leaf are estimated to cost, in nanoseconds, bytes and dollars.

mod cell;
mod read;
pub mod units;
mod upkeep;

use panewise_model::workload::{CostModel, Deployment};

use crate::statistics::Statistics;
pub(crate) use upkeep::{Footprint, Upkeep};

const GIB: f64 = (1_u64 << 30) as f64;

#[derive(Clone, Copy)]
pub(crate) struct Costs<'a> {
    pub statistics: &'a Statistics,
    pub deployment: &'a Deployment,
    /// In dollars a second.
    vcpu: f64,
    memory_gib: f64,
    disk_gib: f64,
}

impl<'a> Costs<'a> {
    pub fn new(statistics: &'a Statistics, deployment: &'a Deployment) -> Self {
        let (vcpu, memory_gib, disk_gib) = match deployment.cost_model {
            CostModel::AwsFargateUsEast1 => (1.1244e-5, 1.235e-6, 3.08e-8),
        };
        let prices = deployment.prices;
        Self {
            statistics,
            deployment,
            vcpu: prices.vcpu.unwrap_or(vcpu),
            memory_gib: prices.memory_gib.unwrap_or(memory_gib),
            disk_gib: prices.disk_gib.unwrap_or(disk_gib),
        }
    }

    /// This and the next two are in dollars a second.
    pub fn of_cpu(self, ns_per_second: f64) -> f64 {
        ns_per_second / 1e9 * self.vcpu
    }

    pub fn of_memory(self, bytes: f64) -> f64 {
        bytes / GIB * self.memory_gib
    }

    pub fn of_disk(self, bytes: f64) -> f64 {
        bytes / GIB * self.disk_gib
    }

    pub fn of(self, load: Load) -> f64 {
        self.of_cpu(load.ns_per_second)
            + self.of_memory(load.memory_bytes)
            + self.of_disk(load.disk_bytes)
    }
}

/// A steady use of the machine.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Load {
    pub ns_per_second: f64,
    pub memory_bytes: f64,
    pub disk_bytes: f64,
}

impl std::ops::Add for Load {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            ns_per_second: self.ns_per_second + other.ns_per_second,
            memory_bytes: self.memory_bytes + other.memory_bytes,
            disk_bytes: self.disk_bytes + other.disk_bytes,
        }
    }
}

/// How many of some equally likely values turn up in so many draws.
fn seen(values: f64, draws: f64) -> f64 {
    if values.is_finite() { values * -(-draws / values).exp_m1() } else { draws }
}
