//! The HTTP server: its options, its listener and its way of stopping.

mod access;
mod admission;
mod backup;
#[cfg(feature = "sql")]
mod batch;
#[cfg(feature = "sql")]
mod clickhouse;
mod console;
mod elastic;
mod failure;
mod front;
mod handover;
mod in_process;
mod listener;
mod native;
mod passed_on;
#[cfg(feature = "sql")]
mod postgres;
mod prometheus;
mod provenance;
mod router;
#[cfg(feature = "sql")]
mod schema;
#[cfg(feature = "sql")]
mod sql;
mod tables;
mod tokens;

use std::net::SocketAddr;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use axum::Router;
use miette::IntoDiagnostic;
use tokio::runtime::{Handle, Runtime};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;
use tokio::task::JoinHandle;

use self::access::Access;
use self::admission::Admission;
pub use self::in_process::InProcess;
use self::listener::Listener;
pub use self::tables::run_before;
pub use self::tokens::Token;
use crate::console::{Console, Subject};
use crate::front::Front;
use crate::ingest::Intake;
use crate::service::Service;
use crate::terminal::announce;

pub const DEFAULT_ADDRESS: &str = "127.0.0.1:9480";
const DRAIN_LIMIT: Duration = Duration::from_secs(10);
/// Queries are parsed and evaluated by recursion on the runtime's threads.
const STACK_BYTES: usize = 16 << 20;

#[derive(clap::Args)]
#[group(id = "http")]
pub struct Options {
    /// The IP address and port to listen on; port 0 picks a free one
    #[arg(long, env = "PANEWISE_LISTEN", value_name = "ADDR", default_value = DEFAULT_ADDRESS)]
    listen: SocketAddr,
    /// Also speak the PostgreSQL protocol, on this IP address and port
    #[arg(long, env = "PANEWISE_PG_LISTEN", value_name = "ADDR")]
    pg_listen: Option<SocketAddr>,
    #[command(flatten)]
    access: access::Options,
    #[command(flatten)]
    tls: crate::tls::Options,
    #[command(flatten)]
    admission: admission::Options,
}

/// What a handler works with.
struct App {
    service: Arc<Service>,
    intake: Intake,
    access: Arc<Access>,
    admission: Admission,
}

/// Whether SIGTERM or SIGINT has arrived.
#[derive(Clone)]
pub struct Shutdown(watch::Receiver<bool>);

impl Shutdown {
    fn on_signals() -> std::io::Result<Self> {
        let (sender, receiver) = watch::channel(false);
        let mut terminate = signal(SignalKind::terminate())?;
        let mut interrupt = signal(SignalKind::interrupt())?;
        tokio::spawn(async move {
            tokio::select! {
                _ = terminate.recv() => {}
                _ = interrupt.recv() => {}
            }
            sender.send_replace(true);
        });
        Ok(Self(receiver))
    }

    pub fn is_requested(&self) -> bool {
        *self.0.borrow()
    }

    async fn requested(mut self) {
        // An error means that the runtime is going down, which is a request too.
        let _ = self.0.wait_for(|requested| *requested).await;
    }
}

fn runtime() -> miette::Result<Runtime> {
    let mut builder = tokio::runtime::Builder::new_multi_thread();
    builder.enable_all().thread_stack_size(STACK_BYTES).build().into_diagnostic()
}

/// Bound to its address and catching signals, but not yet answering.
pub struct Server {
    listener: Listener,
    #[cfg(feature = "sql")]
    postgres: Option<postgres::Listener>,
    access: Arc<Access>,
    admission: Admission,
    shutdown: Shutdown,
    runtime: Runtime,
}

impl Server {
    pub fn bind(options: &Options) -> miette::Result<Self> {
        let access = Arc::new(Access::new(options.listen.ip(), &options.access)?);
        #[cfg(not(feature = "sql"))]
        miette::ensure!(options.pg_listen.is_none(), "without SQL, --pg-listen needs --postgres");
        let admission = Admission::new(&options.admission);
        let runtime = runtime()?;
        let listener = Listener::bind(options, &runtime)?;
        let shutdown = runtime.block_on(async { Shutdown::on_signals() }).into_diagnostic()?;
        Ok(Self {
            listener,
            #[cfg(feature = "sql")]
            postgres: postgres::Listener::bind(options, &runtime)?,
            access,
            admission,
            shutdown,
            runtime,
        })
    }

