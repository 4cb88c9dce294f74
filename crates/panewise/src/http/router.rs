//! Every route, and the guard that stands before all but the probes.

use std::future::poll_fn;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::Instant;

use axum::Router;
use axum::extract::{Request, State};
use axum::http::{Method, Uri};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::Response;
use axum::routing::{MethodRouter, get};
use panewise_engine::Deadline;
use panewise_model::header::ROUTE;
use tracing::Level;

use super::access::Access;
use super::failure::{Failure, Kind, Wording, in_plain_text};
use super::listener::Peer;
use super::{App, native, prometheus};

pub fn routes(app: App) -> Router {
    let app = Arc::new(app);
    let protocol = |routes: Router<Arc<App>>, wording: Wording| {
        let guard = from_fn_with_state((Arc::clone(&app.access), wording), guard);
        routes.method_not_allowed_fallback(wrong_method).layer(guard)
    };
    let routes = Router::new();
    #[cfg(feature = "sql")]
    let routes = routes
        .merge(protocol(
            super::sql::routes().merge(super::schema::routes()).merge(super::batch::routes()),
            prometheus::in_envelope,
        ))
        .merge(protocol(super::clickhouse::routes(), super::clickhouse::as_exception))
        .route("/clickhouse/ping", get("Ok.\n"));
    routes
        .merge(probes())
        .merge(protocol(super::elastic::routes(), super::elastic::as_exception))
        .merge(protocol(prometheus::write_routes(), in_plain_text))
        .merge(protocol(prometheus::read_routes(), prometheus::in_envelope))
        .merge(protocol(native::routes().fallback(unknown_path), prometheus::in_envelope))
        .with_state(app)
}

pub fn probes<S: Clone + Send + Sync + 'static>() -> Router<S> {
    Router::new()
        .route("/-/healthy", get("Panewise is healthy.\n"))
        .route("/-/ready", get("Panewise is ready.\n"))
}

/// Gives the handler `root` and every path below it.
pub fn under<S: Clone + Send + Sync + 'static>(root: &str, handler: MethodRouter<S>) -> Router<S> {
    let paths = ["", "/", "/{*path}"].map(|path| format!("{root}{path}"));
    paths.iter().fold(Router::new(), |routes, path| routes.route(path, handler.clone()))
}

async fn unknown_path(uri: Uri) -> Failure {
    Failure::new(Kind::NotFound, format!("nothing is served at {}", uri.path()))
}

pub async fn wrong_method(method: Method, uri: Uri) -> Failure {
    Failure::new(Kind::WrongMethod, format!("{} does not take {method}", uri.path()))
}

/// Checks access, sets the deadline, survives a panic, and words any failure as the route's
/// protocol does. A handler that can do more than query must ask for [`super::access::right`].
pub async fn guard(
    State((access, wording)): State<(Arc<Access>, Wording)>,
    mut request: Request,
    next: Next,
) -> Response {
    let peer = request.extensions().get::<Peer>();
    let deadline = peer.map_or(Deadline::NONE, |peer| peer.deadline());
    let noted = peer.filter(|_| tracing::enabled!(Level::DEBUG)).map(|peer| {
        // Without the parameters, which may hold secrets.
        (peer.address, request.method().clone(), request.uri().path().to_owned(), Instant::now())
    });
    let outcome = async {
        let right = access.check(request.headers())?;
        request.extensions_mut().insert(right);
        Ok::<_, Failure>(catching_panics(deadline.enforce(next.run(request))).await??)
    };
    let response = match outcome.await {
        Ok(response) => Failure::reword(response, wording),
        Err(failure) => failure.respond(wording),
    };
    if let Some((client, method, path, started)) = noted {
        let (status, seconds) = (response.status().as_u16(), started.elapsed().as_secs_f64());
        let route = response.headers().get(ROUTE).and_then(|it| it.to_str().ok());
        tracing::debug!(%client, %method, path, status, route, seconds, "request");
    }
    response
}

async fn catching_panics<T>(handler: impl Future<Output = T>) -> Result<T, Failure> {
    let mut handler = pin!(handler);
    poll_fn(|context| match catch_unwind(AssertUnwindSafe(|| handler.as_mut().poll(context))) {
        Ok(progress) => progress.map(Ok),
        Err(_) => {
            let cause = "Panewise has a bug; its log has the details";
            Poll::Ready(Err(Failure::new(Kind::Internal, cause)))
        }
    })
    .await
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(flavor = "multi_thread", worker_threads = 1)]
    async fn a_panic_in_blocking_work_is_an_internal_failure() {
        let handler = async { tokio::task::block_in_place(|| panic!("a bug")) };
        let outcome: Result<(), _> = tokio::spawn(catching_panics(handler)).await.unwrap();
        assert_eq!(outcome.unwrap_err().respond(in_plain_text).status(), 500);
    }
}
