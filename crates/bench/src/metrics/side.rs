//! The systems that the benchmark compares, and how each is started and asked.

use anyhow::Result;
use panewise::synthetic::{Panel, dashboard_workload};

use super::recording::recorded_name;
use crate::programs::Programs;
use crate::system::System;

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Side {
    /// Prometheus
    Prometheus,
    /// Prometheus reading one recorded series for each series of a panel
    Rules,
    /// VictoriaMetrics, cold and warm
    Victoria,
    /// Panewise with an empty workload
    NoViews,
    /// Panewise with the dashboard as its workload
    Panewise,
}

/// One way of asking a side, and so one column of timings.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Mode {
    pub name: &'static str,
    pub params: &'static [(&'static str, &'static str)],
}

pub const PROMETHEUS: Mode = Mode { name: "Prometheus", params: &[] };
pub const RULES: Mode = Mode { name: "rules", params: &[] };
pub const VICTORIA_COLD: Mode = Mode { name: "VM cold", params: &[("nocache", "1")] };
pub const VICTORIA_WARM: Mode = Mode { name: "VM warm", params: &[] };
pub const NO_VIEWS: Mode = Mode { name: "no views", params: &[] };
pub const PANEWISE: Mode = Mode { name: "Panewise", params: &[] };

impl Side {
    /// The first to run is the reference for the others, so the most trusted lead.
    pub const IN_ORDER: [Self; 5] =
        [Self::Prometheus, Self::Rules, Self::NoViews, Self::Panewise, Self::Victoria];

    pub fn name(self) -> &'static str {
        match self {
            Self::Prometheus => "Prometheus",
            Self::Rules => "Prometheus, recorded",
            Self::Victoria => "VictoriaMetrics",
            Self::NoViews => "Panewise, no views",
            Self::Panewise => "Panewise",
        }
    }

    pub fn start(self, programs: &Programs) -> Result<System> {
        match self {
            Self::Prometheus | Self::Rules => System::prometheus(programs, ""),
            Self::Victoria => System::victoria_metrics(programs),
            Self::NoViews => System::panewise(programs, ""),
            Self::Panewise => System::panewise(programs, &dashboard_workload()),
        }
    }

    pub fn modes(self) -> &'static [Mode] {
        match self {
            Self::Prometheus => &[PROMETHEUS],
            Self::Rules => &[RULES],
            Self::Victoria => &[VICTORIA_COLD, VICTORIA_WARM],
            Self::NoViews => &[NO_VIEWS],
            Self::Panewise => &[PANEWISE],
        }
    }

    pub fn promql(self, panel: &Panel) -> String {
        if self == Self::Rules { recorded_name(panel) } else { panel.promql.to_owned() }
    }

    /// Whether it has Prometheus's semantics. VictoriaMetrics defines `rate` in its own way.
    pub fn is_exact(self) -> bool {
        self != Self::Victoria
    }
}
