"""Seeded rows and queries for postgres.py, and the comparison of two servers' answers."""

import json
import math
import random
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import Any

import psycopg

CREATE = (
    "CREATE TABLE events (ts timestamptz NOT NULL, region text, status bigint, visitor bigint,"
    " latency double precision, price numeric(12, 2), cached boolean)"
)
INSERT = "INSERT INTO events VALUES (%s, %s, %s, %s, %s, %s, %s)"
# Chicago's clocks go back within these four days.
START = datetime(2022, 11, 4, tzinfo=UTC)
MINUTES = 4 * 24 * 60
ZONES = ["UTC", "UTC", "America/Chicago", "Asia/Kolkata"]

KEYS = [
    "region",
    "status",
    "cached",
    "upper(region)",
    "status / 100",
    "status >= 500",
    "coalesce(region, '?')",
]
BUCKETS = [
    "date_trunc('hour', ts)",
    "date_trunc('day', ts)",
    "date_trunc('week', ts)",
    "date_trunc('month', ts)",
    "date_trunc('day', ts, 'America/Chicago')",
    "date_trunc('day', ts AT TIME ZONE 'America/Chicago')",
    "date_bin('15 minutes', ts, TIMESTAMPTZ '2001-01-01 00:00:00+00')",
    "date_bin(INTERVAL '7 hours', ts, TIMESTAMPTZ '2022-11-05 00:10:00+00')",
    "floor(extract(epoch from ts)/3600)*3600",
    "ts::date",
    "extract(hour from ts)",
]
FILTERS = [
    "region = 'eu'",
    "region <> 'us'",
    "region IN ('eu', 'Ap')",
    "region NOT IN ('eu', NULL)",
    "region IS NULL",
    "region IS DISTINCT FROM 'us'",
    "region LIKE '%u%'",
    "region ~* '^a'",
    "status >= 500",
    "status BETWEEN 200 AND 404",
    "NOT cached",
    "cached IS NOT TRUE",
    "(cached OR status = 404)",
    "latency > 40.5",
    "price < 0.1",
]
MEASURES = [
    "count(*)",
    "count(latency)",
    "count(DISTINCT visitor)",
    "count(*) FILTER (WHERE status >= 500)",
    "sum(status)",
    "sum(price)",
    "sum(price * 1.1)",
    "sum(latency)",
    "sum(CASE WHEN cached THEN 1 ELSE 0 END)",
    "sum(status) / count(*)",
    "avg(latency)",
    "avg(status)",
    "avg(price)",
    "avg(latency) FILTER (WHERE region = 'eu')",
    "min(latency)",
    "max(price)",
    "min(region)",
    "max(ts)",
    "stddev(latency)",
    "var_pop(latency)",
    "bool_or(cached)",
    "percentile_cont(0.9) WITHIN GROUP (ORDER BY latency)",
]


@dataclass
class Query:
    sql: str
    zone: str


def generate(seed: int, count: int) -> tuple[list[tuple[Any, ...]], list[Query]]:
    rng = random.Random(seed)
    return [row(rng) for _ in range(2_000)], [
        Query(query(rng), rng.choice(ZONES)) for _ in range(count)
    ]


def instant(rng: random.Random) -> datetime:
    """Often on a pane's edge or just beside it."""
    grain = rng.choice([1, 60, 60, 1440])
    offset = rng.choice([0, 0, 1, -1, 1_000, rng.randrange(60_000_000)])
    return START + timedelta(minutes=rng.randrange(MINUTES) // grain * grain, microseconds=offset)


def row(rng: random.Random) -> tuple[Any, ...]:
    values = [
        rng.choice(["eu", "us", "Ap", "ap", ""]),
        rng.choice([200, 200, 204, 404, 500, 503]),
        rng.randrange(300),
        rng.lognormvariate(3, 1),
        Decimal(rng.randrange(-5_000, 50_000)).scaleb(-2),
        rng.random() < 0.3,
    ]
    return (instant(rng), *(None if rng.random() < 0.1 else value for value in values))


def bounds(rng: random.Random) -> list[str]:
    def spell(time: datetime) -> str:
        return rng.choice(
            [f"'{time.isoformat()}'", f"TIMESTAMPTZ '{time}'", f"'{time.replace(tzinfo=None)}'"]
        )

    low, high = (spell(time) for time in sorted([instant(rng), instant(rng)]))
    after, before = f"ts {rng.choice(['>', '>='])} {low}", f"ts {rng.choice(['<', '<='])} {high}"
    return rng.choice([[], [after], [before], [after, before], [f"ts BETWEEN {low} AND {high}"]])


def query(rng: random.Random) -> str:
    keys = rng.sample(BUCKETS, rng.randrange(2)) + rng.sample(KEYS, rng.randrange(3))
    columns = keys + rng.sample(MEASURES, rng.randint(1, 3))
    conditions = bounds(rng) + rng.sample(FILTERS, rng.randrange(3))
    sql = (
        "SELECT "
        + ", ".join(f"{column} AS c{at}" for at, column in enumerate(columns))
        + " FROM events"
    )
    if conditions:
        sql += " WHERE " + " AND ".join(conditions)
    if keys:
        positions = ", ".join(str(at + 1) for at in range(len(keys)))
        grouping = rng.choice([positions] * 5 + [f"ROLLUP ({', '.join(keys)})"])
        having = rng.choice(["", "", " HAVING count(*) > 2"])
        order = ", ".join(f"c{at}{rng.choice(['', ' DESC'])}" for at in range(len(columns)))
        sql += f" GROUP BY {grouping}{having} ORDER BY {order}"
    return sql


def workload(queries: list[Query]) -> str:
    columns = {"ts": "timestamptz", "region": "string", "status": "int64", "visitor": "int64"}
    columns |= {"latency": "float64", "price": "decimal(12, 2)", "cached": "boolean"}
    statistics = {
        "rows_per_second": 1_000,
        "distinct": {"region": 6, "status": 6, "cached": 3, "visitor": 300},
    }
    table = {"name": "events", "time_column": "ts", "columns": columns, "statistics": statistics}
    declared = [
        {"name": f"q{at}", "sql": query.sql, "every": "1m"} for at, query in enumerate(queries)
    ]
    return json.dumps({"tables": [table], "queries": declared}, indent=1)


def is_same(ours: Any, theirs: Any) -> bool:
    """Floats may differ by the order of their sums. PostgreSQL's quotients have 16 digits or more."""
    if ours == theirs or ours is None or theirs is None:
        return bool(ours == theirs)
    is_inexact = (
        isinstance(ours, float)
        or isinstance(theirs, Decimal)
        and len(theirs.as_tuple().digits) >= 16
    )
    return is_inexact and math.isclose(ours, theirs, rel_tol=1e-9, abs_tol=1e-9)


def difference(
    ours: psycopg.Connection[Any], theirs: psycopg.Connection[Any], query: Query
) -> str | None:
    for db in (ours, theirs):
        db.execute(f"SET TIME ZONE '{query.zone}'")
    found, expected = (db.execute(query.sql).fetchall() for db in (ours, theirs))
    for found_row, expected_row in zip(found, expected):
        if not all(map(is_same, found_row, expected_row)):
            return f"{found_row} in place of {expected_row}"
    return None if len(found) == len(expected) else f"{len(found)} rows in place of {len(expected)}"
