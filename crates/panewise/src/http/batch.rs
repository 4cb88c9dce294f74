//! A workload's queries, answered once as of one time, with their scans shared.

use std::sync::Arc;

use axum::Router;
use axum::extract::{Request, State};
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use panewise_engine::Route;
use panewise_model::workload::DeclaredQuery;
use panewise_model::{Steps, Timestamp};
use panewise_promql::Query;
use panewise_sql::{Batch, Outcome};
use serde_json::json;
use tokio::runtime::Handle;

use super::App;
use super::failure::{Failure, Kind};
use super::native::range_at;
use crate::service::Service;
use crate::workload::{Declared, sql_query};

const MAX_WORKLOAD_BYTES: usize = 8 << 20;
const MAX_REPLY_BYTES: usize = 1 << 30;

pub fn routes() -> Router<Arc<App>> {
    Router::new().route("/panewise/v1/batch", post(batch))
}

async fn batch(State(app): State<Arc<App>>, request: Request) -> Result<Response, Failure> {
    let mut ticket = app.admission.reads.enter()?;
    let (head, body) = request.into_parts();
    let body = ticket.receive(body, MAX_WORKLOAD_BYTES).await?;
    let now = super::native::now(&app, &head.headers)?;
    let reply = ticket.run(|| {
        let text = str::from_utf8(&body)
            .map_err(|_| Failure::new(Kind::Invalid, "the workload is not UTF-8"))?;
        let workload =
            Declared::read("the body", text).map_err(|error| Failure::new(Kind::Invalid, error))?;
        Ok(answer_all(&app.service, &workload, now))
    });
    Ok(([(CONTENT_TYPE, "application/json")], reply.await?).into_response())
}

/// A query that fails does not keep the others from running.
fn answer_all(service: &Service, workload: &Declared<'_>, now: Timestamp) -> Vec<u8> {
    let sql: Vec<_> = workload.queries().iter().filter_map(sql_query).collect();
    let batch = service.database.batch(&sql, now);
    let promql = workload
        .lowered()
        .filter_map(|(declared, query)| Some((query?, steps_of(declared, now).ok()?)));
    let series = panewise_promql::Batch::read(&service.engine, promql);
    let (scans, groupings) = (batch.scans + series.scans, batch.groupings + series.groupings);
    let mut out = format!(r#"{{"scans":{scans},"groupings":{groupings},"queries":["#).into_bytes();
    for (position, (declared, promql)) in workload.lowered().enumerate() {
        out.extend(b",".iter().filter(|_| position > 0));
        out.extend(format!(r#"{{"name":{},"#, json!(declared.name)).bytes());
        let start = out.len();
        out.extend(br#""data":"#);
        let answered = match promql {
            Some(query) => answer_promql(service, declared, query, &series, now, &mut out),
            None if declared.elastic.is_some() => {
                Err(Failure::new(Kind::Invalid, "searches are batched by /elastic/_msearch"))
            }
            None => answer_sql(service, declared, &batch, &mut out),
        };
        let fields = match answered {
            Ok(_) if out.len() > MAX_REPLY_BYTES => {
                Err(format!("it takes the batch's reply past {MAX_REPLY_BYTES} bytes"))
            }
            Ok((route, bound)) => {
                Ok(format!(r#","route":"{}","error_bound":{}}}"#, route.as_str(), json!(bound)))
            }
            Err(failure) => Err(failure.cause),
        };
        let fields = fields.unwrap_or_else(|cause| {
            out.truncate(start);
            format!(r#""error":{}}}"#, json!(cause))
        });
        out.extend(fields.bytes());
    }
    out.extend(b"]}");
    out
}

/// The route and the error bound of the answer that was written.
type Answered = Result<(Route, Option<f64>), Failure>;

fn steps_of(declared: &DeclaredQuery, now: Timestamp) -> Result<Steps, Failure> {
    Ok(range_at(declared, now)?.unwrap_or(Steps::at(Timestamp::from_millis(now.millis()))))
}

fn answer_promql<'q>(
    service: &Service,
    declared: &DeclaredQuery,
    query: &'q Query,
    batch: &panewise_promql::Batch<'q>,
    now: Timestamp,
    out: &mut Vec<u8>,
) -> Answered {
    let (steps, is_range) = (steps_of(declared, now)?, declared.range.is_some());
    let reply = batch.answer(&service.engine, query, steps, is_range)?;
    reply.write_json(out);
    Ok((reply.route, reply.error_bound))
}

fn answer_sql(
    service: &Service,
    declared: &DeclaredQuery,
    batch: &Batch,
    out: &mut Vec<u8>,
) -> Answered {
    let no_rows = || Failure::new(Kind::Invalid, "it is not a query");
    let query = sql_query(declared).ok_or_else(no_rows)?;
    let outcome = Handle::current().block_on(service.database.execute_in(batch, &query))?;
    let Outcome::Rows(rows) = outcome else { return Err(no_rows()) };
    rows.write_json(out);
    Ok((rows.route, rows.error_bound))
}
