"""Checks the PostgreSQL protocol with psql and psycopg, and compares answers with PostgreSQL's.

    python checks/postgres.py PANEWISE [--postgres-bin DIR] [--corpora DIR] [--seed N] [--queries N]

It needs psycopg 3, and psql, initdb and postgres in --postgres-bin or on PATH.
"""

import argparse
import contextlib
import csv
import os
import re
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Any

import psycopg

import postgres_differential as differential

TOKEN = "check-token"
results: list[bool] = []


def check(name: str, found: Callable[[], Any], expected: Any) -> None:
    """An error counts as its SQLSTATE, so that refusals can be expected too."""
    try:
        value = found()
    except psycopg.Error as error:
        value = error.sqlstate if error.sqlstate == expected else f"{error.sqlstate}: {error}"
    results.append(value == expected)
    if not results[-1]:
        print(f"FAILED {name}\n  found    {value!r}\n  expected {expected!r}")


@dataclass
class Server:
    url: str
    dsn: str


@contextlib.contextmanager
def panewise(binary: str, workload: str = "") -> Iterator[Server]:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "workload.yaml").write_text(workload)
        command = [binary, "serve", "--no-learning", "--data-dir", "data", "--workload", "workload.yaml"]
        command += ["--listen", "127.0.0.1:0", "--pg-listen", "127.0.0.1:0", "--token", TOKEN]
        with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as process:
            try:
                assert process.stdout
                url, address = (process.stdout.readline().split()[-1] for _ in range(2))
                yield Server(url, address.replace("://", f"://ann:{TOKEN}@"))
            finally:
                process.terminate()


@contextlib.contextmanager
def postgresql(tools: Path) -> Iterator[str]:
    with tempfile.TemporaryDirectory() as folder:
        # PostgreSQL refuses to run as root.
        user = "nobody" if os.geteuid() == 0 else None
        if user:
            shutil.chown(folder, user)
        quiet: dict[str, Any] = {"user": user, "cwd": folder, "stdout": subprocess.DEVNULL}
        initdb = [tools / "initdb", "-D", "data", "-U", "ann", "-A", "trust", "-E", "UTF8"]
        subprocess.run([*initdb, "--no-locale", "--no-sync"], check=True, **quiet)
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        command = [tools / "postgres", "-D", "data", "-h", "127.0.0.1", "-p", str(port), "-k", ""]
        command += ["-c", "TimeZone=UTC", "-F"]
        with subprocess.Popen(command, stderr=subprocess.DEVNULL, **quiet) as process:
            try:
                dsn = f"postgresql://ann@127.0.0.1:{port}/postgres"
                while process.poll() is None and subprocess.call(
                    [tools / "pg_isready", "-qd", dsn]
                ):
                    time.sleep(0.2)
                yield dsn
            finally:
                process.terminate()


