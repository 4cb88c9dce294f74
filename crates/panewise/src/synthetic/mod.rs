//! Generated metrics and events, and the dashboards that watch them, for the demo and benchmarks.

mod dashboard;
mod event_panels;
mod events;
mod fleet;
mod instance;
mod searches;

pub use dashboard::{PANEL_RANGE, PANELS, Panel, WARM_UP, dashboard_steps, dashboard_workload};
pub use event_panels::{
    EVENT_PANELS, EVENT_REFRESH, EventPanel, add_events, compare_rows, with_bounds,
};
pub use events::{CREATE_EVENTS, DAY, Events};
pub use fleet::{Fleet, SCRAPE_INTERVAL, Scrapes, Senders};
pub use searches::{SEARCH_PANELS, SearchPanel, add_searches, compare_searches};
