//! The demo, from its table to its cleaning up.

use panewise::synthetic::PANELS;
use tempfile::tempdir;

use crate::harness::{Server, panewise};

#[test]
fn the_demo_compares_every_panel_serves_and_leaves_nothing() {
    let temporary = tempdir().unwrap();
    let server = Server::start(panewise("demo").env("TMPDIR", temporary.path()));
    for panel in PANELS {
        let row = server.preamble.lines().find(|line| line.starts_with(panel.name)).unwrap();
        assert!(row.ends_with("summary  agree"), "{row}");
        assert!(!server.get("/api/v1/query", &[("query", panel.promql)]).values().is_empty());
    }
    #[cfg(feature = "sql")]
    for panel in panewise::synthetic::EVENT_PANELS {
        let row = server.preamble.lines().find(|line| line.starts_with(panel.name)).unwrap();
        assert!(row.contains(" agree") && !row.contains(" raw "), "{row}");
        let reply = server.get("/clickhouse/", &[("query", &panel.until_now())]);
        assert!(reply.status == 200 && !reply.text.is_empty(), "{reply:?}");
    }
    #[cfg(feature = "sql")]
    for panel in panewise::synthetic::SEARCH_PANELS {
        let row = server.preamble.lines().find(|line| line.starts_with(panel.name)).unwrap();
        assert!(row.contains(" agree") && !row.contains(" raw "), "{row}");
        let reply = server.get(&format!("/panewise/v1/queries/{}", panel.name), &[]);
        assert!(reply.status == 200 && reply.text.contains("doc_count"), "{reply:?}");
    }
    assert_eq!(temporary.path().read_dir().unwrap().count(), 1);
    assert!(server.stop().success());
    assert_eq!(temporary.path().read_dir().unwrap().count(), 0);
}
