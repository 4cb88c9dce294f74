//! The routes without a listener, so that a command answers over a directory as a server would.

use std::sync::Arc;

use axum::Router;
use axum::body::{Body, to_bytes};
use axum::http::{Request, StatusCode};
use miette::IntoDiagnostic;
use tokio::runtime::Runtime;
use tower::ServiceExt;

use super::access::Access;
use super::admission::{self, Admission};
use super::{App, console, router, runtime};
use crate::service::Service;

pub struct InProcess {
    routes: Router,
    runtime: Runtime,
}

impl InProcess {
    pub fn new(service: &Arc<Service>) -> miette::Result<Self> {
        let admission = Admission::new(&admission::Options::for_one_caller());
        let app = App {
            service: Arc::clone(service),
            intake: Default::default(),
            access: Arc::new(Access::Anyone),
            admission,
        };
        let routes = console::attended(router::routes(app), Arc::clone(&service.activity));
        Ok(Self { routes, runtime: runtime()? })
    }

    pub fn answer(&self, request: Request<&[u8]>) -> miette::Result<(StatusCode, Vec<u8>)> {
        let answered = self.routes.clone().oneshot(request.map(|body| Body::from(body.to_vec())));
        // Only the runtime's own threads have the stack that a query needs.
        let Ok(reply) = self.runtime.block_on(self.runtime.spawn(answered)).into_diagnostic()?;
        let (head, body) = reply.into_parts();
        let body = self.runtime.block_on(to_bytes(body, usize::MAX)).into_diagnostic()?;
        Ok((head.status, body.into()))
    }
}