def check_values(dsn: str) -> None:
    noon = datetime(2024, 3, 1, 12, 0, 0, 250_000, UTC)
    row = (noon, noon.replace(tzinfo=None), date(2024, 3, 1), "it's; ü", 2**40, -7, 0.1)
    row += (Decimal("-0.05"), True)
    empty = (noon + timedelta(hours=1),) + (None,) * 8
    with psycopg.connect(dsn) as db:
        db.execute(
            "CREATE TABLE kinds (ts timestamptz NOT NULL, wall timestamp, day date, name text,"
            " big bigint, small smallint, ratio double precision, price numeric(12, 2), ok boolean)"
        )
        for style in "stb":
            insert = f"INSERT INTO kinds VALUES ({', '.join(['%' + style] * 9)})"
            db.cursor().executemany(insert, [row, empty])
        db.commit()
    with psycopg.connect(dsn, autocommit=True) as db:

        def rows(sql: str, *values: Any, **how: Any) -> Callable[[], Any]:
            return lambda: db.execute(sql, values or None, **how).fetchall()

        for binary in (False, True):
            everything = rows("SELECT * FROM kinds ORDER BY ts", binary=binary)
            check(f"all types, binary={binary}", everything, [row] * 3 + [empty] * 3)
        columns = "ts wall day name big small ratio price ok".split()
        for style in "stb":
            for column, value in zip(columns, row):
                sql = f"SELECT count(*) FROM kinds WHERE {column} = %{style}"
                check(sql, rows(sql, value), [(3,)])
        for condition, value, count in [
            ("small < %s", -6.5, 3),
            ("small = %s", -7.4, 0),
            ("small < %s", 100_000, 3),
            ("price = %s", Decimal("-0.051"), 0),
            ("small = %s", "-7", 3),
            ("small = ANY(%s)", [-7, 1], 3),
            ("name = ANY(%s)", ["it's; ü", "b"], 3),
            ("ts > %s", "2024-03-01 12:30:00+00", 3),
            ("ts > now() - %s", timedelta(days=36_500), 6),
        ]:
            sql = f"SELECT count(*) FROM kinds WHERE {condition}"
            check(f"{sql} with {value!r}", rows(sql, value), [(count,)])
        for limit in range(8):
            prepared = rows("SELECT ok FROM kinds LIMIT %s", limit, prepare=True)
            check("a prepared statement", lambda: len(prepared()), min(limit, 6))
        check("bare parameters", rows("SELECT %s, %s, %s", 1, "a", None), [(1, "a", None)])

        db.execute("SET TIME ZONE 'Asia/Kolkata'")
        check("the zone is reported", lambda: db.info.parameter_status("TimeZone"), "Asia/Kolkata")
        midnight = datetime(2024, 2, 29, 18, 30, tzinfo=UTC)
        days = rows("SELECT DISTINCT date_trunc('day', ts) FROM kinds")
        check("days follow the zone", days, [(midnight,)])
        local = rows("SELECT count(*) FROM kinds WHERE ts > %s", "2024-03-01 18:00:00")
        check("parameters follow the zone", local, [(3,)])
        for sql, state in [
            ("SELEC 1", "42601"),
            ("SELECT * FROM absent", "42P01"),
            ("SELECT absent FROM kinds", "42703"),
            ("SELECT absent(1)", "42883"),
            ("SELECT name, count(*) FROM kinds", "42803"),
            ("SELECT big / 0 FROM kinds", "22012"),
            ("SELECT 'x'::int", "22P02"),
            ("CREATE TABLE kinds (a int)", "42P07"),
            ("INSERT INTO kinds (name) VALUES ('a')", "23502"),
            ("INSERT INTO kinds (ts, small) VALUES (now(), 100000)", "22003"),
            ("INSERT INTO kinds (ts, small) VALUES (now(), 'x')", "22P02"),
            ("TRUNCATE kinds", "0A000"),
            ("SET DateStyle = 'German'", "0A000"),
            ("SET TIME ZONE 'Nowhere'", "22023"),
            ("SET absent = 1", "42704"),
            ("BEGIN ISOLATION LEVEL SERIALIZABLE", "0A000"),
        ]:
            check(sql, rows(sql), state)
        endless = rows("SELECT sum(v) FROM generate_series(1, 2000000000) t(v)")
        threading.Timer(0.3, db.cancel).start()
        check("a cancellation", endless, "57014")
        db.execute("SET statement_timeout = '50ms'")
        check("a timeout", endless, "57014")


def check_transactions(dsn: str) -> None:
    with psycopg.connect(dsn) as db, psycopg.connect(dsn, autocommit=True) as other:

        def seen(by: psycopg.Connection[Any]) -> Callable[[], Any]:
            return lambda: [n for (n,) in by.execute("SELECT n FROM ledger ORDER BY n")]

        db.execute("CREATE TABLE ledger (n int NOT NULL)")
        db.execute("INSERT INTO ledger VALUES (%s)", [1])
        check("a transaction reads its own rows", seen(db), [1])
        db.rollback()
        check("a rolled-back table", seen(other), "42P01")
        other.execute("CREATE TABLE ledger (n int NOT NULL)")
        db.execute("INSERT INTO ledger VALUES (2)")
        check("uncommitted rows", seen(other), [])
        with contextlib.suppress(psycopg.DataError), db.transaction():
            db.execute("INSERT INTO ledger VALUES (3)")
            db.execute("SELECT 1 / 0")
        db.commit()
        check("a savepoint", seen(other), [2])
        insert = "INSERT INTO ledger VALUES (%s)"
        check("a bad batch", lambda: other.cursor().executemany(insert, [[4], [None]]), "23502")
        check("a bad batch leaves nothing", seen(other), [2])
        db.execute("DROP TABLE ledger")
        db.rollback()
        check("a rolled-back drop", seen(other), [2])
        db.read_only = True
        check("read only", lambda: db.execute(insert, [5]), "25006")
        check("a failed transaction", seen(db), "25P02")


