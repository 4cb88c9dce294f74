//! The flags that name an origin with tables.

use miette::{IntoDiagnostic, Result};
use panewise_origin::tables::Budget;
use panewise_origin::{Address, ClickHouse, Elasticsearch, Postgres};

use super::Credentials;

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

    pub fn database(&self, credentials: &Credentials) -> Result<Option<Database>> {
        let connection = |flag, url| credentials.connect(flag, std::slice::from_ref(url));
        let database = if let Some(url) = &self.postgres {
            let password = std::env::var("PGPASSWORD").ok();
            let address =
                Address::parse(url, password.as_deref(), credentials.authorities()?.as_deref());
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