    pub fn address(&self) -> SocketAddr {
        self.listener.address
    }

    pub fn url(&self) -> String {
        self.listener.url()
    }

    pub fn shutdown(&self) -> Shutdown {
        self.shutdown.clone()
    }

    /// Answers requests and keeps the engine up until a signal comes, then drains.
    pub fn run(self, service: &Arc<Service>, intake: Intake) -> miette::Result<()> {
        let Self { listener, access, admission, shutdown, runtime, .. } = self;
        #[cfg(feature = "sql")]
        let postgres = self.postgres.map(|listener| {
            announce(format!("Listening on postgresql://{}", listener.address));
            runtime.spawn(listener.serve(Arc::clone(&service.database), shutdown.clone()))
        });
        #[cfg(not(feature = "sql"))]
        let postgres = None;
        let console = Console::start(Subject::Standalone(Arc::clone(service)), runtime.handle());
        let app =
            App { service: Arc::clone(service), intake, access: Arc::clone(&access), admission };
        let routes = console::beside(router::routes(app), console, access);
        std::thread::scope(|scope| {
            let (_running, maintaining) = mpsc::channel();
            scope.spawn(move || service.maintain(&maintaining));
            #[cfg(feature = "sql")]
            let (_running, refreshing) = mpsc::channel();
            #[cfg(feature = "sql")]
            scope.spawn(move || service.keep_refreshing(&refreshing));
            let (_running, learning) = mpsc::channel();
            scope.spawn(move || service.keep_learning(&learning));
            serve(runtime, listener, routes, shutdown, postgres)
        })
    }

    /// The same in front of an origin. `learn` runs beside it, until its channel closes.
    pub(crate) fn run_in_front(
        self,
        front: &Arc<Front>,
        learn: impl FnOnce(Handle, &mpsc::Receiver<()>) + Send,
    ) -> miette::Result<()> {
        #[cfg(feature = "sql")]
        miette::ensure!(
            self.postgres.is_none(),
            "in front of Prometheus there are no tables for --pg-listen"
        );
        announce(format!("Listening on {}", self.url()));
        let Self { listener, access, admission, shutdown, runtime, .. } = self;
        let (origin, handle) = (Arc::clone(&front.origin), runtime.handle().clone());
        runtime.spawn(async move { origin.keep_up().await });
        let console = Console::start(Subject::InFront(Arc::clone(front)), &handle);
        let routes = front::routes(Arc::clone(front), Arc::clone(&access), admission);
        let routes = console::beside(routes, console, access);
        std::thread::scope(|scope| {
            let (_running, learning) = mpsc::channel();
            scope.spawn(move || learn(handle, &learning));
            serve(runtime, listener, routes, shutdown, None)
        })
    }
}

/// Until a signal has come, and the requests and the `other` protocol's task have ended.
fn serve(
    runtime: Runtime,
    listener: Listener,
    routes: Router,
    shutdown: Shutdown,
    other: Option<JoinHandle<()>>,
) -> miette::Result<()> {
    let outcome = runtime.block_on(async {
        let drained = async {
            listener.serve(routes, &shutdown).await;
            if let Some(other) = other {
                other.await?;
            }
            std::io::Result::Ok(())
        };
        let overdue = async {
            shutdown.clone().requested().await;
            tokio::time::sleep(DRAIN_LIMIT).await;
        };
        tokio::select! {
            outcome = drained => return outcome,
            () = overdue => tracing::warn!("requests still open after {DRAIN_LIMIT:?} are cut"),
        }
        Ok(())
    });
    // Dropping the runtime would wait for the queries that outlasted the drain.
    runtime.shutdown_background();
    outcome.into_diagnostic()
}
