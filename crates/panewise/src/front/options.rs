//! The flags that name an origin, and say who Panewise is to it.

use std::fs;
use std::path::{Path, PathBuf};

use axum::http::{HeaderMap, HeaderName, HeaderValue, header};
use base64::prelude::{BASE64_STANDARD, Engine};
use clap::builder::BoolishValueParser;
use miette::{IntoDiagnostic, Result, WrapErr, bail, ensure, miette};
use panewise_origin::{Connection, Identity, Url};

#[derive(Default, clap::Args)]
#[group(id = "origin")]
#[command(next_help_heading = "In front of Prometheus")]
pub struct Options {
    /// Forward to this Prometheus, and answer its repeating queries from views. Repeat it for replicas
    #[arg(
        long,
        env = "PANEWISE_PROMETHEUS",
        hide_env_values = true,
        value_name = "URL",
        value_delimiter = ','
    )]
    prometheus: Vec<String>,
    /// Take the origin's remote writes instead of forwarding them, to answer instant queries too
    #[arg(long, env = "PANEWISE_PROMETHEUS_WRITES", value_parser = BoolishValueParser::new(), requires = "prometheus")]
    pub prometheus_writes: bool,
    /// Return the origin's answers, and only report what views would have given and saved
    #[arg(long, env = "PANEWISE_SHADOW", value_parser = BoolishValueParser::new(), requires = "prometheus")]
    pub shadow: bool,
}

#[derive(clap::Args)]
#[group(id = "credentials", requires = "an_origin", multiple = true)]
#[command(next_help_heading = "In front of any origin")]
#[command(group = clap::ArgGroup::new("an_origin").args(["prometheus", "postgres", "clickhouse", "elasticsearch"]))]
pub struct Credentials {
    /// A header to fill views with, such as credentials or a tenant
    #[arg(
        long,
        env = "PANEWISE_ORIGIN_HEADER",
        hide_env_values = true,
        value_name = "NAME: VALUE",
        conflicts_with = "postgres"
    )]
    origin_header: Vec<String>,
    /// A file of such headers, one a line, which keeps them out of the process list
    #[arg(
        long,
        env = "PANEWISE_ORIGIN_HEADER_FILE",
        value_name = "FILE",
        conflicts_with = "postgres"
    )]
    origin_header_file: Option<PathBuf>,
    /// Certificates in PEM, to trust instead of the system's
    #[arg(long, env = "PANEWISE_ORIGIN_CA", value_name = "FILE")]
    origin_ca: Option<PathBuf>,
    /// A request header that does not change the origin's answers
    #[arg(long, env = "PANEWISE_HARMLESS_HEADER", value_name = "NAME", value_delimiter = ',')]
    harmless_header: Vec<HeaderName>,
}

impl Options {
    /// `None` for a standalone server.
    pub fn connection(&self, credentials: &Credentials) -> Result<Option<Connection>> {
        let connect = || credentials.connect("--prometheus", &self.prometheus);
        (!self.prometheus.is_empty()).then(connect).transpose()
    }
}

impl Credentials {
    pub(super) fn authorities(&self) -> Result<Option<Vec<u8>>> {
        self.origin_ca.as_deref().map(read).transpose()
    }

    /// Takes the URL of each replica, as the flag gave it.
    pub(super) fn connect(&self, flag: &str, urls: &[String]) -> Result<Connection> {
        let replicas = urls.iter().map(|text| replica(flag, text));
        let (replicas, identities): (Vec<_>, Vec<_>) = replicas.collect::<Result<_>>()?;
        let mut identity = identities.first().cloned().unwrap_or_default();
        let is_the_same =
            |other: &Identity| other.headers == identity.headers && other.params == identity.params;
        ensure!(
            identities.iter().all(is_the_same),
            "the replicas' URLs must have the same credentials and parameters"
        );
        let file = self.origin_header_file.as_deref().map(read).transpose()?.unwrap_or_default();
        let file = String::from_utf8_lossy(&file);
        let lines = file.trim_start_matches('\u{feff}').lines().map(str::trim);
        let lines = lines.filter(|line| !line.is_empty() && !line.starts_with('#'));
        let mut headers = self.origin_header.iter().map(String::as_str).chain(lines);
        headers.try_for_each(|line| add_header(&mut identity.headers, line))?;
        identity.harmless.clone_from(&self.harmless_header);
        Ok(Connection { replicas, identity, authorities: self.authorities()? })
    }
}

fn read(path: &Path) -> Result<Vec<u8>> {
    fs::read(path).into_diagnostic().wrap_err_with(|| format!("cannot read {}", path.display()))
}

/// No message repeats the text, which may hold a password.
fn replica(flag: &str, text: &str) -> Result<(Url, Identity)> {
    let text = text.trim();
    let url =
        Url::parse(&if text.contains("://") { text.to_owned() } else { format!("http://{text}") });
    let mut url = url.map_err(|error| miette!("{flag} is not a URL: {error}"))?;
    ensure!(matches!(url.scheme(), "http" | "https"), "{flag} must be an http or https URL");
    let mut identity =
        Identity { params: url.query_pairs().into_owned().collect(), ..Identity::default() };
    if !url.username().is_empty() || url.password().is_some() {
        let pair = format!("{}:{}", url.username(), url.password().unwrap_or_default());
        let pair: Vec<u8> = percent_encoding::percent_decode_str(&pair).collect();
        add_header(
            &mut identity.headers,
            &format!("{}: Basic {}", header::AUTHORIZATION, BASE64_STANDARD.encode(pair)),
        )?;
    }
    // Every http URL can have its credentials changed.
    let _ = (url.set_username(""), url.set_password(None));
    url.set_query(None);
    url.set_fragment(None);
    Ok((url, identity))
}

fn add_header(headers: &mut HeaderMap, line: &str) -> Result<()> {
    let parsed = line.split_once(':').and_then(|(name, value)| {
        Some((name.trim().parse::<HeaderName>().ok()?, HeaderValue::from_str(value.trim()).ok()?))
    });
    let Some((name, mut value)) = parsed else {
        bail!("a header for the origin is not of the form `Name: value`");
    };
    ensure!(!headers.contains_key(&name), "the header {name} is given twice for the origin");
    value.set_sensitive(true);
    headers.insert(name, value);
    Ok(())
}
