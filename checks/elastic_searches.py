"""Seeded documents, and searches of them, for checks/elastic.py."""

from datetime import UTC, datetime
from random import Random
from typing import Any

Json = dict[str, Any]
# Six days around the end of summer time in the United States.
START, SPAN = 1_761_868_800_000, 6 * 86_400_000
ZONES = ["UTC", "+05:30", "-08:00", "America/Chicago", "Asia/Kolkata", "Europe/Berlin"]
TYPES = {"@timestamp": "date", "seen": "date", "region": "keyword", "tags": "keyword", "status": "integer"}
TYPES |= {"sizes": "long", "latency": "double", "load": "float", "ok": "boolean", "client": "ip", "serial": "long"}
RANGES = {"ports": "integer_range", "band": "float_range", "stay": "date_range"}
MAPPINGS = {"properties": {name: {"type": kind} for name, kind in (TYPES | RANGES).items()}}
VALUES: dict[str, list[Any]] = {
    "region": ["eu-west", "eu-north", "us east", "ap's", "Zürich"],
    "tags": ["a", "b", "c", "d_1"],
    "host.name.keyword": ["web1", "web2", "db%1"],
    "status": [200, 301, 404, 500, 503],
    "sizes": [-3, 0, 7, 12, 40],
    "load": [0.1, 1.1, 2.5, 7.3],
    "ok": [True, False],
    "client": ["10.0.0.2", "10.0.0.10", "192.168.1.1", "::1"],
}
NUMBERS = ["status", "sizes", "latency", "load"]


def iso(millis: int) -> str:
    return datetime.fromtimestamp(millis / 1000, UTC).isoformat(timespec="milliseconds")


def ends(random: Random, field: str) -> Json:
    """A range of that field, which is never empty."""
    first, length = random.randrange(-10, 30), random.randrange(2, 12)
    scale = {"ports": int, "band": lambda end: end / 10, "stay": lambda end: iso(START + end * 21_600_000)[:16]}[field]
    return {random.choice(["gt", "gte"]): scale(first), random.choice(["lt", "lte"]): scale(first + length)}


def document(random: Random, serial: int, is_regular: bool) -> Json:
    """A regular one has a time, and one short value in each field."""
    made: Json = {name: random.choice(values) for name, values in VALUES.items()}
    made["host"] = {"name": made.pop("host.name.keyword")}
    made["latency"] = round(random.lognormvariate(3, 1), 2)
    made |= {name: ends(random, name) for name in RANGES}
    made["seen"] = START + random.randrange(-40 * SPAN, SPAN)
    made = {name: value for name, value in made.items() if random.random() < 0.9}
    made |= {"@timestamp": iso(START + random.randrange(SPAN)), "serial": serial}
    if not is_regular:
        made |= {name: random.choices(VALUES[name], k=random.randrange(4)) for name in ["tags", "sizes"]}
        made["ports"] = [ends(random, "ports") for _ in range(random.randrange(3))]
        if random.random() < 0.03:
            made["host"] = {"name": "web" * 100}
        if random.random() < 0.03:
            del made["@timestamp"]
    return made


def some(random: Random, **options: Any) -> Json:
    return {key: value for key, value in options.items() if random.random() < 0.3}


