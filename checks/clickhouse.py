"""Compares /clickhouse/ with ClickHouse itself, and drives it with clickhouse-connect.

    python checks/clickhouse.py PANEWISE [--seed N] [--queries N]

It needs chdb, clickhouse-connect and pyarrow.
"""

import argparse
import contextlib
import io
import json
import math
import re
import subprocess
import sys
import tempfile
import time
import urllib.error
import urllib.parse
import urllib.request
from collections.abc import Callable, Iterator
from datetime import UTC, date, datetime
from decimal import Decimal
from email.message import Message
from pathlib import Path
from random import Random
from typing import Any

import clickhouse_connect
import pyarrow
import pyarrow.parquet
from chdb.session import Session

import clickhouse_queries as queries

TOKEN = "check-token"
results: list[bool] = []


def check(name: str, difference: Callable[[], Any]) -> None:
    """Passes if there is no difference."""
    try:
        found = difference()
    except Exception as error:
        found = f"{type(error).__name__}: {error}"
    results.append(not found)
    if found:
        print(f"FAILED {name}\n  {str(found)[:600]}")


def unless_equal(found: Any, expected: Any) -> str:
    return "" if found == expected else f"found {found!r}, expected {expected!r}"


@contextlib.contextmanager
def panewise(binary: str, folder: str, workload: dict[str, Any]) -> Iterator[str]:
    Path(folder, "workload.json").write_text(json.dumps(workload))
    command = [str(Path(binary).resolve()), "serve", "--no-learning", "--data-dir", "data", "--token", TOKEN]
    command += ["--workload", "workload.json", "--listen", "127.0.0.1:0"]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout
            yield process.stdout.readline().split()[-1].rstrip("/")
        finally:
            process.terminate()


def post(url: str, sql: str, data: bytes | None = None, **options: str) -> tuple[bytes, Message]:
    query = urllib.parse.urlencode(options if data is None else {"query": sql, **options})
    body = sql.encode() if data is None else data
    request = urllib.request.Request(f"{url}/clickhouse/?{query}", body, {"X-ClickHouse-Key": TOKEN})
    try:
        with urllib.request.urlopen(request) as reply:
            return reply.read(), reply.headers
    except urllib.error.HTTPError as error:
        raise RuntimeError(error.read().decode()) from None


def close(ours: str, theirs: str, tolerance: float) -> bool:
    try:
        return ours == theirs or math.isclose(float(ours), float(theirs), rel_tol=tolerance, abs_tol=1e-9)
    except ValueError:
        return False


def compare(url: str, oracle: Session, sql: str, routes: tuple[str, ...] = ()) -> str:
    """The first difference in names, types or rows."""
    format = "TabSeparatedWithNamesAndTypes"
    body, headers = post(url, sql, default_format=format)
    if routes and headers["X-Panewise-Route"] not in routes:
        return f"the route is {headers['X-Panewise-Route']}"
    # ClickHouse's quantile samples at random, so the bound is checked against the exact one.
    exact = sql.replace("quantile(", "quantileExactInclusive(")
    expected = oracle.query(exact, format).bytes().decode().replace("quantileExactInclusive(", "quantile(", sql != exact)
    ours, theirs = ([line.split("\t") for line in text.split("\n")] for text in (body.decode(), expected))
    theirs[1] = [re.sub(r"LowCardinality\((.*)\)", r"\1", name) for name in theirs[1]]
    if ours[:2] != theirs[:2]:
        pairs = zip(zip(*ours[:2]), zip(*theirs[:2]))
        return "; ".join(filter(None, (unless_equal(a, b) for a, b in pairs))) or "other columns"
    bound = float(headers["X-Panewise-Error"] or 0)
    for row, (found, wanted) in enumerate(zip(ours[2:], theirs[2:])):
        for name, kind, a, b in zip(ours[0], ours[1], found, wanted):
            tolerance = max(1.5 * bound, 1e-9 if "Float" in kind else 0)
            if a != b and not (tolerance and close(a, b, tolerance)):
                return f"row {row}, {name}: {unless_equal(a, b)}"
    return unless_equal(len(ours), len(theirs))


