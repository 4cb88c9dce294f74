//! The demo's table of events and its panels, in SQL and as searches.

use std::net::SocketAddr;

use axum::http::Request;
use indicatif::HumanCount;
use miette::{IntoDiagnostic, ensure};
use panewise_model::Timestamp;
use panewise_model::header::ROUTE;
use panewise_sql::clickhouse;
use serde_json::Value;
use tokio::runtime::Runtime;

use super::comparison::{Measured, measure, print_head, print_row};
use super::{SEED, Scene};
use crate::service::Service;
use crate::synthetic::{DAY, EVENT_PANELS, Events, SEARCH_PANELS, compare_rows, compare_searches};

/// As many as two cores load and query in a few seconds.
pub const ROWS_A_DAY: u64 = if cfg!(debug_assertions) { 20_000 } else { 5_000_000 };
const MOST_ROWS_A_WRITE: usize = 250_000;

pub struct Requests {
    events: Events,
    runtime: Runtime,
}

impl Requests {
    pub fn until(now: Timestamp) -> miette::Result<Self> {
        let events = Events::new(SEED, ROWS_A_DAY, now - DAY);
        Ok(Self { events, runtime: Runtime::new().into_diagnostic()? })
    }

    fn ask(&self, service: &Service, sql: &str) -> miette::Result<Measured<String>> {
        measure(|| {
            let request = Request::post("/").body(sql.to_owned().into()).into_diagnostic()?;
            let reply = clickhouse::handle(&service.database, request, service.engine.now());
            let (head, body) = self.runtime.block_on(reply).into_parts();
            let text = String::from_utf8(body).into_diagnostic()?;
            ensure!(head.status.is_success(), "{sql}: {text}");
            let route = head.headers.get(ROUTE).and_then(|route| route.to_str().ok());
            Ok((route.unwrap_or_default().to_owned(), text))
        })
    }
}

fn search(service: &Service, body: &str) -> miette::Result<Measured<String>> {
    let (path, now) = ("/events/_search", service.engine.now());
    let request =
        panewise_elastic::Request { method: "POST", path, query: "", body: body.as_bytes(), now };
    measure(|| {
        let reply = service.elastic.handle(&request);
        ensure!(reply.status == 200, "{body}: {}", reply.body);
        Ok((reply.route.map_or("", |route| route.as_str()).to_owned(), reply.body))
    })
}

fn agreement(error: f64) -> String {
    if error > 0.0 { format!("agree (±{}% each)", error * 100.0) } else { "agree".to_owned() }
}

impl Scene for Requests {
    fn describe(&self) -> String {
        format!("a day of {} events", HumanCount(ROWS_A_DAY))
    }

    fn writes_due(&self, now: Timestamp) -> u64 {
        self.events.due_by(now).div_ceil(MOST_ROWS_A_WRITE) as u64
    }

    fn write(&mut self, now: Timestamp, services: &[&Service]) -> miette::Result<()> {
        let rows = self.events.due_by(now).min(MOST_ROWS_A_WRITE);
        let batch = self.events.next_batch(rows).into_diagnostic()?;
        for service in services {
            let insert = service.database.insert("events", vec![batch.clone()], None);
            self.runtime.block_on(insert).into_diagnostic()?;
        }
        Ok(())
    }

    fn compare(&self, raw: &Service, accelerated: &Service) -> miette::Result<()> {
        print_head("SQL");
        for panel in EVENT_PANELS {
            let sql = panel.until(self.events.newest());
            let (slow, fast) = (self.ask(raw, &sql)?, self.ask(accelerated, &sql)?);
            // Both answers are estimates, so their errors may add up.
            let verdict = compare_rows(&fast.answer, &slow.answer, 2.0 * panel.error);
            print_row(panel.name, &slow, &fast, verdict.map(|()| agreement(panel.error)))?;
        }
        print_head("Elastic");
        for panel in SEARCH_PANELS {
            let body = panel.until(self.events.newest()).to_string();
            let (slow, fast) = (search(raw, &body)?, search(accelerated, &body)?);
            let aggregations = |reply: &str| {
                serde_json::from_str::<Value>(reply)
                    .map(|mut json| json["aggregations"].take())
                    .into_diagnostic()
            };
            let verdict = compare_searches(
                &aggregations(&fast.answer)?,
                &aggregations(&slow.answer)?,
                2.0 * panel.error,
            );
            print_row(panel.name, &slow, &fast, verdict.map(|()| agreement(panel.error)))?;
        }
        Ok(())
    }

    fn examples(&self, address: SocketAddr) -> Vec<String> {
        let counts = "SELECT region, count(*) FROM events \
                      WHERE ts >= now() - INTERVAL '1 day' GROUP BY region";
        vec![
            format!("curl -i http://{address}/panewise/v1/sql -d \"{counts}\""),
            format!("curl -i http://{address}/clickhouse/ -d '{}'", EVENT_PANELS[1].until_now()),
            format!("curl -i http://{address}/elastic/events/_count?q=status:500"),
        ]
    }
}