def time_range(random: Random, field: str = "@timestamp") -> Json:
    first, last = START + random.randrange(SPAN // 3), START + SPAN - random.randrange(SPAN // 3)
    lower, upper = random.choice(["gt", "gte"]), random.choice(["lt", "lte"])
    zone = {"time_zone": random.choice(ZONES)}
    math = random.choice(["-1d/d", "/h", "-1M+2w/w", "+90m"]), random.choice(["/d", "+1h/m", "/M"])
    bounds = [
        {lower: first, upper: last, "format": "epoch_millis"},
        {lower: first, upper: last, "format": "epoch_millis"},
        {lower: iso(first)[:16], upper: iso(last)[:10], **zone},
        {lower: f"{iso(first)}||{math[0]}", upper: f"{iso(last)}||{math[1]}", **zone},
        {lower: first // 1000, "format": "epoch_second"},
        {upper: iso(last)[:10].replace("-", "/"), "format": "yyyy/MM/dd", **zone},
    ]
    return {"range": {field: random.choice(bounds)}}


def lucene(random: Random, depth: int = 1) -> str:
    clauses = [
        'region:"us east"', "region:eu-*", "region:eu\\-west", "region:(eu-west OR Zürich)", "tags:a",
        "tags:(a AND b)", "status:>=404", "status:[301 TO 500}", "sizes:{0 TO *]", "latency:<20.5", "_exists_:load",
        "ok:true", "host.name.keyword:web?", "tags:*", "nowhere:1", "*", "@timestamp:[2025-11-01 TO 2025-11-03]",
    ]  # fmt: skip
    text = ""
    for position in range(random.randint(1, 3)):
        text += random.choice([" AND ", " OR ", " ", " && "]) if position else ""
        text += random.choice(["", "", "", "NOT ", "-", "+"])
        text += f"({lucene(random, depth - 1)})" if depth and random.random() < 0.2 else random.choice(clauses)
    return text


def simple(random: Random) -> Json:
    parts = ["a", "b", "d_1", "eu-west", "eu*", '"us east"', "Zürich", "-a", "-c", "+", "|", "(", ")", "-(b c)", '"', "--b"]
    text = " ".join(random.choices(parts, k=random.randint(1, 6)))
    options = some(random, default_operator="AND", minimum_should_match=random.choice([1, 2, "-50%"]))
    return {"simple_query_string": {"query": text, "fields": ["tags", "region"][: random.randint(1, 2)], **options}}


def query(random: Random, depth: int = 1) -> Json:
    field, number = random.choice(list(VALUES)), random.choice(NUMBERS)
    limits = random.choice([(1.1, 12), (7.5, 404), (-3, 2.5), (200, 500.5)])
    ranged = random.choice(list(RANGES))
    if depth and random.random() < 0.35:
        kinds = random.sample(["must", "filter", "should", "must_not"], random.randint(1, 3))
        clauses = {kind: [query(random, depth - 1) for _ in range(random.randint(1, 2))] for kind in kinds}
        return {"bool": clauses | some(random, minimum_should_match=random.choice([1, "50%", -1]))}
    return random.choice([
        {"term": {field: random.choice(VALUES[field])}},
        {"terms": {field: random.choices(VALUES[field], k=random.randint(1, 5))}},
        {"range": {number: {random.choice(["gt", "gte"]): limits[0], random.choice(["lt", "lte"]): limits[1]}}},
        {"range": {"region": {"gte": "eu", "lt": "f"}}},
        {"term": {"client": "10.0.0.0/8"}},
        {"exists": {"field": random.choice([field, "host", "@timestamp"])}},
        {"prefix": random.choice([{"region": "eu-"}, {"tags": "d_"}, {"host.name.keyword": "web"}])},
        {"wildcard": {"region": {"value": random.choice(["*t", "EU-?est", "z*"]), **some(random, case_insensitive=True)}}},
        {"query_string": {"query": lucene(random), **some(random, default_operator="AND")}},
        {"query_string": {"query": lucene(random)}},
        simple(random),
        {"range": {ranged: ends(random, ranged) | {"relation": random.choice(["intersects", "within", "contains"])}}},
        random.choice([{"term": {"ports": 7}}, {"range": {"band": {"gt": 2.5}}}, {"exists": {"field": ranged}}]),
        time_range(random, random.choice(["@timestamp", "seen"])),
    ])  # fmt: skip


def metric(random: Random) -> Json:
    number = {"field": random.choice(NUMBERS), **some(random, missing=2)}
    return random.choice([
        {random.choice(["avg", "sum", "min", "max"]): number},
        {random.choice(["stats", "extended_stats"]): number},
        # At other ranks, Elasticsearch takes the nearest value and OpenSearch the next.
        {"percentiles": {"field": random.choice(["status", "latency"]), "hdr": {}, "percents": [0, 50, 100]}},
        {"avg": {"field": "latency", "script": "_value * 8 + 1"}},
        {random.choice(["min", "max"]): {"field": random.choice(["@timestamp", "seen"])}},
        {random.choice(["value_count", "cardinality"]): {"field": random.choice(list(VALUES))}},
    ])  # fmt: skip


def pipelines(random: Random) -> Json:
    calls = ["max(values)", "min(values)", "sum(values)", "unweightedAvg(values)", "linearWeightedAvg(values)"]
    calls += ["stdDev(values, MovingFunctions.unweightedAvg(values))", "ewma(values, 0.3)", "holt(values, 0.3, 0.1)"]
    path = {"buckets_path": random.choice(["by", "_count"])}
    gaps = path | some(random, gap_policy="insert_zeros")
    return random.choice([
        {"derivative": gaps | some(random, unit="1h")},
        {"cumulative_sum": path},
        {"serial_diff": gaps | {"lag": 2}},
        {"moving_fn": gaps | {"window": 4, "script": f"MovingFunctions.{random.choice(calls)}"} | some(random, shift=1)},
        {"bucket_script": {"buckets_path": {"a": "by", "n": "_count"}, "script": "params.a / (params.n + 1) * (7 / 2)"}},
    ])  # fmt: skip


def interval(random: Random) -> Json:
    lengths = [{"fixed_interval": length} for length in ["6h", "7h", "1d", "450m"]]
    lengths += [{"calendar_interval": unit} for unit in ["day", "1d", "week", "month", "quarter"]]
    dates = random.choice([{"field": "@timestamp", **random.choice(lengths)}] * 5 + [{"field": "seen", **lengths[-2]}])
    return dates | some(random, time_zone=random.choice(ZONES), offset=random.choice(["+2h", "-30m"]))


def buckets(random: Random, depth: int, is_top: bool = True) -> Json:
    inner = {f"m{n}": metric(random) for n in range(random.randrange(3))}
    inner["by"] = {random.choice(["sum", "max", "min"]): {"field": random.choice(["status", "sizes"])}}
    if depth and random.random() < 0.6:
        inner["in"] = buckets(random, depth - 1, False)
    field, other = random.sample(list(VALUES), 2)
    order = {random.choice(["_count", "_key", "by"]): random.choice(["asc", "desc"])}
    ranked = some(random, size=random.randint(1, 4), order=order) | {"shard_size": 1000}
    bounds = {"min": START - SPAN // 5, "max": START + SPAN + random.randrange(SPAN // 3)}
    steps = {"field": random.choice(NUMBERS), "interval": random.choice([100, 62.5])}
    loads = {"field": random.choice(["load", "sizes"]), "interval": random.choice([0.75, 10])}
    first, second = random.sample([*VALUES, "sizes", "sizes"], 2)
    count = random.randint(1, 3)
    spread = {"field": random.choice(["ports", "band"]), "interval": random.choice([0.5, 4])}
    stays = interval(random) | {"field": "stay"}
    sources = [{"a": {"terms": {"field": first, **some(random, missing_bucket=True, order="desc")}}}]
    sources += [{"b": random.choice([{"terms": {"field": second}}, {"histogram": loads}, {"date_histogram": interval(random)}])}]
    ranges = [{"to": 7}, {"from": 1.1, "to": 404, "key": "middle"}, {"from": 12.5}]
    kind, body = random.choice([
        ("terms", {"field": field, **ranked, **some(random, missing=VALUES[field][0], min_doc_count=0)}),
        ("terms", {"field": field, **ranked}),
        ("terms", {"field": field, "include": {"partition": random.randrange(count), "num_partitions": count}}),
        random.choice([
            ("histogram", spread | some(random, offset=1, hard_bounds={"min": 1.5, "max": 9})),
            ("date_histogram", stays | some(random, hard_bounds={"min": START, "max": START + SPAN // 2})),
        ]),
        ("multi_terms", {"terms": [{"field": field}, {"field": other}], **ranked}),
        ("date_histogram", interval(random) | some(random, extended_bounds=bounds, format="epoch_millis")),
        ("date_histogram", interval(random) | some(random, min_doc_count=1, keyed=True)),
        ("histogram", steps | some(random, offset=5, missing=3, min_doc_count=1)),
        ("range", {"field": random.choice(NUMBERS), "ranges": ranges, **some(random, keyed=True, missing=3)}),
        ("filter", query(random)),
        ("filters", {"filters": {"x": query(random), "y": query(random, 0)}, **some(random, other_bucket=True)}),
        *[("composite", {"sources": sources, "size": 7})] * 2 * is_top,
    ])  # fmt: skip
    if kind == "date_histogram" and "min_doc_count" not in body:
        inner["pipe"] = pipelines(random)
    return {kind: body, "aggs": inner}


def search(random: Random) -> Json:
    clauses = [time_range(random)] * (random.random() < 0.8) + [query(random)] * (random.random() < 0.7)
    body = {"size": 0, "query": {"bool": {"filter": clauses}}, "aggs": {"top": buckets(random, 1), "all": metric(random)}}
    if random.random() < 0.1:
        body |= {"size": 5, "from": 2, "sort": [{random.choice([*TYPES]): random.choice(["asc", "desc"])}, "serial"]}
    return body
