//! The connection to an origin's replicas, of which one at a time is asked.

use std::error::Error;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use axum::http::{StatusCode, header};
use bytes::Bytes;
use http_body_util::{BodyExt, Limited};
use panewise_engine::Deadline;
use reqwest::{Certificate, Client, Url};

use crate::Identity;
use crate::coalesce::Flights;

const CONNECT_LIMIT: Duration = Duration::from_secs(3);
const PROBE_LIMIT: Duration = Duration::from_secs(3);
const FETCH_LIMIT: Duration = Duration::from_secs(60);
pub const MOST_REPLY_BYTES: usize = 256 << 20;

pub struct Connection {
    /// Without credentials or parameters, which belong to the identity.
    pub replicas: Vec<Url>,
    pub identity: Identity,
    /// Certificates in PEM, to trust instead of the system's.
    pub authorities: Option<Vec<u8>>,
}

#[derive(Debug, thiserror::Error)]
pub enum OriginError {
    #[error("the origin cannot be reached: {0}")]
    Unreachable(String),
    #[error("the origin answered {status}: {cause}")]
    Refused { status: StatusCode, cause: String },
    #[error("the origin's reply cannot be used: {0}")]
    Unusable(String),
    /// Views cannot give the origin's own answer, so requests are forwarded.
    #[error("{0}")]
    Unsuited(String),
    #[error("the path leads out of the origin's")]
    OutsidePath,
    #[error("cannot set up the connection to the origin: {0}")]
    Setup(String),
}

impl From<reqwest::Error> for OriginError {
    fn from(error: reqwest::Error) -> Self {
        Self::Unreachable(root_cause(&error.without_url()))
    }
}

pub fn root_cause(error: &(dyn Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| (*error).source())
        .last()
        .unwrap_or(error)
        .to_string()
}

/// Counts the switches between replicas. What was fetched in one term is of no use in another.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Term(usize);

#[derive(Clone)]
pub struct Health {
    /// Of the replica that is asked.
    pub address: String,
    pub replicas: usize,
    /// How long it took over a trivial request, or why that failed.
    pub answer: Result<Duration, String>,
}

impl Health {
    pub(crate) async fn by<T>(
        address: String,
        replicas: usize,
        probe: impl Future<Output = Result<T, OriginError>>,
    ) -> Self {
        let started = std::time::Instant::now();
        let answer = match tokio::time::timeout(PROBE_LIMIT, probe).await {
            Ok(outcome) => outcome.map(|_| started.elapsed()).map_err(|error| error.to_string()),
            Err(_) => Err(format!("the origin did not answer within {PROBE_LIMIT:?}")),
        };
        Self { address, replicas, answer }
    }
}

pub struct Upstream {
    pub(crate) client: Client,
    replicas: Vec<Url>,
    pub identity: Identity,
    /// A path that a working replica answers at once.
    probe: &'static str,
    term: AtomicUsize,
    pub(crate) flights: Flights,
}

impl Upstream {
    pub(crate) fn new(connection: Connection, probe: &'static str) -> Result<Self, OriginError> {
        let Connection { replicas, identity, authorities } = connection;
        let setup = |error: reqwest::Error| OriginError::Setup(root_cause(&error));
        // It fails only where a provider is installed already.
        #[expect(deprecated, reason = "the PostgreSQL wire crate brings ring already")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let builder = Client::builder()
            .redirect(reqwest::redirect::Policy::none())
            .no_proxy()
            .connect_timeout(CONNECT_LIMIT);
        let builder = match authorities.map(|pem| Certificate::from_pem_bundle(&pem)) {
            Some(Ok(trusted)) if trusted.is_empty() => {
                return Err(OriginError::Setup("the CA file holds no PEM certificate".into()));
            }
            Some(trusted) => builder.tls_certs_only(trusted.map_err(setup)?),
            // A machine without certificates can still speak plain HTTP.
            None if replicas.iter().all(|url| url.scheme() == "http") => builder.tls_certs_only([]),
            None => builder,
        };
        if replicas.is_empty() {
            return Err(OriginError::Setup("it has no address".into()));
        }
        let (client, term, flights) =
            (builder.build().map_err(setup)?, 0.into(), Flights::default());
        Ok(Self { client, replicas, identity, probe, term, flights })
    }

