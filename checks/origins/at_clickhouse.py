"""ClickHouse's engine as the origin: chdb, behind the benchmarks' small HTTP front."""

import json
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from rig import DAY, HOUR, Ask, Front, Http, Panel, free_port, now, process_seconds, wait_until

SERVER = Path(__file__).parents[2] / "crates/bench/src/chdb_server.py"


def select(items: str, rest: str = "", **options: Any) -> Panel:
    text = f"SELECT {items} FROM events WHERE $time {rest}"
    exact = text.replace("quantile", "quantileExactInclusive").replace("uniq(", "uniqExact(").replace("uniqIf", "uniqExactIf")
    return Panel(text, **({"exact": exact, "error": 0.02} if exact != text else {}), **options)


class Server:
    panels = [
        select("toStartOfInterval(toDateTime(ts), INTERVAL 300 second) AS time, region, count()", "GROUP BY time, region ORDER BY time, region"),
        select("count(), count(price), sum(bytes) bytes, min(latency), max(latency), avg(latency), avg(status)"),
        select("sum(price), max(price), min(weight), avg(weight), max(ts), min(service), sumIf(price, status = 1)"),
        select("service, round(countIf(status >= 500) / count() * 100, 2) AS `Error %`, avgIf(latency, status = 404)", "GROUP BY service ORDER BY service DESC;"),
        select("route, sum(bytes) AS total", "GROUP BY route HAVING count() > 3 ORDER BY total DESC, route LIMIT 10"),
        select("tags['kind'] AS kind, level, label, weight, uniqExact(status)", "AND positionCaseInsensitive(route, 'R1') > 0 GROUP BY 1, 2, 3, 4 ORDER BY 1, 2, 3, 4"),
        select("toStartOfDay(ts, 'Asia/Kolkata') AS d, toStartOfHour(ts) > toDateTime(5) AS b, count(DISTINCT region)", "GROUP BY d, b ORDER BY d WITH FILL STEP 43200"),
        select("region, quantile(0.99)(latency) AS p99, quantileIf(0.5)(bytes, status = 404) / 1000 AS k, quantileIf(0.5)(bytes, status = 1) AS none", "GROUP BY region ORDER BY region"),
        select("toFloat64(uniq(user_id)) AS users, uniq(service) AS services, uniqIf(label, status = 404) AS labels"),
        select("toStartOfInterval(ts, INTERVAL 20 second) AS time, service, avg(latency)", "GROUP BY time, service ORDER BY time, service"),
        select("DISTINCT label", "ORDER BY label"),
        select("count(), sum(bytes), max(ts), min(latency), avg(latency)", "AND region = 'nowhere'"),
        Panel("SELECT max(n) FROM (SELECT region, count() AS n FROM default.events WHERE $time GROUP BY region)"),
        select("toStartOfHour(ts) AS ts, count()", "GROUP BY ts ORDER BY ts LIMIT 5", is_served=False),
        select("status + 1 AS bytes, sum(bytes)", "GROUP BY 1 ORDER BY 1", is_served=False),
        select("region, length(groupArray(region))", "GROUP BY region ORDER BY region", is_served=False),
        select("count()", "AND rand() >= 0", is_served=False),
        select("count()", "SETTINGS max_threads = 1", is_served=False),
        Panel("SELECT count() FROM replaced WHERE $time", is_served=False),
        Panel("SELECT count() FROM spread WHERE $time AND status = 404", is_served=False),
    ]
    choices = [
        [
            select("region, count(), avg(bytes), max(label)", f"{tests} GROUP BY region ORDER BY region"),
            select("region, quantile(0.9)(latency) AS p90", f"{tests.replace('404', '503')} GROUP BY region ORDER BY region"),
        ]
        for tests in [
            "AND service = 'svc-1' AND status IN (200, 404)",
            "AND service = 'svc-2' AND status = 200",
            "AND events.service IN ('svc-3', 'SVC-4', 'it''s') AND service IN ('svc-3', 'svc-6')",
            "AND 1=1 AND status = '404'",
            "",
        ]
    ]
    timed_panels = [
        select("toStartOfFiveMinutes(ts) AS t, region, count()", "GROUP BY t, region ORDER BY t, region", name="requests"),
        select("region, quantile(0.99)(latency) AS p99", "GROUP BY region ORDER BY region", name="region_p99"),
        select("service, toFloat64(uniq(user_id)) AS users", "GROUP BY service ORDER BY service", name="users"),
        select("service, countIf(status >= 500) / count()", "GROUP BY service ORDER BY service", name="failures"),
        select("route, sum(bytes) AS total", "GROUP BY route ORDER BY total DESC, route LIMIT 10", name="top_bytes"),
        select("service, avg(latency)", "AND region = 'eu-west' GROUP BY service ORDER BY service", name="one_region"),
    ]

    def __init__(self, folder: Path, _: Path) -> None:
        self.folder, self.address, self.is_timed = folder, f"127.0.0.1:{free_port()}", False
        self.start()

    def start(self) -> None:
        command = [sys.executable, SERVER, "--listen", self.address, "--data-dir", self.folder / "data"]
        self.process = subprocess.Popen(command, stderr=subprocess.DEVNULL)
        wait_until("ClickHouse is ready", lambda: self.execute("SELECT 1"))

    def stop(self) -> None:
        self.process.kill()
        self.process.wait()

    def execute(self, sql: str) -> bytes:
        status, body, _ = Http(self.address).send("POST", "/", sql)
        assert status == 200, body
        return body

    def fronts(self) -> dict[str, list[str]]:
        return {"parts": ["--clickhouse", f"http://{self.address}"]}

    def load(self, rows: int, first: int, last: int, is_timed: bool) -> None:
        self.is_timed = is_timed
        names = ", ".join(f"{name} LowCardinality(String)" for name in ["region", "service", "route"])
        more = ", price Nullable(Decimal(9, 2)), weight Float32, label Nullable(String), level Enum8('z' = 1, 'a''' = 2), tags Map(String, String)"
        columns = f"ts DateTime64(3, 'UTC'), {names}, status UInt16, user_id UInt32, latency Float64, bytes UInt32{'' if is_timed else more}"
        partition = "" if is_timed else f"PARTITION BY ts < toDateTime({(last - 20 * HOUR) // 1000})"
        self.execute(f"CREATE TABLE events ({columns}) ENGINE = MergeTree {partition} ORDER BY ts")
        self.insert(rows, first, last)
        if not is_timed:
            self.execute("CREATE TABLE replaced ENGINE = ReplacingMergeTree ORDER BY ts AS SELECT ts FROM events")
            self.execute("CREATE TABLE spread AS events ENGINE = Merge(default, '^events$')")

    def insert(self, rows: int, first: int, last: int) -> None:
        def draw(salt: int) -> str:
            return f"(cityHash64(number, {salt}) / 1.8446744073709552e19)"

        labels = r"['a', 'É', '', 'N', 'x\'\\,', '\xFF', NULL][1 + number % 7]"
        more = f", if(number % 9 = 0, NULL, number % 700 / 10 - 9), number % 3 / 10, {labels}, 1 + number % 2, map('kind', toString(number % 3))"
        self.execute(
            f"""INSERT INTO events SELECT fromUnixTimestamp64Milli(toInt64({first} + intDiv((number + 1) * {last - first}, {rows}))),
            ['us-east', 'us-west', 'eu-west', 'ap-south'][1 + cityHash64(number, 1) % 4], concat('svc-', toString(cityHash64(number, 2) % 20)),
            concat('/api/r', toString(floor(pow(200, {draw(3)})))), multiIf({draw(4)} < 0.02, 503, {draw(5)} < 0.05, 404, 200), {draw(6)} * 1e6,
            round(40 * exp(0.8 * sqrt(-2 * log({draw(7)})) * cos(2 * pi() * {draw(8)})), 2), 200 + {draw(9)} * 19800
            {"" if self.is_timed else more} FROM numbers({rows})"""
        )

    def changes(self) -> dict[str, Callable[[], object]]:
        def change(sql: str) -> Callable[[], object]:
            return lambda: self.execute(sql)

        def merge_unseen() -> None:
            self.insert(20, now() - 9 * HOUR, now() - 8 * HOUR)
            self.execute("OPTIMIZE TABLE events FINAL")

        def restart() -> None:
            self.stop()
            self.start()
            self.insert(20, now() - 5 * HOUR, now() - 4 * HOUR)

        return {
            "late rows that are merged at once": merge_unseen,
            "updates": change("ALTER TABLE events UPDATE latency = latency + 1 WHERE user_id % 97 = 0 SETTINGS mutations_sync = 1"),
            "deletes": change("DELETE FROM events WHERE user_id % 83 = 0"),
            "a dropped partition": change("ALTER TABLE events DROP PARTITION 1"),
            "a schema change": change("ALTER TABLE events MODIFY COLUMN bytes Float64"),
            "a restart of the origin": restart,
        }

    def client(self, front: Front | None) -> Ask:
        http = Http(front.address, "/clickhouse") if front else Http(self.address)

        def ask(text: str, first: int, last: int) -> tuple[Any, float]:
            sql = text.replace("$time", f"ts >= fromUnixTimestamp64Milli({first}) AND ts <= fromUnixTimestamp64Milli({last})")
            status, body, took = http.send("POST", "/?default_format=JSONCompactStrings", sql)
            assert status == 200, body
            reply = json.loads(body)
            doubles = [column["type"] == "Float64" for column in reply["meta"]]
            return [reply["meta"], *([float(it) if is_double else it for it, is_double in zip(row, doubles)] for row in reply["data"])], took

        return ask

    def check_forwarding(self, front: Front) -> None:
        http, sql = Http(front.address, "/clickhouse"), "SELECT region, count() FROM events WHERE ts > now() - INTERVAL 1 DAY GROUP BY 1 ORDER BY 1"

        def route(path: str, text: str = sql, **headers: str) -> str:
            assert http.send("POST", path, text, **headers)[0] == 200
            return http.headers["x-panewise-route"]

        wait_until("a range from now() is served", lambda: route("/?query_id=a", f"{sql} FORMAT Native") == "mixed")
        assert "x-panewise-as-of" in http.headers
        assert route("/?session_id=a") == route("/?final=1") == route("/", Authorization="Basic YTpi") == route("/", FromAlert="true") == "origin"
        assert http.send("POST", "/", "SELECT nothing FROM events")[0] == 400

        # Neither merges nor inserts at the present make it fill anything again.
        def fills_of_all_panels() -> float:
            before = front.counts()["fetches"]
            self.insert(5, now(), now())
            self.execute("OPTIMIZE TABLE events FINAL")
            upkeep = front.counts()["fetch_seconds"]
            for _ in range(3):
                wait_until("upkeep goes on", lambda: front.counts()["fetch_seconds"] > upkeep)
                upkeep = front.counts()["fetch_seconds"]
            return front.counts()["fetches"] - before

        wait_until("a merge is seen to cost nothing", lambda: self.client(front)(self.panels[0].text, now() - DAY, now()) and fills_of_all_panels() == 0)

    def cpu_seconds(self) -> float:
        return process_seconds(self.process.pid)