def check_dialect(url: str, oracle: Session, random: Random, count: int) -> None:
    statements = [f"SELECT {items} FROM t ORDER BY id" for items in queries.PER_ROW]
    for rest in ["GROUP BY k ORDER BY k", "", "WHERE id > 1000000"]:
        statements += [f"SELECT {items} FROM t {rest}" for items in queries.PER_GROUP]
    statements += queries.WHOLE + [queries.generated(random) for _ in range(count)]
    for sql in statements:
        check(sql, lambda: compare(url, oracle, sql))


def check_formats(url: str, oracle: Session) -> None:
    flat = "SELECT * EXCEPT (k) FROM t ORDER BY id LIMIT 50"
    nested = "SELECT id, (n, s, ts) AS pair, [s, ns] AS list, 1 / n AS x FROM t ORDER BY id LIMIT 50"
    readers: dict[str, Callable[[bytes], Any]] = {
        "JSON": lambda body: {**json.loads(body), "statistics": 0, "rows_before_limit_at_least": 0},
        "Parquet": lambda body: pyarrow.parquet.read_table(io.BytesIO(body)).to_pylist(),
        "Arrow": lambda body: pyarrow.ipc.open_file(body).read_all().to_pylist(),
        "ArrowStream": lambda body: pyarrow.ipc.open_stream(body).read_all().to_pylist(),
    }
    readers["JSONCompact"] = readers["JSON"]
    both_ways = ["TabSeparated", "TSVWithNames", "CSV", "CSVWithNamesAndTypes", "JSONEachRow"]
    both_ways += ["Values", "Native", "Parquet", "Arrow", "ArrowStream"]
    for format in [*both_ways, "JSON", "JSONCompact"]:
        read = readers.get(format, bytes)
        for sql in [flat] if format in ("Parquet", "Arrow", "ArrowStream") else [flat, nested]:
            found = lambda: read(post(url, f"{sql} FORMAT {format}")[0])
            check(f"{sql} as {format}", lambda: unless_equal(found(), read(oracle.query(sql, format).bytes())))

    def round_trip(format: str) -> str:
        post(url, "DROP TABLE IF EXISTS copy")
        post(url, queries.TYPED.replace("TABLE t", "TABLE copy"))
        data = oracle.query("SELECT * FROM t", format).bytes()
        for _ in range(2):
            post(url, f"INSERT INTO copy FORMAT {format}", data, insert_deduplication_token="once")
        copy, original = (post(url, f"SELECT * FROM {table} ORDER BY id")[0] for table in ("copy", "t"))
        return unless_equal(copy, original)

    for format in both_ways:
        check(f"an insert of {format}", lambda: round_trip(format))


def check_client(url: str, compress: bool | str) -> str:
    address = urllib.parse.urlsplit(url)
    client = clickhouse_connect.get_client(
        host=address.hostname, port=address.port, proxy_path="clickhouse", password=TOKEN, compress=compress
    )
    client.command("DROP TABLE IF EXISTS orders")
    client.command(
        "CREATE TABLE orders (at DateTime64(3, 'UTC'), day Date, shop LowCardinality(Nullable(String)),"
        " price Decimal(9, 2), paid Bool) ENGINE = MergeTree ORDER BY at"
    )
    row = (datetime(2024, 1, 2, 3, 4, 5, 6000, UTC), date(2024, 1, 2), "é'", Decimal("1.25"), True)
    client.insert("orders", [row] * 500 + [(*row[:2], None, *row[3:])])
    client.insert_arrow("orders", client.query_arrow("SELECT * FROM orders WHERE shop IS NULL"))
    chosen = client.query("SELECT * FROM orders WHERE shop = {shop:String}", {"shop": row[2]}).result_rows
    found = [
        client.ping(),
        client.command("SELECT count() FROM orders"),
        {(chosen_row[0].replace(tzinfo=UTC), *chosen_row[1:]) for chosen_row in chosen},
        client.query("SELECT shop FROM orders LIMIT 0").column_names,
        client.query_arrow("SELECT sum(price) AS total FROM orders").to_pylist(),
    ]
    return unless_equal(found, [True, 502, {row}, ("shop",), [{"total": Decimal("627.50")}]])