    pub(crate) fn term(&self) -> Term {
        Term(self.term.load(Ordering::SeqCst))
    }

    pub(crate) fn url(&self, Term(term): Term, path_and_query: &str) -> Result<Url, OriginError> {
        let base = format!(
            "{}/",
            self.replicas[term % self.replicas.len()].as_str().trim_end_matches('/')
        );
        let url = Url::parse(&format!(
            "{base}{}",
            path_and_query.strip_prefix('/').unwrap_or(path_and_query)
        ));
        let hides_a_parent =
            |url: &Url| url.path().to_ascii_lowercase().replace("%2e", ".").contains("..%");
        url.ok()
            .filter(|url| url.as_str().starts_with(&base) && !hides_a_parent(url))
            .ok_or(OriginError::OutsidePath)
    }

    /// A request of Panewise's own: a form if there is one. Anything but 200 is an error.
    pub(crate) async fn ask(
        &self,
        term: Term,
        path: &str,
        form: Option<&[(&str, &str)]>,
    ) -> Result<Bytes, OriginError> {
        let body = form.map(|form| {
            let text = form_urlencoded::Serializer::new(String::new()).extend_pairs(form).finish();
            ("application/x-www-form-urlencoded", text)
        });
        self.send_own(term, path, body).await
    }

    /// The same with any body, after its content type.
    pub(crate) async fn send_own(
        &self,
        term: Term,
        path: &str,
        body: Option<(&str, String)>,
    ) -> Result<Bytes, OriginError> {
        let mut url = self.url(term, path)?;
        if !self.identity.params.is_empty() {
            url.query_pairs_mut().extend_pairs(&self.identity.params);
        }
        let request = match body {
            None => self.client.get(url),
            Some((kind, body)) => {
                self.client.post(url).header(header::CONTENT_TYPE, kind).body(body)
            }
        };
        let request = request.header(header::USER_AGENT, "panewise").timeout(FETCH_LIMIT);
        let response = request.headers(self.identity.headers.clone()).send().await?;
        let (head, body) = axum::http::Response::from(response).into_parts();
        let body = Limited::new(body, MOST_REPLY_BYTES).collect().await;
        let body = body.map_err(|error| OriginError::Unusable(root_cause(&*error)))?.to_bytes();
        if head.status != StatusCode::OK {
            let cause = String::from_utf8_lossy(&body[..body.len().min(300)]).trim().to_owned();
            return Err(OriginError::Refused { status: head.status, cause });
        }
        Ok(body)
    }

    pub async fn health(&self) -> Health {
        let (term, replicas) = (self.term(), self.replicas.len());
        let address = self.replicas[term.0 % replicas].to_string();
        Health::by(address, replicas, self.ask(term, self.probe, None)).await
    }

    /// A replica that refuses Panewise's own credentials still answers other people's requests.
    async fn works(&self, term: Term) -> bool {
        match tokio::time::timeout(PROBE_LIMIT, self.ask(term, self.probe, None)).await {
            Ok(Err(OriginError::Refused { status, .. })) => !status.is_server_error(),
            Ok(outcome) => outcome.is_ok(),
            Err(_) => false,
        }
    }

    /// Ends once a request has waited past its time limit, and the replica fails a probe too. One
    /// that is only slow keeps the request, which may be a long statement.
    pub(crate) async fn hanging(&self, term: Term) -> OriginError {
        let Some(limit) = Deadline::current().limit() else { return std::future::pending().await };
        loop {
            tokio::time::sleep(limit).await;
            if !Box::pin(self.works(term)).await {
                return OriginError::Unreachable(format!("it has answered nothing for {limit:?}"));
            }
        }
    }

    /// Moves on to a replica that works, unless that of `term` does. Says whether the term is over.
    pub(crate) async fn fail_over(&self, term: Term) -> bool {
        if self.replicas.len() > 1 && self.term() == term && !self.works(term).await {
            for next in term.0 + 1..term.0 + self.replicas.len() {
                if self.works(Term(next)).await {
                    let ordering = Ordering::SeqCst;
                    if self.term.compare_exchange(term.0, next, ordering, ordering).is_ok() {
                        tracing::warn!(
                            "failed over to {}",
                            self.replicas[next % self.replicas.len()]
                        );
                    }
                    break;
                }
            }
        }
        self.term() != term
    }
}
