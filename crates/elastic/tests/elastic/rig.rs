//! An engine in a temporary directory, on a clock that stands still.

use std::sync::Arc;

use panewise_elastic::{Elastic, Reply, Request, expressions, readers};
use panewise_engine::{Engine, ManualClock, Route, Settings};
use panewise_model::workload::ElasticSearch;
use panewise_model::{Closed, Duration, Keys, Layout, Predicate, State, Timestamp, View};
use serde_json::{Value, json};
use tempfile::{TempDir, tempdir};

/// 2026-01-01T12:00:00Z.
pub const NOW: Timestamp = Timestamp::from_secs(1_767_268_800);

pub struct Rig {
    pub engine: Arc<Engine>,
    elastic: Elastic,
    dir: TempDir,
}

impl Rig {
    pub fn new() -> Self {
        Self::open(tempdir().unwrap())
    }

    /// Four documents in the index `mixed`, with several values, none, and extreme ones.
    pub fn with_mixed() -> Self {
        let rig = Self::new();
        let types = [
            ("k", "keyword"),
            ("i", "integer"),
            ("one", "short"),
            ("l", "long"),
            ("f", "float"),
            ("d", "double"),
            ("at", "date"),
            ("ip", "ip"),
        ];
        let properties = Value::from_iter(types.map(|(name, kind)| (name, json!({"type": kind}))));
        rig.ok("PUT", "/mixed", json!({"mappings": {"properties": properties}}));
        let documents = [
            json!({
                "k": ["b", "a", "b"], "i": [5, 1, 5], "one": 1, "l": 9_007_199_254_740_993_i64,
                "f": [0.7, 0.1], "d": 0.5, "at": "2026-01-01", "ip": ["10.0.0.2", "10.0.0.1", "10.0.0.2"],
                "o": {"x": 1, "e": {}}, "_u": {"v": 1},
            }),
            json!({
                "k": "c", "i": 12, "l": -3, "f": 2.5, "d": 1e308, "at": "2026-01-03",
                "host.name": "n", "list": [{"x": 1}, {"y": 2}, {}],
            }),
            json!({"k": ["d1", "d2", "d3", "d4", "d5", "d6"], "i": 31, "d": 1e308, "at": "2026-01-04"}),
            json!({"z": 1}),
        ];
        for (id, document) in documents.iter().enumerate() {
            rig.ok("PUT", &format!("/mixed/_doc/{id}"), document);
        }
        rig
    }

    fn open(dir: TempDir) -> Self {
        let engine = Engine::open_with(
            dir.path(),
            Settings::default(),
            Arc::new(ManualClock::new(NOW)),
            expressions(None),
        );
        let engine = Arc::new(engine.unwrap());
        Self { elastic: Elastic::new(Arc::clone(&engine)), engine, dir }
    }

    pub fn restart(self) -> Self {
        let Self { engine, elastic, dir } = self;
        drop((engine, elastic));
        Self::open(dir)
    }

    pub fn send(&self, method: &str, target: &str, body: &str) -> Reply {
        let (path, query) = target.split_once('?').unwrap_or((target, ""));
        self.elastic.handle(&Request { method, path, query, body: body.as_bytes(), now: NOW })
    }

    pub fn ok(&self, method: &str, target: &str, body: impl ToString) -> Value {
        let reply = self.send(method, target, &body.to_string());
        assert!(reply.status < 300, "{method} {target}: {}", reply.body);
        serde_json::from_str(&reply.body).unwrap()
    }

    pub fn index(&self, index: &str, documents: impl IntoIterator<Item = Value>) {
        let body: String = documents
            .into_iter()
            .map(|document| format!("{{\"index\":{{}}}}\n{document}\n"))
            .collect();
        let reply = self.ok("POST", &format!("/{index}/_bulk"), body);
        assert_eq!(reply["errors"], false, "{reply}");
    }

    pub fn search(&self, index: &str, body: &Value) -> (Value, Route) {
        let reply =
            self.send("POST", &format!("/{index}/_search?filter_path=-took"), &body.to_string());
        assert_eq!(reply.status, 200, "{body}: {}", reply.body);
        (serde_json::from_str(&reply.body).unwrap(), reply.route.unwrap())
    }

    pub fn count(&self, index: &str, query: Value) -> u64 {
        self.ok("POST", &format!("/{index}/_count"), json!({"query": query}))["count"]
            .as_u64()
            .unwrap()
    }

    /// Keeps a view for each leaf of the searches, with its filter turned into keys.
    pub fn keep_views(&self, index: &str, bodies: &[Value], width: Duration) {
        let search = |body: &Value| ElasticSearch { index: index.to_owned(), body: body.clone() };
        let leaves = bodies
            .iter()
            .flat_map(|body| readers(&search(body), &self.engine.tables(), None).unwrap());
        let views = leaves.map(|leaf| View {
            keys: leaf.keys.union(&Keys::By(
                leaf.filter.predicates().flat_map(Predicate::keys).cloned().collect(),
            )),
            source: leaf.source,
            filter: Default::default(),
            layout: Layout::Panes { width, closed: Closed::Start },
            states: leaf
                .measures
                .iter()
                .map(|measure| State { kind: measure.state(), input: measure.input.clone() })
                .collect(),
        });
        self.engine
            .set_views(&Vec::from_iter(std::collections::BTreeSet::from_iter(views)))
            .unwrap();
        (0..3).for_each(|_| self.engine.maintain().unwrap());
    }
}
