//! The server in front of a database with tables. It has no data directory.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use axum::Router;
use axum::body::Body;
use axum::extract::Request;
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderName, HeaderValue, Method};
use axum::middleware::from_fn_with_state;
use axum::response::Response;
use axum::routing::{any, get};
use panewise_engine::{Route, SystemClock};
use panewise_model::{Right, header};
use panewise_origin::tables::{Budget, System, Tables, count};
use panewise_origin::{Door, OriginError, Relayed, Served};
use prometheus_client::encoding::text::encode;
use prometheus_client::metrics::counter::ConstCounter;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::registry::Registry;
use tokio::runtime::Runtime;

use super::access::{self, Access};
use super::failure::{Failure, Kind, Wording, in_plain_text};
use super::front::{failure, is_alert};
use super::router::{guard, probes};
use super::{Options, Server, listener};
use crate::front::Database;
use crate::terminal::announce;

const POSTGRES_PORT: u16 = 9432;
const SEARCH_CALLS: [&str; 6] = ["", "_search", "_msearch", "_count", "_mapping", "_field_caps"];

pub fn run_before(database: Database, budget: Budget, mut options: Options) -> miette::Result<()> {
    let pg_listen = options.pg_listen.take();
    let is_postgres = matches!(database, Database::Postgres(_));
    miette::ensure!(
        is_postgres || pg_listen.is_none(),
        "--pg-listen has no use in front of this origin"
    );
    let Server { listener, access, shutdown, runtime, .. } = Server::bind(&options)?;
    let mut addresses = vec![listener.url()];
    let (routes, wording): (_, Wording) = match database {
        Database::Postgres(system) => {
            let port = if options.listen.port() == 0 { 0 } else { POSTGRES_PORT };
            let address = pg_listen.unwrap_or(SocketAddr::new(options.listen.ip(), port));
            let door = door(address, &options)?;
            let (socket, address) = listener::bind(address, &runtime)?;
            addresses.push(format!("postgresql://{address}"));
            let (tables, routes) = start(*system, budget, &runtime);
            runtime.spawn(tables.relay(socket, door));
            (routes, in_plain_text)
        }
        Database::ClickHouse(system) => {
            let gate = Gate::new("/clickhouse", &access, &system.upstream.identity.headers);
            let (tables, routes) = start(system, budget, &runtime);
            let relay = move |request| async move {
                // ClickHouse itself lets a GET only read.
                let (head, body, may_serve) =
                    gate.pass(request, |head| head.method == Method::GET)?;
                respond(&tables, tables.handle(head, body, may_serve).await)
            };
            (routes.merge(under("/clickhouse", any(relay))), in_plain_text)
        }
        Database::Elasticsearch(system) => {
            let gate = Gate::new("/elastic", &access, &system.upstream.identity.headers);
            let (tables, routes) = start(system, budget, &runtime);
            let relay = move |request| async move {
                let (head, body, may_serve) = gate.pass(request, only_searches)?;
                respond(&tables, tables.handle(head, body, may_serve).await)
            };
            (routes.merge(under("/elastic", any(relay))), super::elastic::as_exception)
        }
    };
    let routes = routes.layer(from_fn_with_state((access, wording), guard)).merge(probes());
    addresses.into_iter().for_each(|address| announce(format!("Listening on {address}")));
    super::serve(runtime, listener, routes, shutdown, None)
}

fn start<S: System>(system: S, budget: Budget, runtime: &Runtime) -> (Arc<Tables<S>>, Router) {
    let tables = Arc::new(Tables::new(system, budget, Arc::new(SystemClock)));
    let (kept, shown) = (Arc::clone(&tables), Arc::clone(&tables));
    runtime.spawn(async move { kept.keep_up().await });
    (tables, Router::new().route("/metrics", get(move || async move { exposition(&shown) })))
}

/// No relay can keep a session from writing, so a read-only token does not open it.
fn door(address: SocketAddr, options: &Options) -> miette::Result<Door> {
    let tls = options.tls.acceptor("postgresql")?;
    Ok(match Access::new(address.ip(), &options.access)? {
        Access::Token(tokens) => Door {
            is_token: Some(Box::new(move |it| tokens.right_of(it) == Some(Right::Write))),
            tls,
        },
        Access::Local | Access::Anyone => Door { is_token: None, tls },
    })
}

