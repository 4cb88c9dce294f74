"""PostgreSQL as the origin, over TLS and with passwords, read by a role that may only SELECT."""

import contextlib
import os
import signal
import socket
import ssl
import subprocess
import threading
import time
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import psycopg
from rig import DAY, HOUR, Ask, Front, Panel, free_port, now, process_seconds, wait_until

GROUP = "floor(extract(epoch from ts)/300)*300"
DOUBLE = 701


def select(items: str, rest: str = "", **options: Any) -> Panel:
    return Panel(f"SELECT {items} FROM events WHERE $time {rest}", **options)


def stamp(millis: int) -> str:
    return f"'{datetime.fromtimestamp(millis / 1000, UTC).isoformat(timespec='milliseconds')[:-6]}Z'"


class Server:
    panels = [
        select(f'{GROUP} AS "time", region, count(*)', "GROUP BY 1, 2 ORDER BY 1, 2"),
        select("count(*), count(latency), sum(bytes), avg(bytes), min(latency), max(latency), avg(latency)"),
        select("sum(price), avg(price), max(price), avg(weight), min(weight), max(ts), min(service), bool_or(status > 502)"),
        select("service, count(*) FILTER (WHERE status >= 500)::float8 / count(*) AS failed", "GROUP BY service ORDER BY service DESC"),
        select("route, sum(bytes) total", "GROUP BY route HAVING count(*) > 3 ORDER BY total DESC, route LIMIT 10 OFFSET 1"),
        select("data->>'kind' AS kind, round(avg((data->>'size')::int8), 2)", "AND data @> '{\"ok\": true}' GROUP BY 1 ORDER BY data->>'kind' NULLS FIRST"),
        select("date_trunc('hour', ts, 'Asia/Kolkata'), sum(count(*)) OVER (ORDER BY date_trunc('hour', ts, 'Asia/Kolkata'))", "GROUP BY 1 ORDER BY 1"),
        select("upper(region) AS region, count(DISTINCT status), sum(CASE WHEN status = 200 AND bytes > 9 THEN 1 END)", "GROUP BY region ORDER BY 1, 2, 3"),
        select("DISTINCT label", "AND (status = 404 OR bytes BETWEEN 1 AND 900) ORDER BY label"),
        select("count(*), sum(bytes), max(ts)", "AND region = 'nowhere'"),
        Panel("WITH a AS (SELECT e.region, avg(e.latency) AS l FROM public.events e WHERE ($time) -- all\n GROUP BY e.region) SELECT * FROM a ORDER BY l;"),
        select("percentile_cont(0.9) WITHIN GROUP (ORDER BY latency)", is_served=False),
        select("region, cardinality(array_agg(region))", "GROUP BY 1 ORDER BY 1", is_served=False),
        select("count(*)", "AND random() < 2", is_served=False),
        select("count(*)", "AND status = 404 OR status = 1", is_served=False),
        Panel("WITH events AS (SELECT * FROM events WHERE status = 404) SELECT count(*) FROM events WHERE $time", is_served=False),
        Panel("SELECT count(*) FROM guarded WHERE $time", is_served=False),
    ]
    choices = [
        [select("route, count(*), avg(bytes), max(label)", f"{tests} GROUP BY 1 ORDER BY 1")]
        for tests in [
            "AND service = 'svc-1' AND status IN (200, 404)",
            "AND service = 'svc-2' AND status = '503'",
            "AND events.service IN ('svc-3', 'SVC-4', 'svc-5 ', 'it''s') AND service IN ('svc-3', 'svc-6')",
            "AND 1=1 AND status = 0404",
            "",
        ]
    ]
    timed_panels = [
        select(f"{GROUP} AS t, region, count(*)", "GROUP BY 1, 2 ORDER BY 1, 2", name="requests"),
        select("region, percentile_cont(0.99) WITHIN GROUP (ORDER BY latency)", "GROUP BY 1", name="region_p99", is_served=False),
        select("service, count(DISTINCT user_id)", "GROUP BY 1", name="users", is_served=False),
        select("service, count(*) FILTER (WHERE status >= 500)::float8 / count(*)", "GROUP BY 1 ORDER BY 1", name="failures"),
        select("route, sum(bytes) AS total", "GROUP BY 1 ORDER BY total DESC, route LIMIT 10", name="top_bytes"),
        select("service, avg(latency)", "AND region = 'eu-west' GROUP BY 1 ORDER BY 1", name="one_region"),
    ]

    def __init__(self, folder: Path, tools: Path) -> None:
        self.folder, self.tools, self.port, self.is_timed = folder, tools, free_port(), False
        self.user: dict[str, Any] = {"user": 65_534, "group": 65_534} if os.getuid() == 0 else {}
        (folder / "password").write_text("secret")
        self.run("initdb", "-D", "data", "-U", "owner", "--pwfile", "password", "-A", "scram-sha-256", "--no-locale", "-E", "UTF8", "--no-sync")
        subject = ["-subj", "/CN=origin", "-addext", "subjectAltName=IP:127.0.0.1", "-addext", "basicConstraints=CA:FALSE"]
        self.run("openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-keyout", "data/server.key", "-out", "data/server.crt", *subject)
        self.start()
        self.execute("CREATE ROLE viewer LOGIN PASSWORD 'secret'", "CREATE ROLE follower LOGIN REPLICATION PASSWORD 'secret'")
        self.execute("ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO viewer, follower")

    def run(self, program: str, *arguments: str) -> None:
        subprocess.run([self.tools / program, *arguments], cwd=self.folder, check=True, capture_output=True, **self.user)

    def start(self) -> None:
        settings = ["TimeZone=UTC", "ssl=on", "wal_level=logical", "fsync=off", "shared_buffers=1GB", "log_min_messages=fatal"]
        # A session that asks for it waits for a standby that never comes.
        settings += ["synchronous_commit=local", "synchronous_standby_names=absent"]
        command = [self.tools / "postgres", "-D", "data", "-h", "127.0.0.1", "-p", str(self.port), "-k", ""]
        self.process = subprocess.Popen([*command, *(f"-c{it}" for it in settings)], cwd=self.folder, stderr=subprocess.DEVNULL, **self.user)
        wait_until("PostgreSQL is ready", lambda: self.execute("SELECT 1"))

    def stop(self) -> None:
        self.process.send_signal(signal.SIGINT)
        self.process.wait()

    def url(self, role: str, address: str = "") -> str:
        return f"postgresql://{role}:secret@{address or f'127.0.0.1:{self.port}'}/postgres"

    def execute(self, *statements: str) -> list[Any]:
        with psycopg.connect(self.url("owner"), autocommit=True) as connection:
            cursor = [connection.execute(statement) for statement in statements][-1]  # type: ignore
            return cursor.fetchall() if cursor.description else []

    def fronts(self) -> dict[str, list[str]]:
        verified = f"{self.url('viewer')}?sslmode=verify-full&sslrootcert={self.folder}/data/server.crt"
        return {
            "statistics": ["--postgres", verified],
            "replication": ["--postgres", self.url("follower"), "--postgres-publication", "changes"],
        }

    def load(self, rows: int, first: int, last: int, is_timed: bool) -> None:
        self.is_timed = is_timed
        columns = "ts timestamptz NOT NULL, region text, service text, route text, status int2, user_id int4, latency float8, bytes int4"
        if is_timed:
            self.execute(f"CREATE TABLE events ({columns})")
        else:
            more = 'price numeric, weight real, label varchar(12) COLLATE "en-x-icu", data jsonb'
            self.execute(f"CREATE TABLE events ({columns}, {more}, id serial) PARTITION BY RANGE (ts)")
            ends = ["MINVALUE", stamp(last - 20 * HOUR), stamp(last - 10 * HOUR), "MAXVALUE"]
            for number in range(3):
                self.execute(f"CREATE TABLE part{number} PARTITION OF events FOR VALUES FROM ({ends[number]}) TO ({ends[number + 1]})")
            # An update of the second comes without its old time.
            self.execute("ALTER TABLE part0 REPLICA IDENTITY FULL", "ALTER TABLE part1 ADD PRIMARY KEY (id)", "ALTER TABLE part2 REPLICA IDENTITY FULL")
            self.execute("CREATE SCHEMA closed", "CREATE TABLE closed.other ()", "CREATE PUBLICATION changes FOR TABLE events, closed.other")
        self.insert(rows, first, last)
        self.execute("CREATE INDEX ON events (ts)", "VACUUM ANALYZE events")
        self.execute("CREATE TABLE guarded AS SELECT ts, status FROM events LIMIT 20000", "ALTER TABLE guarded ENABLE ROW LEVEL SECURITY")
        self.execute("CREATE POLICY few ON guarded USING (status = 404)")

    def insert(self, rows: int, first: int, last: int) -> None:
        labels = r"""(ARRAY['a', 'B', 'b', 'É', '', 'NULL', 'x''"\,{', NULL])[1 + i % 8]"""
        data = "jsonb_build_object('kind', nullif(i % 3, 0), 'size', i, 'ok', i % 5 > 0)"
        more = "" if self.is_timed else f", trim_scale(round(random()::numeric * 90 - 9, i % 4)), i % 64 / 8.0, {labels}, {data}"
        regions = "'us-east', 'us-west', 'eu-west', 'ap-south'" + ("" if self.is_timed else ", 'US-east', NULL")
        self.execute(
            "SELECT setseed(0.9)",
            f"""INSERT INTO events SELECT to_timestamp(({first} + i::int8 * {last - first} / {rows}) / 1000.0),
            (ARRAY[{regions}])[1 + floor(random() * {regions.count(",") + 1})], 'svc-' || floor(random() * 20), '/api/r' || floor(200 ^ random()),
            CASE WHEN random() < 0.02 THEN 503 WHEN random() < 0.05 THEN 404 ELSE 200 END, random() * 1e6,
            nullif(round(4000 * exp(0.8 * random_normal())) / 100, 40), 200 + random() * 19800 {more} FROM generate_series(1, {rows}) i""",
        )

    def changes(self) -> dict[str, Callable[[], object]]:
        def change(sql: str) -> Callable[[], object]:
            return lambda: self.execute(sql)

        def restart() -> None:
            self.stop()
            self.start()
            self.execute("UPDATE events SET bytes = bytes + 7 WHERE id % 50 = 0")

        return {
            "updates": change("UPDATE events SET latency = latency + 1, region = 'moved' WHERE id % 97 = 0"),
            "updates of times": change("UPDATE part1 SET ts = ts - interval '3 hours' WHERE id % 89 = 0 AND ts > now() - interval '12 hours'"),
            "deletes": change("DELETE FROM events WHERE id % 83 = 0"),
            "a dropped partition": change("DROP TABLE part0"),
            "a schema change": change("ALTER TABLE events ALTER bytes TYPE int8 USING bytes * 2"),
            "a restart of the origin": restart,
        }

    def connect(self, front: Front | None, role: str = "") -> psycopg.Connection[Any]:
        role = role or ("follower" if front and "changes" in front.command else "viewer")
        return psycopg.connect(self.url(role, front.wire if front else ""), autocommit=True, prepare_threshold=None)

    def client(self, front: Front | None, connection: psycopg.Connection[Any] | None = None) -> Ask:
        wire = (connection := connection or self.connect(front)).pgconn

        def ask(text: str, first: int, last: int) -> tuple[Any, float]:
            sql, started = text.replace("$time", f"ts BETWEEN {stamp(first)} AND {stamp(last)}"), time.perf_counter()
            result = connection.pgconn.exec_(sql.encode())
            took, columns = time.perf_counter() - started, range(result.nfields)
            assert wire.status == 0 and not result.error_message, result.error_message

            def value(row: int, column: int) -> Any:
                text = result.get_value(row, column)
                return float(text) if text and result.ftype(column) == DOUBLE else text

            head = [(result.fname(column), result.ftype(column), result.fmod(column)) for column in columns]
            return [head, *([value(row, column) for column in columns] for row in range(result.ntuples))], took

        return ask

    def check_forwarding(self, front: Front) -> None:
        def is_served(*before: str, role: str = "", text: str = self.panels[1].text) -> bool:
            with self.connect(front, role) as connection:
                for statement in before:
                    connection.execute(statement)  # type: ignore
                served = front.counts()["served"]
                self.client(front, connection)(text, now() - DAY, now())
                connection.execute("SELECT 1")
                return front.counts()["served"] > served

        wait_until("a plain session is served", lambda: is_served("SET application_name = 'other'"))
        relative = "SELECT count(*) FROM events WHERE ts > now() - interval '1 day'"
        wait_until("a range from now() is served", lambda: is_served(text=relative))
        for statement in ["BEGIN", "SET TimeZone = 'Asia/Tokyo'", "SELECT set_config('search_path', 'public', false)", "CREATE TEMP TABLE events (LIKE events)"]:
            assert not is_served(statement), statement
        assert not is_served(role="owner")

        with self.connect(front, "owner") as connection:
            connection.execute("CREATE TEMP TABLE copied (n int, t text)")
            with connection.cursor().copy("COPY copied FROM STDIN") as copy:
                for number in range(20_000):
                    copy.write_row((number, "x" * 50))
            with connection.pipeline():
                cursors = [connection.execute("SELECT * FROM copied WHERE n >= %s", [n], prepare=True) for n in range(5)]
            assert [len(cursor.fetchall()) for cursor in cursors] == [20_000 - n for n in range(5)]
            done = threading.Event()
            threading.Thread(target=lambda: [connection.cancel() for _ in iter(lambda: done.wait(0.2), True)]).start()
            try:
                connection.execute("SELECT pg_sleep(60)")
                raise AssertionError("it was not cancelled")
            except psycopg.errors.QueryCanceled:
                done.set()
        wait_until("there is one slot", lambda: self.execute("SELECT count(*), bool_and(temporary) FROM pg_replication_slots") == [(1, True)])
        self.check_token(front.command[0])
        self.check_quiet_changes(front)

    def check_quiet_changes(self, front: Front) -> None:
        """Each statement is cancelled after the seconds beside it, and neither the log nor the counters show it plainly."""
        insert = "INSERT INTO quiet VALUES (now() - interval '1 hour')"
        cases = {
            "a row in an unlogged partition": ("UNLOGGED", insert, 600),
            "a commit that waits for a standby": ("", f"SET synchronous_commit = on; {insert}", 8),
            "a commit inside a procedure": ("", f"DO $$BEGIN {insert}; COMMIT; PERFORM pg_sleep(600); END$$", 600),
            "a partition that is being detached": ("", "ALTER TABLE quiet DETACH PARTITION quiet0 CONCURRENTLY", 1),
        }
        through, direct = self.client(front), self.client(None)

        def count(ask: Ask) -> Any:
            return ask("SELECT count(*) FROM quiet WHERE $time", now() - 2 * HOUR, now())[0]

        def is_served() -> bool:
            served = front.counts()["served"]
            count(through)
            return front.counts()["served"] > served

        def attempt(connection: psycopg.Connection[Any], statement: str) -> None:
            with contextlib.suppress(psycopg.errors.QueryCanceled):
                connection.execute(statement)  # type: ignore

        for what, (kind, statement, patience) in cases.items():
            self.execute(
                "CREATE TABLE quiet (ts timestamptz) PARTITION BY RANGE (ts)",
                f"CREATE {kind} TABLE quiet0 PARTITION OF quiet FOR VALUES FROM (MINVALUE) TO (MAXVALUE)",
                "INSERT INTO quiet SELECT now() - interval '9 minutes' - i * interval '0.2 s' FROM generate_series(1, 30000) i",
                "ALTER PUBLICATION changes ADD TABLE quiet",
            )
            # Until then the view of the table before may still answer.
            time.sleep(5)
            wait_until(f"views serve before {what}", is_served)
            before = count(direct)
            with self.connect(None, "owner") as writer, self.connect(None, "owner") as reader:
                if "DETACH" in statement:
                    reader.execute("BEGIN; SELECT FROM quiet LIMIT 1")
                writing, timer = threading.Thread(target=attempt, args=(writer, statement)), threading.Timer(patience, writer.cancel)
                writing.start()
                timer.start()
                # Asked seldom, or an audit would find the change.
                for _ in range(30):
                    time.sleep(2)
                    if is_equal := count(through) == count(direct) != before:
                        break
                timer.cancel()
                writer.cancel()
                writing.join()
            assert is_equal, f"{what} does not show"
            self.execute("DROP TABLE IF EXISTS quiet0, quiet")

    def check_token(self, binary: str) -> None:
        tls = ["--tls-cert", f"{self.folder}/data/server.crt", "--tls-key", f"{self.folder}/data/server.key"]
        front = Front(binary, ["--postgres", self.url("viewer"), "--token", "word", *tls], self.folder / "token.log")

        def user(password: str, mode: str) -> str | None:
            try:
                with psycopg.connect(f"postgresql://owner:{password}@{front.wire}/other?sslmode={mode}") as connection:
                    return connection.execute("SELECT current_user").fetchall()[0][0]
            except psycopg.OperationalError:
                return None

        try:
            assert [user("word", "require"), user("secret", "require"), user("word", "disable")] == ["viewer", None, None]
            host, port = front.wire.split(":")
            context = ssl.create_default_context(cafile=self.folder / "data/server.crt")
            context.verify_flags &= ~ssl.VERIFY_X509_STRICT
            with socket.create_connection((host, int(port))) as plain:
                plain.sendall(bytes.fromhex("0000000804d2162f"))
                assert plain.recv(1) == b"S"
                with context.wrap_socket(plain, server_hostname=host) as wire:
                    wire.sendall(b"\0\0\0\x11\0\3\0\0_pq_.x\0\0\0")
                    assert wire.recv(20) == b"v\0\0\0\x13\0\3\0\0\0\0\0\1_pq_.x\0", "an unknown option is refused by name"
        finally:
            front.stop()

    def cpu_seconds(self) -> float:
        return process_seconds(self.process.pid)
