//! The demo's fleet and its PromQL panels.

use std::net::SocketAddr;

use indicatif::HumanCount;
use miette::IntoDiagnostic;
use panewise_engine::Batch;
use panewise_model::{Steps, Timestamp};

use super::comparison::{Measured, measure, print_head, print_row};
use super::{SEED, Scene};
use crate::answer::{Answer, TOLERANCE};
use crate::service::Service;
use crate::synthetic::{
    Fleet, PANEL_RANGE, PANELS, Panel, SCRAPE_INTERVAL, WARM_UP, dashboard_steps,
};

/// As many as two cores load and query in a few seconds.
const INSTANCES: usize = if cfg!(debug_assertions) { 6 } else { 300 };

pub struct Metrics(Fleet);

impl Metrics {
    pub fn until(now: Timestamp) -> Self {
        Self(Fleet::new(SEED, INSTANCES, now - PANEL_RANGE - WARM_UP))
    }
}

impl Scene for Metrics {
    fn describe(&self) -> String {
        format!("{} of {} series", PANEL_RANGE + WARM_UP, HumanCount(self.0.series() as u64))
    }

    fn writes_due(&self, now: Timestamp) -> u64 {
        ((now - self.0.clock()).millis() / SCRAPE_INTERVAL.millis()).try_into().unwrap_or(0)
    }

    fn write(&mut self, _: Timestamp, services: &[&Service]) -> miette::Result<()> {
        for body in self.0.scrape(1).connections.into_iter().flatten() {
            for service in services {
                let batch = Batch::from_remote_write(body.clone()).into_diagnostic()?;
                service.engine.write(batch).into_diagnostic()?;
            }
        }
        Ok(())
    }

    fn compare(&self, raw: &Service, accelerated: &Service) -> miette::Result<()> {
        print_head("PromQL");
        let steps = dashboard_steps(self.0.clock());
        for Panel { name, promql } in PANELS {
            let (slow, fast) = (ask(raw, promql, steps)?, ask(accelerated, promql, steps)?);
            let expected = Answer::from_data(&slow.answer).into_diagnostic()?;
            let found = Answer::from_data(&fast.answer).into_diagnostic()?;
            let verdict = found.compare(&expected, TOLERANCE).map_err(|cause| cause.to_string());
            print_row(name, &slow, &fast, verdict.map(|()| "agree".to_owned()))?;
        }
        Ok(())
    }

    fn examples(&self, address: SocketAddr) -> Vec<String> {
        let Panel { name, promql } = PANELS[0];
        vec![
            format!("curl -i http://{address}/api/v1/query --data-urlencode 'query={promql}'"),
            format!("curl -i http://{address}/panewise/v1/queries/{name}"),
        ]
    }
}

fn ask(service: &Service, promql: &str, steps: Steps) -> miette::Result<Measured<Vec<u8>>> {
    measure(|| {
        let query = service.promql.get(promql).into_diagnostic()?;
        let reply = query.range(&service.engine, steps).into_diagnostic()?;
        let mut json = Vec::new();
        reply.write_json(&mut json);
        Ok((reply.route.as_str().to_owned(), json))
    })
}
