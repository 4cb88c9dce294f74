use std::sync::Arc;

use bytes::Bytes;
use http::{Request, Response};
use panewise_engine::{Engine, ManualClock, Settings};
use panewise_model::Timestamp;
use panewise_sql::{Database, Limits, clickhouse, expressions};
use tempfile::TempDir;
use tokio::runtime::Runtime;

/// 2024-03-10 12:00:00.250
const NOW: Timestamp = Timestamp::from_millis(1_710_072_000_250);

pub struct Server {
    pub database: Database,
    runtime: Runtime,
    _dir: TempDir,
}

impl Server {
    /// With a table `t` of three rows.
    pub fn new() -> Self {
        let (dir, clock) = (TempDir::new().unwrap(), Arc::new(ManualClock::new(NOW)));
        let engine = Engine::open_with(dir.path(), Settings::default(), clock, expressions());
        let database = Database::new(Arc::new(engine.unwrap()), Limits::default()).unwrap();
        let server = Self { database, runtime: Runtime::new().unwrap(), _dir: dir };
        server.text(
            "CREATE TABLE t (ts DateTime, k LowCardinality(String), x UInt8, f Float64, \
             n Nullable(Int32), d Decimal(9, 2)) ENGINE = MergeTree ORDER BY (k, ts)",
        );
        server.text(
            "INSERT INTO t VALUES ('2024-03-10 11:00:10', 'a', 1, 0.5, NULL, 1.5), \
             (1710068470, 'a', 200, -2, 7, 0), (now() - 60, 'b\\t''', 1 + 2, 1e21, -1, '2.25')",
        );
        server
    }

    pub fn send(&self, request: http::request::Builder, body: &[u8]) -> Response<Vec<u8>> {
        let request = request.body(Bytes::copy_from_slice(body)).unwrap();
        self.runtime.block_on(clickhouse::handle(&self.database, request, NOW))
    }

    pub fn post(&self, options: &[(&str, &str)], body: &[u8]) -> Response<Vec<u8>> {
        let query = form_urlencoded::Serializer::new(String::new()).extend_pairs(options).finish();
        self.send(Request::post(format!("/?{query}")), body)
    }

    #[track_caller]
    pub fn text(&self, sql: &str) -> String {
        let reply = self.post(&[], sql.as_bytes());
        assert_eq!(reply.status(), 200, "{sql}: {}", body(&reply));
        body(&reply)
    }

    #[track_caller]
    pub fn refuses(&self, sql: &str, cause: &str) {
        let reply = self.post(&[], sql.as_bytes());
        let shown = &sql[..sql.len().min(200)];
        assert!(reply.status().is_client_error(), "{shown}: {}", body(&reply));
        assert!(body(&reply).contains(cause), "{shown}: {}", body(&reply));
    }
}

pub fn body(reply: &Response<Vec<u8>>) -> String {
    String::from_utf8_lossy(reply.body()).into_owned()
}
