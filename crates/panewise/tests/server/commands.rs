//! `load`, `query` and `--pg-listen`.

use std::path::Path;
use std::process::Command;

use crate::harness::{Server, body, output, panewise, refusal, serve};

const SALES: &str = "Day;Shop;Amount\n13.01.2024;=1+1;1,5\n14.01.2024;\u{1b}[2J;-2\n";
const TOTAL: &str = "SELECT count(*) AS n, sum(amount) AS total FROM sales";

/// Runs in `dir`, where the default data directory is, so that it never looks for a server.
fn command(dir: &Path, arguments: &[&str]) -> Command {
    let mut command = panewise(arguments[0]);
    command.current_dir(dir).env("PANEWISE_DATA_DIR", "data").args(&arguments[1..]);
    command
}

fn with_files() -> tempfile::TempDir {
    let dir = tempfile::tempdir().unwrap();
    std::fs::create_dir(dir.path().join("data")).unwrap();
    std::fs::write(dir.path().join("good.csv"), SALES).unwrap();
    std::fs::write(dir.path().join("bad.csv"), SALES.replace("-2", "two")).unwrap();
    dir
}

#[test]
fn a_directory_is_loaded_and_queried_without_a_server() {
    let dir = with_files();
    let run = |arguments: &[&str]| output(&mut command(dir.path(), arguments));
    for _ in 0..2 {
        assert!(run(&["load", "Sales", "good.csv", "--resume", "7"]).contains("Loaded 2 rows"));
    }
    let said = refusal(&mut command(dir.path(), &["load", "sales", "good.csv", "bad.csv"]));
    assert!(said.contains(r#"bad.csv, line 3, column "amount": "two" is not a number"#), "{said}");
    assert_eq!(run(&["query", TOTAL, "-f", "csv"]), "n,total\n2,-0.5\n");

    let shops = "SELECT shop, amount FROM sales ORDER BY day";
    assert_eq!(run(&["query", shops, "-f", "csv"]), "shop,amount\n'=1+1,1.5\n\u{1b}[2J,-2.0\n");
    assert!(run(&["query", shops, "-f", "csv", "--verbatim"]).contains("\n=1+1,"));
    assert!(run(&["query", shops]).contains(r"| \u001b[2J |   -2.0 |"));

    let workload = "queries:
      - {name: a, sql: SELECT count(*) AS n FROM sales WHERE day > now()}
      - {name: b, sql: SELECT uniqExact(shop) AS n FROM sales, dialect: clickhouse}";
    std::fs::write(dir.path().join("w.yaml"), workload).unwrap();
    let batch =
        run(&["query", "--workload", "w.yaml", "--time", "2024-01-13T12:00:00Z", "-f", "csv"]);
    assert_eq!(batch, "query,n\na,1\n\nquery,n\nb,2\n");

    let workload = "queries:
      - {name: loose, sql: SELECT count(DISTINCT shop) FROM sales, accuracy: {relative_error: 0.1}}
      - {name: write, sql: DROP TABLE sales}";
    std::fs::write(dir.path().join("w.yaml"), workload).unwrap();
    let batch = command(dir.path(), &["query", "--workload", "w.yaml"]).output().unwrap();
    let [said, complaint] = [batch.stdout, batch.stderr].map(|it| String::from_utf8(it).unwrap());
    assert!(said.ends_with("(1 row, with an error of at most 0.1)\n"), "{said}");
    assert!(!batch.status.success() && complaint.contains("write: only a query"), "{complaint}");
}

#[test]
fn a_running_server_is_reached_with_its_token() {
    let dir = with_files();
    let server = Server::start(serve(dir.path(), None).args(["--token", "secret"]));
    let local = |arguments: &[&str]| {
        let mut command = command(dir.path(), arguments);
        command.env("PANEWISE_LISTEN", &server.address);
        command
    };
    assert!(refusal(&mut local(&["load", "sales", "good.csv"])).contains("wants its token"));
    assert!(refusal(&mut local(&["query", TOTAL, "--data-dir", "data"])).contains("is in use"));
    let run = |arguments: &[&str]| output(local(arguments).env("PANEWISE_TOKEN", "secret"));
    run(&["load", "sales", "good.csv"]);
    run(&["load", "sales", "good.csv", "--url", &server.address]);
    assert!(run(&["query", TOTAL, "-f", "json"]).ends_with("\"rows\":[[4,-1.0]]}\n"));

    let samples = body(&[("up", &[("job", "a")], &[(0, 1.0), (60, 2.0)])]);
    let sent =
        server.send("POST", "/api/v1/write", &[("authorization", "Bearer secret")], &samples);
    assert_eq!(sent.unwrap().status, 204);
    let [first, last] = [0, 60].map(|secs| crate::harness::at(secs).to_string());
    let points = run(&[
        "query", "--promql", "up", "--time", &last, "--range", "1m", "--step", "1m", "-f", "csv",
    ]);
    assert_eq!(points, format!("__name__,job,time,value\nup,a,{first},1\nup,a,{last},2\n"));
}

#[test]
fn the_postgresql_listener_stops_with_the_server() {
    let dir = tempfile::tempdir().unwrap();
    let server = Server::start(serve(dir.path(), None).args(["--pg-listen", "127.0.0.1:0"]));
    assert!(server.stop().success());
}
