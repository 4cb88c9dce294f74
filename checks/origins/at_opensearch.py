"""OpenSearch as the origin, with indices of two shards behind an alias."""

import json
import math
import os
import random
import shutil
import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import Any

from rig import DAY, HOUR, Ask, Front, Http, Panel, difference, free_port, now, process_seconds, wait_until

TYPES = {"ts": "date", "status": "short", "user_id": "integer", "latency": "double", "bytes": "integer", "weight": "float"}
TYPES |= {"message": "text", "cached": "boolean"} | dict.fromkeys(["region", "service", "route", "tags"], "keyword")
MAPPINGS = {"properties": {name: {"type": kind} for name, kind in TYPES.items()}}
TIMES = {"field": "ts", "fixed_interval": "5m", "min_doc_count": 0, "format": "epoch_millis", "extended_bounds": {"min": "$first", "max": "$last"}}


def search(aggs: dict[str, Any], lucene: str = "*", size: int = 0, **options: Any) -> Panel:
    times = {"range": {"ts": {"gte": "$first", "lte": "$last", "format": "epoch_millis"}}}
    query = {"bool": {"filter": [times, {"query_string": {"analyze_wildcard": True, "query": lucene}}]}}
    text = json.dumps({"size": size, "query": query, "aggs": aggs})
    if "percents" in text:
        options |= {"error": 0.02, "exact": text.replace('"percents"', '"tdigest": {"compression": 2000}, "percents"')}
    if '"cardinality": {"field": "user_id"' in text:
        options |= {"error": 0.02, "exact": text.replace('"cardinality": {', '"cardinality": {"precision_threshold": 40000, ')}
    return Panel(text, **options)


def terms(field: str, inner: dict[str, Any], **options: Any) -> dict[str, Any]:
    return {"2": {"terms": {"field": field, "size": 20, "shard_size": 200, "order": {"_key": "desc"}, **options}, "aggs": inner}}


def metric(kind: str, field: str, name: str = "1", **options: Any) -> dict[str, Any]:
    return {name: {kind: {"field": field, **options}}}