fn under(root: &str, handler: axum::routing::MethodRouter) -> Router {
    let paths = ["", "/", "/{*path}"].map(|path| format!("{root}{path}"));
    paths.iter().fold(Router::new(), |routes, path| routes.route(path, handler.clone()))
}

fn only_searches(head: &Parts) -> bool {
    let call = match Vec::from_iter(head.uri.path().split('/'))[..] {
        [_, call] => call,
        [_, indices, call] if !indices.starts_with(['_', '%']) => call,
        _ => return false,
    };
    let may_post = call.ends_with("search") || matches!(call, "_count" | "_field_caps");
    SEARCH_CALLS.contains(&call)
        && (head.method.is_safe() || (head.method == Method::POST && may_post))
}

#[derive(Clone)]
struct Gate {
    root: &'static str,
    /// What Panewise's own token stands for, if it has one.
    credentials: Option<Arc<HeaderMap>>,
}

impl Gate {
    fn new(root: &'static str, access: &Access, own: &HeaderMap) -> Self {
        Self {
            root,
            credentials: matches!(access, Access::Token(_)).then(|| Arc::new(own.clone())),
        }
    }

    /// The request as the origin is to see it, and whether views may answer it.
    fn pass(
        &self,
        request: Request,
        only_reads: fn(&Parts) -> bool,
    ) -> Result<(Parts, Body, bool), Failure> {
        let (mut head, body) = request.into_parts();
        let target = head.uri.path_and_query().and_then(|it| it.as_str().strip_prefix(self.root));
        let target = format!("/{}", target.unwrap_or_default().trim_start_matches('/'));
        head.uri = target.parse().map_err(|error| Failure::new(Kind::Invalid, error))?;
        if let Some(credentials) = &self.credentials {
            if !only_reads(&head) {
                access::require_write(&head.extensions, head.uri.path())?;
            }
            Access::remove_token(&mut head.headers);
            head.headers.remove("x-clickhouse-user");
            head.headers.extend(HeaderMap::clone(credentials));
        }
        let may_serve = head.headers.remove(header::BYPASS).is_none() && !is_alert(&head.headers);
        Ok((head, body, may_serve))
    }
}

fn respond<S: System>(
    tables: &Tables<S>,
    outcome: Result<Relayed, OriginError>,
) -> Result<Response, Failure> {
    let Relayed { mut response, served } = outcome.map_err(failure)?;
    let headers = match served {
        Some(Served { as_of, error_bound }) => vec![
            (header::ROUTE, Some(Route::Mixed.as_str().to_owned())),
            (header::AS_OF, Some(as_of.to_string())),
            (header::ERROR, error_bound.map(|bound| bound.to_string())),
        ],
        None => {
            count(&tables.tally.forwarded);
            vec![(header::ROUTE, Some("origin".to_owned()))]
        }
    };
    let headers = headers.into_iter().filter_map(|(name, value)| {
        Some((HeaderName::from_static(name), HeaderValue::try_from(value?).ok()?))
    });
    response.headers_mut().extend(headers);
    Ok(response)
}

fn exposition<S: System>(tables: &Tables<S>) -> String {
    let (tally, read) =
        (&tables.tally, |counter: &AtomicU64| counter.load(Ordering::Relaxed) as f64);
    let counters = [
        ("served", "Aggregations answered with views", read(&tally.served)),
        ("forwarded", "Requests passed on as they came", read(&tally.forwarded)),
        ("fetches", "Fills sent to the origin", read(&tally.fills)),
        ("checks", "Requests for fingerprints", read(&tally.checks)),
        ("failed_fetches", "Requests of Panewise's making that failed", read(&tally.failures)),
        ("fetch_seconds", "The time that all upkeep took", read(&tally.upkeep_micros) / 1e6),
        ("audits", "Views compared with the origin's results", read(&tally.audits)),
        ("mismatches", "Those that differed", read(&tally.mismatches)),
    ];
    let mut registry = Registry::with_prefix("panewise_origin");
    for (name, help, value) in counters {
        registry.register(name, help, ConstCounter::new(value));
    }
    registry.register(
        "view_bytes",
        "The memory that views take",
        ConstGauge::new(tables.memory_bytes() as i64),
    );
    let mut text = String::new();
    // Writing to a string cannot fail.
    let _ = encode(&mut text, &registry);
    text
}