def check_grafana(dsn: str) -> None:
    """Statements of the shapes that Grafana's query editor and macros produce."""
    path = "string_to_array(current_setting('search_path'), ',')"
    on_path = (
        "quote_ident(table_schema) IN (SELECT CASE WHEN trim(s[i]) = '\"$user\"' THEN user"
        f" ELSE trim(s[i]) END FROM generate_series(array_lower({path}, 1),"
        f" array_upper({path}, 1)) AS i, {path} s)"
    )
    tables = (
        f"SELECT CASE WHEN {on_path} THEN quote_ident(table_name) ELSE quote_ident(table_schema)"
        " || '.' || quote_ident(table_name) END AS \"table\" FROM information_schema.tables"
        " WHERE quote_ident(table_schema) NOT IN ('information_schema', 'pg_catalog')"
        f" ORDER BY CASE WHEN {on_path} THEN 0 ELSE 1 END, 1"
    )
    columns = (
        'SELECT quote_ident(column_name) AS "column", data_type AS "type"'
        " FROM information_schema.columns WHERE CASE WHEN array_length(parse_ident('{0}'), 1) = 2"
        " THEN quote_ident(table_schema) = (parse_ident('{0}'))[1]"
        " AND quote_ident(table_name) = (parse_ident('{0}'))[2]"
        f" ELSE quote_ident(table_name) = '{{0}}' AND {on_path} END"
    )
    within = "FROM kinds WHERE ts BETWEEN '2024-03-01T11:00:00.123Z' AND '2024-03-01T12:30:00Z'"
    noon = datetime(2024, 3, 1, 12, tzinfo=UTC)
    with psycopg.connect(dsn, autocommit=True, options="-c extra_float_digits=2") as db:
        for sql, expected in [
            ("SELECT current_setting('server_version_num')::int/100 as version", [(1600,)]),
            ("SELECT extversion FROM pg_extension WHERE extname = 'timescaledb'", []),
            (
                "SELECT current_database(), current_schema(), current_user",
                [("panewise", "public", "ann")],
            ),
            (tables, [("kinds",), ("ledger",)]),
            (columns.format("ledger"), [("n", "integer")]),
            (columns.format("public.ledger"), [("n", "integer")]),
            (
                f'SELECT floor(extract(epoch from ts)/300)*300 AS "time", count(*) {within} GROUP BY 1 ORDER BY 1',
                [(noon.timestamp(), 3)],
            ),
            (
                f"SELECT time_bucket('300.000s',ts) AS \"time\", count(*) {within} GROUP BY 1",
                [(noon, 3)],
            ),
            (
                f'SELECT extract(epoch from ts) as "time" {within} LIMIT 1',
                [(noon.timestamp() + 0.25,)],
            ),
        ]:
            check(sql, lambda: db.execute(sql).fetchall(), expected)
        check("a ping", lambda: db.execute("-- ping").statusmessage, None)


