"""Counts the queries of published dashboards that views serve, over empty tables of their shape."""

import contextlib
import json
import re
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import yaml
from differential import GENEROUS
from rig import Front, Http

QUIET_ROUNDS = 6
MAP = "Map(LowCardinality(String), String)"
OTEL = f"Timestamp DateTime64(9), TraceId String, SpanId String, ServiceName LowCardinality(String), ResourceAttributes {MAP}"
OTEL_TABLES = {
    "otel_logs": f"{OTEL}, SeverityText LowCardinality(String), SeverityNumber UInt8, Body String, LogAttributes {MAP}",
    "otel_traces": f"{OTEL}, ParentSpanId String, SpanName LowCardinality(String), SpanKind LowCardinality(String), "
    f"SpanAttributes {MAP}, Duration UInt64, StatusCode LowCardinality(String), StatusMessage String",
}


def postgres(origin: Any, queries: list[Any], front: Front) -> list[Callable[[], object]]:
    texts = [query["sql"] for query in queries if "sql" in query and "dialect" not in query]
    for name in set(re.findall(r"\b(?:from|join)\s+([a-z]\w+)", " ".join(texts).lower())):
        origin.execute(f'CREATE TABLE "{name}" (time timestamptz NOT NULL, dbname text, data jsonb, tag_data jsonb)')
    connection = origin.connect(front)
    return [lambda text=text: connection.pgconn.exec_(text.encode()) for text in texts]


def clickhouse(origin: Any, queries: list[Any], front: Front) -> list[Callable[[], object]]:
    for name, columns in OTEL_TABLES.items():
        origin.execute(f"CREATE TABLE {name} ({columns}) ENGINE = MergeTree ORDER BY Timestamp")
        origin.execute(f"INSERT INTO {name} (Timestamp) VALUES (now())")
    http = Http(front.address, "/clickhouse")
    return [lambda query=query: http.send("POST", "/", query["sql"]) for query in queries if "dialect" in query]


def opensearch(origin: Any, queries: list[Any], front: Front) -> list[Callable[[], object]]:
    bodies, fields = [json.dumps(query["elastic"]["body"]) for query in queries if "elastic" in query], {}
    for text in bodies:
        for name in re.findall(r'"field": "([^"]+)"', text):
            text_field = {"type": "text", "fields": {"keyword": {"type": "keyword"}}}
            fields.setdefault(name.removesuffix(".keyword"), text_field if name.endswith(".keyword") else {"type": "double"})
        fields |= dict.fromkeys(re.findall(r'"range": {"([^"]+)"', text), {"type": "date"})
    origin.call("PUT", "/results", {"settings": {"number_of_replicas": 0}, "mappings": {"properties": fields}})
    http = Http(front.address, "/elastic")
    return [lambda body=body: http.send("POST", "/results/_search", body) for body in bodies]


def run(origin: Any, start: Callable[..., Front], binary: str, folder: Path) -> None:
    queries = []
    for file in sorted(folder.glob("*/*.json")):
        imported = subprocess.run([binary, "import", file], capture_output=True, text=True).stdout
        with contextlib.suppress(KeyError, TypeError):
            queries += yaml.safe_load(imported)["queries"]
    front = start(next(iter(origin.fronts())), *GENEROUS)
    adopt = {"at_postgres": postgres, "at_clickhouse": clickhouse, "at_opensearch": opensearch}[origin.__module__]
    asks, served, quiet = adopt(origin, queries, front), set(), 0
    while quiet < QUIET_ROUNDS:
        quiet += 1
        for position, ask in enumerate(asks):
            before = front.counts()["served"]
            ask()
            if front.counts()["served"] > before and position not in served:
                served, quiet = served | {position}, 0
        time.sleep(1)
    print(front.log.read_text())
    print(f"{len(served)} of {len(asks)} queries are served")
