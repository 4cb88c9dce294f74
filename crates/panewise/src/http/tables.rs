//! The server in front of a database with tables. Its data directory holds only what it learns.

use std::net::SocketAddr;
use std::path::Path;
use std::sync::{Arc, OnceLock, mpsc};

use axum::Router;
use axum::body::Body;
use axum::extract::Request;
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderName, HeaderValue, Method};
use axum::middleware::from_fn_with_state;
use axum::response::Response;
use axum::routing::any;
use panewise_engine::{Route, SystemClock};
use panewise_model::{Right, header};
use panewise_origin::tables::{Budget, Probed, System, Tables};
use panewise_origin::{Door, OriginError, Relayed, Served, count};
use tokio::runtime::Runtime;

use super::access::{self, Access};
use super::failure::{Failure, Kind, Wording, in_plain_text};
use super::front::failure;
use super::handover::hand_over;
use super::passed_on::{Noting, note_candidate};
use super::router::{guard, probes, under};
use super::{Options, Server, listener};
use crate::activity::{Activity, Language};
use crate::console::{Console, Subject};
use crate::front::{Database, TableSite};
use crate::replan::Site;
use crate::service::{self, Service};
use crate::terminal::announce;

const POSTGRES_PORT: u16 = 9432;
const SEARCH_CALLS: [&str; 6] = ["", "_search", "_msearch", "_count", "_mapping", "_field_caps"];

pub fn run_before(
    database: Database,
    budget: Budget,
    dir: &Path,
    mut options: Options,
) -> miette::Result<()> {
    let pg_listen = options.pg_listen.take();
    let is_postgres = matches!(database, Database::Postgres(_));
    miette::ensure!(
        is_postgres || pg_listen.is_none(),
        "--pg-listen has no use in front of this origin"
    );
    let Server { listener, access, shutdown, runtime, .. } = Server::bind(&options)?;
    let mut addresses = vec![listener.url()];
    let (activity, service) = (Arc::<Activity>::default(), Arc::default());
    let ((console, site), routes, wording): (_, Router, Wording) = match database {
        Database::Postgres(system) => {
            let port = if options.listen.port() == 0 { 0 } else { POSTGRES_PORT };
            let address = pg_listen.unwrap_or(SocketAddr::new(options.listen.ip(), port));
            let door = door(address, &options)?;
            let (socket, address) = listener::bind(address, &runtime)?;
            addresses.push(format!("postgresql://{address}"));
            let (tables, started) =
                start(*system, Language::Sql, budget, &activity, &service, &runtime);
            runtime.spawn(tables.relay(socket, door));
            (started, Router::new(), in_plain_text)
        }
        Database::ClickHouse(system) => {
            let gate = Gate::new("/clickhouse", &access, &system.upstream.identity.headers);
            let noting = Noting::new(Language::ClickHouse, &system.upstream, &activity);
            let (tables, started) =
                start(system, Language::ClickHouse, budget, &activity, &service, &runtime);
            let relay = move |request| async move {
                // ClickHouse itself lets a GET only read.
                let (head, body, may_serve) =
                    gate.pass(request, |head| head.method == Method::GET)?;
                let obstacle = noting.obstacle(&head.headers);
                respond(
                    &tables,
                    noting.around(obstacle, tables.handle(head, body, may_serve)).await,
                )
            };
            (started, under("/clickhouse", any(relay)), in_plain_text)
        }
        Database::Elasticsearch(system) => {
            let gate = Gate::new("/elastic", &access, &system.upstream.identity.headers);
            let noting = Noting::new(Language::Elastic, &system.upstream, &activity);
            let (tables, started) =
                start(system, Language::Elastic, budget, &activity, &service, &runtime);
            let relay = move |request| async move {
                let (head, body, may_serve) = gate.pass(request, only_searches)?;
                let obstacle = noting.obstacle(&head.headers);
                respond(
                    &tables,
                    noting.around(obstacle, tables.handle(head, body, may_serve)).await,
                )
            };
            (started, under("/elastic", any(relay)), super::elastic::as_exception)
        }
    };
    let guard = from_fn_with_state((Arc::clone(&access), wording), guard);
    let routes = super::console::beside(routes.layer(guard).merge(probes()), console, access);
    addresses.into_iter().for_each(|address| announce(format!("Listening on {address}")));
    std::thread::scope(|scope| {
        let (_running, learning) = mpsc::channel();
        let options = service::Options { site: Some(site), ..service::Options::default() };
        scope.spawn(move || match Service::open_with(dir, None, options) {
            Ok(opened) => service.get_or_init(|| opened).keep_learning(&learning),
            Err(error) => tracing::error!("no variables are learned, since Panewise {error:#}"),
        });
        super::serve(runtime, listener, routes, shutdown, None)
    })
}

type Started = (Arc<Console>, Arc<dyn Site>);

fn start<S: System + Probed>(
    system: S,
    language: Language,
    budget: Budget,
    activity: &Arc<Activity>,
    service: &Arc<OnceLock<Arc<Service>>>,
    runtime: &Runtime,
) -> (Arc<Tables<S>>, Started) {
    // The service holds the tables in turn, and must be dropped to give up its directory.
    let (noted, activity, service) =
        (Arc::clone(activity), Arc::clone(activity), Arc::downgrade(service));
    let tables = Tables::new(system, budget, Arc::new(SystemClock)).observed_by(move |seen| {
        let service = service.upgrade();
        let opened = service.as_ref().and_then(|it| it.get());
        note_candidate(&noted, opened.map(Arc::as_ref), language, seen);
    });
    let tables = Arc::new(tables);
    let (kept, origin, site) =
        (Arc::clone(&tables), Arc::clone(&tables), TableSite(Arc::clone(&tables)));
    runtime.spawn(async move { kept.keep_up().await });
    let subject = Subject::BeforeTables { origin, language, activity };
    (tables, (Console::start(subject, runtime.handle()), Arc::new(site)))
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
        if self.credentials.is_some() && !only_reads(&head) {
            access::require_write(&head.extensions, head.uri.path())?;
        }
        let may_serve = hand_over(&mut head.headers, self.credentials.as_deref());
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
    response.headers_mut().extend(HeaderMap::from_iter(headers));
    Ok(response)
}