def check_psql(psql: Path, dsn: str) -> None:
    def says(command: str, pattern: str, to: str = dsn) -> None:
        done = subprocess.run([psql, "-XAtd", to, "-c", command], capture_output=True, text=True)
        said = done.stdout + done.stderr
        check(f"psql {command}", lambda: pattern if re.fullmatch(pattern, said) else said, pattern)

    says(r"\dt", r"public\|kinds\|table\|\w+\npublic\|ledger\|table\|\w+\n")
    says(r"\d ledger", r"n\|integer\|\|not null\|\n")
    says(r"\d kinds", r"ts\|timestamp with time zone\|\|not null\|\n(.*\n){8}")
    says(r"\d+ ledger", r"n\|integer\|\|not null\|.*\n")
    says(r"\dt+ ledger", r"public\|ledger\|table\|.*\n")
    says(r"\dn", r"public\|.*\n")
    says("SELECT 1; SELECT 'a;b' -- c;\n; SHOW timezone", "1\na;b\nUTC\n")
    says(
        "SET timezone = 'America/Chicago'; SELECT ts, wall, ratio, price, ok FROM kinds WHERE ok LIMIT 1",
        r"SET\n2024-03-01 06:00:00.25-06\|2024-03-01 12:00:00.25\|0.1\|-0.05\|t\n",
    )
    says("SELECT version()", "PostgreSQL 16.*Panewise.*\n")
    says("SELECT 1", "(?s).*password authentication failed.*", dsn.replace(TOKEN, "wrong"))


def check_weather(binary: str, server: Server, file: Path) -> None:
    with file.open(newline="") as text:
        rows = list(csv.DictReader(text))
    load = [binary, "load", "weather", file, "--url", server.url, "--token", TOKEN]
    check("the weather loads", lambda: subprocess.run(load, capture_output=True).returncode, 0)
    expected = (
        len(rows),
        sum(row["wind_gust"] != "NA" for row in rows),
        max(float(row["temp"]) for row in rows if row["temp"] != "NA"),
        sum(int(row["wind_dir"]) for row in rows if row["wind_dir"] != "NA"),
        max(datetime.fromisoformat(row["time_hour"]) for row in rows),
    )
    sql = "SELECT count(*), count(wind_gust), max(temp), sum(wind_dir), max(time_hour) FROM weather"
    with psycopg.connect(server.dsn) as db:
        check("the weather", lambda: db.execute(sql).fetchone(), expected)


def check_against_postgresql(binary: str, reference: str, seed: int, count: int) -> None:
    rows, queries = differential.generate(seed, count)
    with psycopg.connect(reference, autocommit=True) as theirs:
        theirs.execute(differential.CREATE)
        theirs.cursor().executemany(differential.INSERT, rows)
        for name, workload in [("raw", ""), ("views", differential.workload(queries))]:
            with (
                panewise(binary, workload) as server,
                psycopg.connect(server.dsn, autocommit=True) as ours,
            ):
                if not workload:
                    ours.execute(differential.CREATE + " WITH (time_column = 'ts')")
                for start in range(0, len(rows), 500):
                    ours.cursor().executemany(differential.INSERT, rows[start : start + 500])
                served = 0
                for query in queries:
                    label = f"{name}, in {query.zone}: {query.sql}"
                    check(label, lambda: differential.difference(ours, theirs, query), None)
                    served += ours.execute("SHOW panewise.route").fetchall() in (
                        [("summary",)],
                        [("mixed",)],
                    )
                if workload:
                    print(f"views served {served} of {len(queries)} queries")
                    check("views serve many queries", lambda: served > len(queries) / 4, True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("panewise", type=os.path.abspath)
    parser.add_argument(
        "--postgres-bin", type=Path, default=Path(shutil.which("initdb") or ".").parent
    )
    parser.add_argument("--corpora", type=Path, help="a folder that holds events/weather.csv")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--queries", type=int, default=200)
    args = parser.parse_args()
    tools = args.postgres_bin.resolve()
    with panewise(args.panewise) as server:
        check_values(server.dsn)
        check_transactions(server.dsn)
        check_grafana(server.dsn)
        check_psql(tools / "psql", server.dsn)
        if args.corpora:
            check_weather(args.panewise, server, args.corpora / "events" / "weather.csv")
    with postgresql(tools) as reference:
        check_against_postgresql(args.panewise, reference, args.seed, args.queries)
    print(f"{sum(results)} passed, {len(results) - sum(results)} failed")
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