class Server:
    timed_panels = [
        search(terms("region", {"3": {"date_histogram": TIMES}}), name="es_requests"),
        search({"2": {"date_histogram": TIMES, "aggs": {**metric("avg", "latency"), "3": {"derivative": {"buckets_path": "1"}}}}}, name="es_latency"),
        search(terms("region", metric("percentiles", "latency", percents=[99])), name="es_p99"),
        search(terms("route", metric("sum", "bytes"), size=10, order={"1": "desc"}), name="es_top_bytes"),
        search(terms("service", metric("max", "latency")), "region:eu-west AND status:>=500", name="es_failures"),
        search(terms("service", metric("cardinality", "user_id")), name="es_users"),
    ]
    panels = [
        *timed_panels,
        search({**metric("cardinality", "user_id"), **metric("cardinality", "latency", "3"), **metric("cardinality", "ts", "4"), **metric("cardinality", "cached", "5")}),
        search(terms("tags", terms("cached", {**metric("stats", "weight"), **metric("cardinality", "service", "4"), **metric("max", "ts", "5")}), size=2), "message:timeout"),
        search({"2": {"filters": {"filters": {"slow": {"range": {"latency": {"gte": 90}}}, "text": {"match": {"message": "Disk"}}}}, "aggs": terms("status", {})}}),
        search({"2": {"date_histogram": {"field": "ts", "calendar_interval": "1d", "time_zone": "Asia/Kolkata"}, "aggs": metric("histogram", "latency", interval=250)}}),
        search({**metric("min", "latency"), **metric("sum", "bytes", "3"), **metric("value_count", "tags", "4")}, "region:nowhere"),
        search(terms("region", {}, min_doc_count=0), is_served=False),
        search(metric("extended_stats", "status"), is_served=False),
        search(metric("max", "bytes"), "ts:[now-999d TO *]", is_served=False),
        search({}, "region:nowhere", size=3, is_served=False),
    ]

    choices = [
        [search(terms("region", metric("sum", "bytes")), lucene), search(metric("max", "bytes"), f"tags:{tags}")]
        for lucene, tags in [
            ('service:"svc-1" AND status:(200 OR 404)', "a"),
            ("service:svc\\-2 AND status:503", "b"),
            ('service:("svc-3" OR "SVC-4") AND service:(svc-3 OR svc-6)', "(a OR c)"),
            ("status:404", "(a OR b OR c)"),
        ]
    ]

    def __init__(self, folder: Path, tools: Path) -> None:
        self.folder, self.tools, self.address = folder, tools, f"127.0.0.1:{free_port()}"
        self.home, self.rng, self.is_timed = (tools / "bin/opensearch").resolve().parents[1], random.Random(9), False
        shutil.copytree(self.home / "config", folder / "config")
        (folder / "logs").mkdir()
        subprocess.run(["chmod", "-R", "a+rwX", folder], check=True)
        self.start()

    def start(self) -> None:
        settings = {"discovery.type": "single-node", "network.host": "127.0.0.1", "http.port": self.address.split(":")[1]}
        settings |= {"transport.port": free_port(), "path.data": self.folder / "data", "path.logs": self.folder / "logs"}
        settings |= {"cluster.routing.allocation.disk.threshold_enabled": "false"}
        variables = {"OPENSEARCH_PATH_CONF": self.folder / "config", "OPENSEARCH_TMPDIR": self.folder, "OPENSEARCH_JAVA_OPTS": "-Xms1g -Xmx1g"}
        variables |= {"JAVA_HOME": self.tools / "lib/jvm"} if (self.tools / "lib/jvm").exists() else {}
        user: dict[str, Any] = {"user": 65_534, "group": 65_534} if os.getuid() == 0 else {}
        command = [self.home / "bin/opensearch", *(f"-E{name}={value}" for name, value in settings.items())]
        self.process = subprocess.Popen(command, env=os.environ | variables, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, **user)
        wait_until("OpenSearch is ready", lambda: self.call("GET", "/_cluster/health?wait_for_status=green&wait_for_no_initializing_shards"), 180)

    def stop(self) -> None:
        self.process.kill()
        self.process.wait()

    def call(self, method: str, path: str, body: Any = "") -> Any:
        status, reply, _ = Http(self.address).send(method, path, body if isinstance(body, str) else json.dumps(body))
        assert status < 300, reply
        return json.loads(reply)

    def fronts(self) -> dict[str, list[str]]:
        return {"statistics": ["--elasticsearch", f"http://{self.address}"]}

    def load(self, rows: int, first: int, last: int, is_timed: bool) -> None:
        self.is_timed = is_timed
        settings = {"number_of_shards": 1 if is_timed else 2, "number_of_replicas": 0}
        self.call("PUT", "/_index_template/events", {"index_patterns": ["events-*"], "template": {"settings": settings, "mappings": MAPPINGS}})
        self.call("PUT", "/events-000001", {"aliases": {"events": {"is_write_index": True}}})
        middle = last - 20 * HOUR
        early = rows * (middle - first) // (last - first)
        self.insert(early, first, middle)
        if not is_timed:
            self.call("POST", "/events/_rollover")
        self.insert(rows - early, middle, last)

    def insert(self, rows: int, first: int, last: int) -> None:
        rng = self.rng

        def lines(number: int) -> str:
            text = (
                f'"ts":{first + (number + 1) * (last - first) // rows},"region":"{rng.choice(["us-east", "us-west", "eu-west", "ap-south"])}",'
                f'"service":"svc-{rng.randrange(20)}","route":"/api/r{int(200 ** rng.random())}","status":{rng.choices([503, 404, 200], [2, 5, 93])[0]},'
                f'"user_id":{rng.randrange(10**6)},"latency":{40 * math.exp(rng.gauss(0, 0.8)):.2f},"bytes":{rng.randrange(200, 20_000)}'
            )
            if not self.is_timed:
                more = {"tags": rng.sample("abc", rng.randrange(3)), "message": rng.choice(["Read timeout", "disk full"]), "cached": rng.choice([True, False, None])}
                text += f',"weight":{rng.random():.3f},{json.dumps(more)[1:-1]}'
            return f'{{"index":{{}}}}\n{{{text}}}\n'

        for start in range(0, rows, 20_000):
            refresh = "true" if start + 20_000 >= rows else "false"
            body = "".join(map(lines, range(start, min(rows, start + 20_000))))
            assert not self.call("POST", f"/events/_bulk?refresh={refresh}&filter_path=errors", body)["errors"]

    def changes(self) -> dict[str, Callable[[], object]]:
        def by_query(action: str, **body: Any) -> Callable[[], object]:
            query = {"range": {"user_id": {"lt": 9_000}}}
            return lambda: self.call("POST", f"/events/_{action}_by_query?refresh=true&conflicts=proceed", {"query": query, **body})

        def roll_over() -> None:
            self.call("POST", "/events/_rollover", {"mappings": {"properties": {"added": {"type": "long"}}}})
            self.insert(20, now() - 9 * HOUR, now() - 8 * HOUR)

        def restart() -> None:
            self.stop()
            self.start()
            wait_until("all shards are back", lambda: self.call("GET", "/events/_count")["_shards"]["successful"] == 4)
            self.insert(20, now() - 5 * HOUR, now() - 4 * HOUR)

        return {
            "updates": by_query("update", script="ctx._source.latency += 1; ctx._source.service = 'moved'"),
            "deletes": by_query("delete"),
            "a rollover to another mapping": roll_over,
            "a deleted index": lambda: self.call("DELETE", "/events-000001"),
            "a restart of the origin": restart,
        }

    def many(self, http: Http, texts: list[str], first: int, last: int) -> tuple[Any, float]:
        header = '{"ignore_unavailable":true,"index":"events","search_type":"query_then_fetch"}'
        body = "".join(f"{header}\n{text}\n" for text in texts).replace('"$first"', str(first)).replace('"$last"', str(last))
        status, reply, took = http.send("POST", "/_msearch?max_concurrent_shard_requests=5", body)
        assert status == 200, reply
        return [it | {"_shards": None} for it in json.loads(reply)["responses"]], took

    def client(self, front: Front | None) -> Ask:
        http = Http(front.address, "/elastic") if front else Http(self.address)
        return lambda text, first, last: self.many(http, [text], first, last)

    def check_forwarding(self, front: Front) -> None:
        ours, theirs, last = Http(front.address, "/elastic"), Http(self.address), now() - 9_000
        texts = [panel.text for panel in self.panels if not panel.exact] + ['{"query": {"term": {"status": "x"}}}']
        found, expected = (self.many(http, texts, last - DAY, last)[0] for http in [ours, theirs])
        assert not difference(found[:-1], expected[:-1], 1e-9) and found[-1]["status"] == 400
        assert ours.headers["x-panewise-route"] == "mixed"

        # Ranges that slide share their edges, and must still lose and gain just the right documents.
        def searches() -> int:
            return self.call("GET", "/events/_stats/search")["_all"]["total"]["search"]["query_total"]

        def shares_edges(end: int) -> bool:
            bounds = [(end - DAY + shift, end + shift) for shift in range(0, 9_000, 1_000)]
            before = searches()
            found = [self.many(ours, texts[:2], *each)[0] for each in bounds]
            is_shared = searches() - before < len(bounds) * 2
            for answer, each in zip(found, bounds):
                assert not difference(answer, self.many(theirs, texts[:2], *each)[0], 1e-9)
            return is_shared

        shares_edges(now() - 200_000)
        assert any([shares_edges(now()) for _ in range(5)])

        body = json.dumps({"size": 0, "query": {"range": {"ts": {"gte": "now-1d"}}}, "aggs": terms("region", {})})

        def route(path: str, **headers: str) -> str:
            assert ours.send("POST", path, body, **headers)[0] == 200
            return ours.headers["x-panewise-route"]

        wait_until("a range from now is served", lambda: route("/events-*/_search") == "mixed")
        assert route("/events-*/_search?routing=a") == route("/events-*/_search", Authorization="Basic YTpi") == "origin"
        assert ours.send("GET", "/events/_mapping")[1] == theirs.send("GET", "/events/_mapping")[1]

        # A variable's value then also finds its other spellings, which no key of a tile can tell.
        text = self.choices[1][0].text.replace("svc", "SVC")
        self.check_another_mapping(front, text, "service", {"type": "keyword", "normalizer": "lowercase"}, after_start=23 * HOUR)
        # The first index decides how values are spelled. No tile holds a range's first millisecond, so no fill follows.
        self.check_another_mapping(front, search(metric("max", "bytes", "9")).text, "bytes", {"type": "date"}, after_start=0)

    def check_another_mapping(self, front: Front, text: str, field: str, mapping: dict[str, str], after_start: int) -> None:
        """A new index maps a field of a served search another way, and gets one document."""
        last, index = now() // 10_000 * 10_000 - 125_000, f"/events-0-{field}"

        def is_equal() -> bool:
            return not difference(*(self.client(side)(text, last - DAY, last)[0] for side in [front, None]), 1e-9)

        served = front.counts()["served"]
        wait_until("the search is served", lambda: is_equal() and front.counts()["served"] > served + 100)
        self.call("PUT", index, {"mappings": {"properties": {field: mapping}}, "aliases": {"events": {}}})
        document = {"ts": last - DAY + after_start, "service": "svc-2", "status": 503, "region": "us-east", "bytes": 70_000}
        self.call("POST", f"{index}/_doc?refresh=true", document)
        wait_until(f"{field} in two mappings is forwarded", lambda: is_equal() and f"{field} has no one plain type" in front.log.read_text(), 60)
        self.call("DELETE", index)

    def cpu_seconds(self) -> float:
        return process_seconds(self.process.pid)
