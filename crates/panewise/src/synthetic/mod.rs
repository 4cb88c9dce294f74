//! A generated fleet of services and the dashboard that watches it, for the demo and benchmarks.

mod dashboard;
mod fleet;
mod instance;

pub use dashboard::{PANEL_RANGE, PANELS, Panel, WARM_UP, dashboard_steps, dashboard_workload};
pub use fleet::{Fleet, SCRAPE_INTERVAL, Scrapes};
