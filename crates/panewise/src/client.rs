//! How a command asks for data: of a running server, or of the same routes over a data directory.

use std::path::PathBuf;
use std::sync::Arc;

use axum::http::{Method, Request, request};
use miette::{IntoDiagnostic, WrapErr};

use crate::http::InProcess;
pub use crate::place::Options;
use crate::place::Place;
use crate::remote::{Remote, Reply};
use crate::service::Service;

pub enum Client {
    Server(Remote),
    Directory { path: PathBuf, service: Arc<Service>, routes: InProcess },
}

impl Client {
    /// Only a command that `may_create` makes a data directory where there is none.
    pub fn open(options: &Options, may_create: bool) -> miette::Result<Self> {
        Ok(match options.find(may_create)? {
            Place::Server(remote) => Self::Server(remote),
            Place::Directory(path) => {
                let service = Service::open(&path, None)?;
                Self::Directory { path, routes: InProcess::new(&service)?, service }
            }
        })
    }

    pub fn place(&self) -> String {
        match self {
            Self::Server(remote) => remote.url.clone(),
            Self::Directory { path, .. } => path.display().to_string(),
        }
    }

    pub fn request(&self, method: Method, path: &str, query: &[(&str, &str)]) -> request::Builder {
        let query = form_urlencoded::Serializer::new(String::new()).extend_pairs(query).finish();
        Request::builder().method(method).uri(format!("{path}?{query}"))
    }

    /// An error means that no reply came, so the request may or may not have been carried out.
    pub fn send(&self, request: request::Builder, body: &[u8]) -> miette::Result<Reply> {
        let request = request.body(body).into_diagnostic().wrap_err("the request is not valid")?;
        match self {
            Self::Server(remote) => remote.send(request)?.whole(),
            Self::Directory { routes, .. } => {
                routes.answer(request).map(|(status, body)| Reply { status, body })
            }
        }
    }

    /// Does for a directory what a server would do by itself.
    pub fn maintain(&self) -> miette::Result<()> {
        let Self::Directory { service, .. } = self else { return Ok(()) };
        service.engine.maintain().into_diagnostic()
    }

    /// Spares the next start from replaying what was written.
    pub fn checkpoint(&self) -> miette::Result<()> {
        let Self::Directory { service, .. } = self else { return Ok(()) };
        service.engine.checkpoint().into_diagnostic().wrap_err("cannot write the last checkpoint")
    }
}
