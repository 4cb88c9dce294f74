//! The flags that name an origin with tables.

use std::path::PathBuf;

use miette::{IntoDiagnostic, Result};
use panewise_origin::tables::Budget;
use panewise_origin::{Address, ClickHouse, Connection, Elasticsearch, Postgres};

use super::options::{add_headers, read, replica};

const MEMORY_BYTES: usize = 1 << 30;

#[derive(clap::Args)]
#[group(id = "tables")]
#[command(next_help_heading = "In front of PostgreSQL, ClickHouse or Elasticsearch")]
#[command(group = clap::ArgGroup::new("database").conflicts_with_all(["prometheus", "workload", "no_learning"]))]
pub struct TableOptions {
    /// Relay --pg-listen [default: port 9432] to this PostgreSQL, and speed up its repeating aggregations
    #[arg(
        long,
        env = "PANEWISE_POSTGRES",
        hide_env_values = true,
        value_name = "URL",
        group = "database"
    )]
    postgres: Option<String>,
    /// Follow this publication, so that every change shows within seconds
    #[arg(long, env = "PANEWISE_POSTGRES_PUBLICATION", value_name = "NAME", requires = "postgres")]
    postgres_publication: Option<String>,
    /// The same for /clickhouse/ and this HTTP interface of ClickHouse
    #[arg(
        long,
        env = "PANEWISE_CLICKHOUSE",
        hide_env_values = true,
        value_name = "URL",
        group = "database"
    )]
    clickhouse: Option<String>,
    /// The same for /elastic/ and this Elasticsearch or OpenSearch
    #[arg(
        long,
        env = "PANEWISE_ELASTICSEARCH",
        hide_env_values = true,
        value_name = "URL",
        group = "database"
    )]
    elasticsearch: Option<String>,
    /// A header to fill views with, such as an API key
    #[arg(
        long,
        env = "PANEWISE_ORIGIN_HEADER",
        hide_env_values = true,
        value_name = "NAME: VALUE",
        requires = "database",
        conflicts_with = "postgres"
    )]
    origin_header: Vec<String>,
    /// A file of such headers, one a line, which keeps them out of the process list
    #[arg(
        long,
        env = "PANEWISE_ORIGIN_HEADER_FILE",
        value_name = "FILE",
        requires = "database",
        conflicts_with = "postgres"
    )]
    origin_header_file: Option<PathBuf>,
    /// Certificates in PEM, to trust instead of the system's
    #[arg(long, env = "PANEWISE_ORIGIN_CA", value_name = "FILE", requires = "database")]
    origin_ca: Option<PathBuf>,
    /// The share of one of the origin's cores that views may take beyond what they spare it
    #[arg(long, env = "PANEWISE_ORIGIN_ALLOWANCE", value_name = "SHARE", default_value_t = 0.01, value_parser = share)]
    origin_allowance: f64,
}

pub enum Database {
    Postgres(Box<Postgres>),
    ClickHouse(ClickHouse),
    Elasticsearch(Elasticsearch),
}

fn share(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|share| (0.0..=100.0).contains(share))
        .ok_or("it must be a number from 0 to 100")
}

impl TableOptions {
    pub fn budget(&self) -> Budget {
        Budget { allowance: self.origin_allowance, memory_bytes: MEMORY_BYTES }
    }

    pub fn database(&self, shared: &super::Options) -> Result<Option<Database>> {
        let authorities = self.origin_ca.as_deref().map(read).transpose()?;
        let connection = |flag, text| {
            let (url, mut identity) = replica(flag, text)?;
            add_headers(
                &mut identity.headers,
                &self.origin_header,
                self.origin_header_file.as_deref(),
            )?;
            identity.harmless.clone_from(&shared.harmless_header);
            Ok::<_, miette::Report>(Connection {
                replicas: vec![url],
                identity,
                authorities: authorities.clone(),
            })
        };
        let database = if let Some(url) = &self.postgres {
            let password = std::env::var("PGPASSWORD").ok();
            let address = Address::parse(url, password.as_deref(), authorities.as_deref());
            address.map(|it| {
                Database::Postgres(Postgres::new(it, self.postgres_publication.clone()).into())
            })
        } else if let Some(url) = &self.clickhouse {
            ClickHouse::new(connection("--clickhouse", url)?).map(Database::ClickHouse)
        } else if let Some(url) = &self.elasticsearch {
            Elasticsearch::new(connection("--elasticsearch", url)?).map(Database::Elasticsearch)
        } else {
            return Ok(None);
        };
        database.map(Some).into_diagnostic()
    }
}