def status(url: str, path: str, headers: dict[str, str]) -> tuple[int, str]:
    try:
        with urllib.request.urlopen(urllib.request.Request(url + path, None, headers)) as reply:
            return reply.status, reply.read().decode()
    except urllib.error.HTTPError as error:
        return error.code, error.read().decode()[:10]


def check_route(url: str) -> None:
    pinned = {"X-ClickHouse-Key": TOKEN, "X-Panewise-Time": "2024-01-02T03:04:05Z"}
    for path, headers, expected in [
        ("/clickhouse/ping", {}, (200, "Ok.\n")),
        ("/clickhouse/?query=SELECT+1", {}, (401, "Code: 516.")),
        ("/clickhouse/?query=SELECT+1", {"X-ClickHouse-Key": "wrong"}, (401, "Code: 516.")),
        ("/clickhouse?query=SELECT+now()", pinned, (200, "2024-01-02 03:04:05\n")),
    ]:
        check(path, lambda: unless_equal(status(url, path, headers), expected))


def check_without_raw_data(binary: str) -> None:
    table = {"name": "events", "time_column": "ts", "columns": {"ts": "timestamp", "region": "string"}}
    workload = {"deployment": {"raw_data_retained": False}, "tables": [table]}
    with tempfile.TemporaryDirectory() as folder, panewise(binary, folder, workload) as url:
        post(url, "INSERT INTO events VALUES (now(), 'eu')")
        found = status(url, "/clickhouse/?query=SELECT+*+FROM+events", {"X-ClickHouse-Key": TOKEN})
        check("rows that are not retained", lambda: unless_equal(found[0], 422))


def check_panels(url: str, oracle: Session, random: Random, routes: tuple[str, ...]) -> None:
    for panel in queries.PANELS:
        for _ in range(4):
            sql = panel.format(range=queries.time_filter(random))
            check(f"{routes[0]}: {sql}", lambda: compare(url, oracle, sql, routes))


def wait_for_views(url: str, panels: list[str]) -> None:
    """New views are filled from the stored rows in the background."""
    deadline = time.monotonic() + 20
    for sql in panels:
        while post(url, sql)[1]["X-Panewise-Route"] == "raw" and time.monotonic() < deadline:
            time.sleep(0.1)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("panewise")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--queries", type=int, default=200, help="how many to generate")
    arguments = parser.parse_args()
    random, oracle = Random(arguments.seed), Session()
    oracle.query("SET session_timezone = 'UTC'")
    setup = [queries.TYPED, queries.EVENTS]
    setup.append("INSERT INTO t FORMAT JSONEachRow " + queries.typed_rows(random, 300))
    setup.append("INSERT INTO events FORMAT JSONEachRow " + queries.event_rows(random, 20_000))
    recent = "ts >= now() - INTERVAL 2 DAY"
    declared = [
        {"name": f"panel{at}", "sql": sql.format(range=recent), "dialect": "clickhouse", "every": "1m"}
        for at, sql in enumerate(queries.PANELS)
    ]
    with tempfile.TemporaryDirectory() as folder:
        with panewise(arguments.panewise, folder, {}) as url:
            for statement in setup:
                oracle.query(statement)
                post(url, statement)
            check_dialect(url, oracle, random, arguments.queries)
            check_panels(url, oracle, random, ("raw",))
            check_formats(url, oracle)
            check_route(url)
            for compress in [True, False, "gzip", "zstd"]:
                check(f"clickhouse-connect, compress={compress}", lambda: check_client(url, compress))
        with panewise(arguments.panewise, folder, {"queries": declared}) as url:
            wait_for_views(url, [sql.format(range="1") for sql in queries.PANELS])
            check_panels(url, oracle, random, ("summary", "mixed"))
    check_without_raw_data(arguments.panewise)
    print(f"{sum(results)} passed, {results.count(False)} failed")
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
