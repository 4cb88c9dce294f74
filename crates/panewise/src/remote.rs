//! A command's connection to a running server.

use std::io::{self, Read};
use std::path::Path;
use std::time::Duration;

use axum::http::{Request, StatusCode};
use bytes::Bytes;
use miette::{IntoDiagnostic, Report, WrapErr, bail, ensure, miette};
use reqwest::Certificate;
use tokio::runtime::{Builder, Runtime};

use crate::terminal::printable;
use crate::tls;

pub const CONNECT_LIMIT: Duration = Duration::from_secs(10);

pub struct Remote {
    pub url: String,
    token: Option<String>,
    client: reqwest::Client,
    runtime: Runtime,
}

/// A reply whose body is read as it arrives.
pub struct Download<'a> {
    remote: &'a Remote,
    response: reqwest::Response,
    unread: Bytes,
}

pub struct Reply {
    pub status: StatusCode,
    pub body: Vec<u8>,
}

impl Remote {
    pub fn new(url: &str, token: Option<String>, trusted: Option<&Path>) -> miette::Result<Self> {
        let (scheme, address) = url.split_once("://").unwrap_or(("http", url));
        ensure!(matches!(scheme, "http" | "https"), "--url must start with http:// or https://");
        ensure!(
            !address.contains('@'),
            "give the token with --token-file or --token, not in --url"
        );
        // It fails only where a provider is installed already.
        drop(tls::provider().install_default());
        // The token goes to the server that was named, and to no proxy or redirect.
        let client = reqwest::Client::builder().no_proxy().connect_timeout(CONNECT_LIMIT);
        let client = client.redirect(reqwest::redirect::Policy::none());
        let client = match trusted {
            _ if scheme == "http" => client.tls_certs_only([]),
            Some(path) => {
                let trusted = Certificate::from_pem_bundle(&tls::read_pem(path)?);
                let trusted = trusted.unwrap_or_default();
                ensure!(!trusted.is_empty(), "{} holds no certificate in PEM", path.display());
                client.tls_certs_only(trusted)
            }
            None => client,
        };
        let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build();
        Ok(Self {
            url: format!("{scheme}://{}", address.trim_end_matches('/')),
            token,
            client: client.build().into_diagnostic()?,
            runtime: runtime.into_diagnostic()?,
        })
    }

    /// Takes a request for a path. After an error it may or may not have been carried out.
    pub fn send(&self, request: Request<&[u8]>) -> miette::Result<Download<'_>> {
        let (head, body) = request.into_parts();
        let request = self.client.request(head.method, format!("{}{}", self.url, head.uri));
        let request = request.headers(head.headers).body(body.to_vec());
        let request = self.token.iter().fold(request, |request, token| request.bearer_auth(token));
        let request = request.build().into_diagnostic().wrap_err("--url is not valid")?;
        let response = self.runtime.block_on(async { self.client.execute(request).await });
        let response = response.map_err(|error| self.no_answer(&error))?;
        Ok(Download { remote: self, response, unread: Bytes::new() })
    }

    fn no_answer(&self, error: &(dyn std::error::Error + 'static)) -> Report {
        let causes = std::iter::successors(Some(error), |error| (*error).source());
        let cause = causes.last().unwrap_or(error).to_string();
        let help = if cause.contains("CaUsedAsEndEntity") {
            "a self-signed certificate needs openssl's `-addext basicConstraints=CA:FALSE`"
        } else if cause.contains("certificate") {
            "give the certificate of the server's authority with --tls-ca"
        } else {
            "start `panewise serve`, or give --url or --data-dir"
        };
        miette!(help = help, "no answer from {}: {cause}", self.url)
    }
}

impl Download<'_> {
    pub fn is_success(&self) -> bool {
        self.response.status().is_success()
    }

    pub fn whole(mut self) -> miette::Result<Reply> {
        let mut body = Vec::new();
        self.read_to_end(&mut body).map_err(|error| self.remote.no_answer(&error))?;
        Ok(Reply { status: self.response.status(), body })
    }
}

impl Read for Download<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.unread.is_empty() {
            match self.remote.runtime.block_on(self.response.chunk()).map_err(io::Error::other)? {
                Some(chunk) => self.unread = chunk,
                None => return Ok(0),
            }
        }
        let taken = self.unread.split_to(buffer.len().min(self.unread.len()));
        buffer[..taken.len()].copy_from_slice(&taken);
        Ok(taken.len())
    }
}

impl Reply {
    /// The body of a success, or else the server's cause.
    pub fn accepted(self) -> miette::Result<Vec<u8>> {
        if self.status.is_success() {
            return Ok(self.body);
        }
        if self.status == StatusCode::UNAUTHORIZED {
            bail!(
                help = "give it with --token-file, --token or PANEWISE_TOKEN",
                "the server wants its token"
            );
        }
        let envelope = serde_json::from_slice::<serde_json::Value>(&self.body).unwrap_or_default();
        let text = String::from_utf8_lossy(&self.body);
        let cause = envelope["error"].as_str().unwrap_or(&text).trim();
        let lines: Vec<_> = cause.lines().map(printable).collect();
        bail!("{}", if cause.is_empty() { self.status.to_string() } else { lines.join("\n") })
    }
}
