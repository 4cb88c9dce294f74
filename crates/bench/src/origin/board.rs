//! A dashboard, and its loads as Grafana would send them.

use std::time::Duration as Elapsed;

use anyhow::{Context, Result, ensure};
use panewise::answer::{Answer, TOLERANCE};
use panewise::synthetic::{PANEL_RANGE, PANELS, SCRAPE_INTERVAL};
use panewise_engine::{Clock, SystemClock};
use panewise_model::{Duration, Grid, Steps, Timestamp};

use super::Args;
use super::live::Live;
use crate::client::Client;
use crate::kubernetes::page::{self, Namespaces};

#[derive(Clone)]
pub struct Panel {
    pub name: String,
    pub promql: String,
    /// With its step; `None` for an instant query.
    range: Option<(Duration, Duration)>,
}

#[derive(Clone)]
pub struct Board(pub Vec<Panel>);

pub struct Load {
    pub times: Vec<Elapsed>,
    /// The range panels that the origin answered.
    pub forwarded: Vec<String>,
}

impl Panel {
    fn steps(&self, now: Timestamp) -> Steps {
        self.range.map_or(Steps::at(now), |(range, step)| {
            let grid = Grid::new(step, Duration::ZERO);
            Steps::between(grid.floor(now - range), grid.floor(now), step)
        })
    }
}

impl Board {
    pub fn of(args: &Args) -> Result<Self> {
        if args.dashboards.is_empty() {
            let range = Some((PANEL_RANGE, SCRAPE_INTERVAL));
            let panels =
                PANELS.map(|it| Panel { name: it.name.into(), promql: it.promql.into(), range });
            return Ok(Self(panels.into()));
        }
        let queries = page::pages(&args.dashboards, &[Namespaces::One])?
            .into_iter()
            .flat_map(|page| page.queries);
        let panels = queries.filter_map(|it| {
            Some(Panel { range: it.range.zip(it.step), promql: it.promql?, name: it.name })
        });
        Ok(Self(panels.collect()))
    }

    pub fn zoomed(&self, range: Duration, step: Duration) -> Self {
        let zoom =
            |panel: &Panel| Panel { range: panel.range.map(|_| (range, step)), ..panel.clone() };
        Self(self.0.iter().map(zoom).collect())
    }

    /// With the next service or namespace picked.
    pub fn with_other_variable(&self) -> Self {
        let pick = |promql: &str| promql.replace("svc-1", "svc-2").replace("team-0", "team-1");
        let changed = self
            .0
            .iter()
            .filter(|panel| panel.range.is_some() && pick(&panel.promql) != panel.promql);
        Self(changed.map(|panel| Panel { promql: pick(&panel.promql), ..panel.clone() }).collect())
    }

    /// Sends the panels one after the other. Each answer must equal the `origin`'s, if one is given.
    pub fn load(
        &self,
        client: &mut Client,
        mut origin: Option<(&mut Client, &Live)>,
    ) -> Result<Load> {
        let mut load = Load { times: Vec::new(), forwarded: Vec::new() };
        for panel in &self.0 {
            let now = Timestamp::from_millis(SystemClock.now().millis());
            let reply = client.query(&panel.promql, panel.steps(now), &[])?;
            reply.successful().with_context(|| panel.name.clone())?;
            load.times.push(reply.elapsed);
            let is_forwarded = panel.range.is_some() && reply.route.as_deref() == Some("origin");
            load.forwarded.extend(is_forwarded.then(|| panel.name.clone()));
            let Some((origin, live)) = &mut origin else { continue };

            // Only the steps whose samples the origin has had for ten seconds are promised.
            let promised = live.written_by(now - Duration::from_secs(10))?;
            let cut = |mut answer: Answer| {
                answer
                    .0
                    .values_mut()
                    .for_each(|points| points.retain(|(time, _)| *time <= promised));
                answer.0.retain(|_, points| !points.is_empty());
                answer
            };
            let (found, expected) = match panel.range {
                Some(_) => {
                    (reply.answer()?, origin.query(&panel.promql, panel.steps(now), &[])?.answer()?)
                }
                None => {
                    ensure!(
                        reply.route.as_deref() == Some("origin"),
                        "{} was not forwarded",
                        panel.name
                    );
                    let ask = |client: &mut Client| {
                        client.query(&panel.promql, Steps::at(promised), &[])?.answer()
                    };
                    (ask(client)?, ask(origin)?)
                }
            };
            let compared = cut(found).compare(&cut(expected), TOLERANCE);
            compared.with_context(|| {
                format!("{} disagrees with the origin: {}", panel.name, panel.promql)
            })?;
        }
        Ok(load)
    }
}
