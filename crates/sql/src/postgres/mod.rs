//! The PostgreSQL wire protocol.

mod backend;
mod catalog;
mod command;
mod connection;
mod encode;
mod failure;
mod information_schema;
mod parameters;
mod settings;
mod startup;
mod substitution;
mod transaction;
mod wire;

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use datafusion_postgres::pgwire::api::{ConnectionManager, RandomPidSecretKeyGenerator};
use datafusion_postgres::pgwire::tokio::TlsAcceptor;
use panewise_model::Right;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Semaphore, watch};
use tokio::task::JoinSet;

use self::catalog::Catalog;
use crate::Database;

const MAX_CONNECTIONS: usize = 500;
/// Of one connection's prepared statements, and of its portals.
const MAX_NAMED: usize = 10_000;
const STARTUP_LIMIT: Duration = Duration::from_secs(30);
/// Accepting fails for as long as the process is out of file descriptors.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

/// What a password allows, whoever the user is; `None` for a wrong one.
pub type Passwords = Box<dyn Fn(&[u8]) -> Option<Right> + Send + Sync>;

/// By default anyone may do anything, in plain text and for any time.
#[derive(Default)]
pub struct Rules {
    pub passwords: Option<Passwords>,
    /// Then a client without TLS is refused.
    pub tls: Option<TlsAcceptor>,
    /// Of a query. A session can only shorten it.
    pub time_limit: Option<Duration>,
}

/// What all connections share.
struct Server {
    database: Arc<Database>,
    catalog: Catalog,
    rules: Rules,
    seats: Semaphore,
    cancels: Arc<ConnectionManager>,
    cancel_keys: RandomPidSecretKeyGenerator,
    stopping: watch::Receiver<bool>,
}

/// Answers until `shutdown` resolves, then lets running statements finish.
pub async fn serve(
    listener: TcpListener,
    database: Arc<Database>,
    rules: Rules,
    shutdown: impl Future<Output = ()>,
) {
    let (stop, stopping) = watch::channel(false);
    let server = Arc::new(Server {
        catalog: Catalog::new(Arc::clone(database.engine())),
        database,
        rules,
        seats: Semaphore::new(MAX_CONNECTIONS),
        cancels: Arc::default(),
        cancel_keys: RandomPidSecretKeyGenerator::default(),
        stopping,
    });
    let mut connections = JoinSet::new();
    let mut shutdown = pin!(shutdown);
    loop {
        tokio::select! {
            () = &mut shutdown => break,
            Some(_) = connections.join_next() => {}
            accepted = listener.accept() => match accepted {
                Ok((stream, _)) => drop(connections.spawn(attend(stream, Arc::clone(&server)))),
                Err(error) => {
                    tracing::warn!("cannot accept a PostgreSQL connection: {error}");
                    tokio::time::sleep(ACCEPT_PAUSE).await;
                }
            },
        }
    }
    drop(listener);
    stop.send_replace(true);
    while connections.join_next().await.is_some() {}
}

impl Server {
    async fn stopped(&self) {
        // An error means that `serve` was dropped, which stops the server too.
        let _ = self.stopping.clone().wait_for(|stopping| *stopping).await;
    }
}

async fn attend(stream: TcpStream, server: Arc<Server>) {
    let greeted = tokio::select! {
        greeted = tokio::time::timeout(STARTUP_LIMIT, startup::greet(stream, &server)) => greeted,
        () = server.stopped() => return,
    };
    let outcome = match greeted {
        Ok(Ok(Some(connection))) => connection.run().await,
        Ok(Err(error)) => Err(error),
        Ok(Ok(None)) | Err(_) => Ok(()),
    };
    if let Err(error) = outcome {
        tracing::debug!("a PostgreSQL connection broke: {error}");
    }
}
