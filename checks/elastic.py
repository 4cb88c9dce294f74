"""Compares /elastic with OpenSearch itself, from raw data and from views, through opensearch-py.

    checks/opensearch.sh HOME python checks/elastic.py PANEWISE [--dashboards DIR] [--seed N] [--searches N]

It needs opensearch-py and pyyaml.
"""

import argparse
import contextlib
import json
import math
import os
import re
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from random import Random
from typing import Any

import yaml
from opensearchpy import NotFoundError, OpenSearch, TransportError, helpers

import elastic_searches as generated
from elastic_searches import START, Json

PREFIX = f"check{os.getpid()}"
results: Counter[str] = Counter()


@contextlib.contextmanager
def panewise(binary: str, folder: str, queries: list[Json]) -> Iterator[str]:
    Path(folder, "workload.json").write_text(json.dumps({"queries": queries}))
    command = [str(Path(binary).resolve()), "serve", "--no-learning", "--data-dir", "data"]
    command += ["--workload", "workload.json", "--listen", "127.0.0.1:0"]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout
            yield process.stdout.readline().split()[-1].rstrip("/") + "/elastic"
        finally:
            process.terminate()


def difference(found: Any, expected: Any, error: float = 1e-9) -> str:
    if isinstance(found, dict) and isinstance(expected, dict):
        # OpenSearch gives an empty `meta` to some of the filters that it rewrites.
        expected = {key: value for key, value in expected.items() if (key, value) != ("meta", {})}
        # Without shards there is no error. OpenSearch's variance loses digits to cancellation.
        for key in (found.keys() | expected.keys()) - {"doc_count_error_upper_bound"}:
            allowed = 1e-4 if re.match("variance|std_dev", key) else error
            if cause := difference(found.get(key, "absent"), expected.get(key, "absent"), allowed):
                return f"{key}.{cause}"
        return ""
    if isinstance(found, list) and isinstance(expected, list) and len(found) == len(expected):
        causes = (f"{at}.{cause}" for at, pair in enumerate(zip(found, expected)) if (cause := difference(*pair, error)))
        return next(causes, "")
    is_close = type(found) is type(expected) is float and math.isclose(found, expected, rel_tol=error, abs_tol=error)
    return "" if is_close or found == expected else f" found {found!r:.300}, expected {expected!r:.300}"


def check(name: str, cause: str, detail: Any = "") -> None:
    results["failed" if cause else name] += 1
    if cause:
        print(f"FAILED {name}: {cause}\n  {json.dumps(detail)}")


def answer(client: OpenSearch, index: str, body: Json) -> Any:
    try:
        reply = client.search(index=index, body=body, typed_keys=True)
    except TransportError as error:
        return f"{error.status_code}: {error.info}"
    return {"total": reply["hits"]["total"], "hits": reply["hits"]["hits"], "aggregations": reply.get("aggregations")}


def load(client: OpenSearch, indices: dict[str, tuple[Json, list[Json]]]) -> None:
    """Some documents are then replaced, updated and deleted."""
    for index, (mappings, documents) in indices.items():
        client.indices.create(index=index, body={"settings": {"number_of_replicas": 0}, "mappings": mappings})
        helpers.bulk(client, ({"_index": index, "_id": n, "_source": source} for n, source in enumerate(documents)))
    for index in list(indices)[:3]:
        edits = [{"_op_type": "delete", "_id": n} for n in range(0, 200, 7)]
        edits += [{"_op_type": "update", "_id": n, "doc": {"status": 500, "latency": n}} for n in range(1, 200, 7)]
        helpers.bulk(client, (edit | {"_index": index} for edit in edits))
    client.indices.refresh(index=f"{PREFIX}*")


def panels(binary: str, folder: str, random: Random) -> tuple[list[Json], Json, list[Json]]:
    """The searches that the dashboards import to, and a mapping and documents that they match."""
    files = [path for path in sorted(Path(folder).rglob("*.json")) if '"bucketAggs"' in path.read_text()]
    imported = subprocess.run([binary, "import", "--range", "30m", *files], capture_output=True, text=True, check=True)
    bodies = {json.dumps(query["elastic"]["body"]) for query in yaml.safe_load(imported.stdout)["queries"] if "elastic" in query}
    searches, types, documents = [], {}, []
    for text in sorted(bodies):
        body = json.loads(text.replace('"now-1800s"', str(START + 1_234)).replace('"now"', str(START + 1_801_234)))
        searches.append(body)
        (time_field,) = body["query"]["bool"]["filter"][0]["range"]
        tests = re.findall(r'([\w.]+)\s*:\s*\(?"?((?:[^\s"()\\]|\\.)+)', body["query"]["bool"]["filter"][1]["query_string"]["query"])
        grouped = re.findall(r'"terms": \{"field": "([^"]+)"', text)
        measured = re.findall(r'"(?:avg|sum|min|max|percentiles)": \{"field": "([^"]+)"', text)
        for _ in range(12):
            made: Json = {name: f"v{random.randrange(12)}" for name in grouped}
            made |= {name: value.replace("\\", "") for name, value in tests if random.random() < 0.95}
            made = {name.removesuffix(".keyword"): value for name, value in made.items()}
            documents.append(made | {name: random.randrange(10**6) / 8 for name in measured})
            documents[-1][time_field] = generated.iso(START + random.randrange(1_900_000))
        types |= {name: "keyword" for name in documents[-1] if name not in types}
        types |= {name: "double" for name in measured} | {time_field: "date"}
    types = {name: "keyword" for made in documents for name in made} | types
    multi_field = {"fields": {"keyword": {"type": "keyword"}}}
    properties = {name: {"type": kind, **(multi_field if kind == "keyword" else {})} for name, kind in types.items()}
    fits = lambda name, value: types[name] != "double" or isinstance(value, float)  # noqa: E731
    documents = [{name: value for name, value in made.items() if fits(name, value)} for made in documents]
    return searches, {"properties": properties}, documents


def without_estimates(reply: Any) -> Any:
    """Two t-digests need not agree, so percentiles are checked against the values themselves."""
    if isinstance(reply, dict):
        return {key: list(value["values"]) if "tdigest_percentiles#" in key else without_estimates(value) for key, value in reply.items()}
    return [without_estimates(item) for item in reply] if isinstance(reply, list) else reply


def check_percentiles(ours: OpenSearch, theirs: OpenSearch, index: str) -> None:
    hits = theirs.search(index=index, body={"size": 10_000, "_source": "latency"})["hits"]["hits"]
    values = sorted(hit["_source"]["latency"] for hit in hits if hit["_source"])
    found = ours.search(index=index, body={"size": 0, "aggs": {"p": {"percentiles": {"field": "latency"}}}})
    for percent, estimate in found["aggregations"]["p"]["values"].items():
        whole, part = divmod(float(percent) / 100 * len(values) - 0.5, 1)
        check("percentiles", difference(estimate, values[int(whole)] * (1 - part) + values[int(whole) + 1] * part, 0.0101))


def check_client(ours: OpenSearch, theirs: OpenSearch, index: str) -> None:
    def missing(client: OpenSearch) -> Any:
        with contextlib.suppress(NotFoundError):
            return client.search(index=f"{PREFIX}-absent")

    batch = [{"index": index}, {"size": 0}, {"index": f"{PREFIX}-absent"}, {}]
    calls = [
        lambda client: client.ping(),
        lambda client: client.cluster.health()["status"],
        lambda client: client.indices.get_mapping(index=index),
        lambda client: client.indices.exists(index=f"{PREFIX}-absent"),
        lambda client: client.field_caps(index=index, fields="host*,ok,s*"),
        lambda client: client.count(index=index, q="region:(us east)")["count"],
        lambda client: client.get(index=index, id="1", filter_path="_source,_version,found"),
        lambda client: client.msearch(body=batch, filter_path="responses.status,**.total.value"),
        missing,
    ]
    for number, call in enumerate(calls):
        check("client calls", difference(call(ours), call(theirs)), number)


def route(url: str, index: str, body: Json) -> str:
    request = urllib.request.Request(f"{url}/{index}/_search", json.dumps(body | {"size": 0}).encode())
    with contextlib.suppress(OSError), urllib.request.urlopen(request) as reply:
        return reply.headers["X-Panewise-Route"]
    return "refused"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("panewise")
    parser.add_argument("--dashboards")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--searches", type=int, default=300)
    args = parser.parse_args()
    random, theirs = Random(args.seed), OpenSearch(f"http://{os.environ['OPENSEARCH_ADDRESS']}", timeout=60)

    names = [f"{PREFIX}-log-{kind}" for kind in ["regular", "also-regular", "ragged"]]
    documents = [[generated.document(random, 1_000 * at + n, at < 2) for n in range(1_000)] for at in range(3)]
    indices = {name: (generated.MAPPINGS, made) for name, made in zip(names, documents)}
    targets = [names[0], names[0], names[2], names[2], f"{PREFIX}-log-*", ",".join(names[:2])]
    searches = [("generated", random.choice(targets), generated.search(random)) for _ in range(args.searches)]
    if args.dashboards:
        bodies, mappings, made = panels(args.panewise, args.dashboards, random)
        indices[f"{PREFIX}-panels"] = mappings, made
        searches += [("panels", f"{PREFIX}-panels", body) for body in bodies]
    load(theirs, indices)
    expected = [without_estimates(answer(theirs, index, body)) for _, index, body in searches]

    queries = [{"name": f"q{n}", "every": "1s", "elastic": {"index": index, "body": body}} for n, (_, index, body) in enumerate(searches)]
    with tempfile.TemporaryDirectory() as folder:
        for stage, declared in [("raw", []), ("planned", queries)]:
            with panewise(args.panewise, folder, declared) as url:
                ours = OpenSearch(url, http_compress=True, timeout=60)
                if declared:
                    time.sleep(5)
                else:
                    load(ours, indices)
                    check_client(ours, theirs, names[2])
                check_percentiles(ours, theirs, names[0])
                for (kind, index, body), wanted in zip(searches, expected):
                    if isinstance(wanted, str):
                        results[f"{kind}, refused by OpenSearch"] += stage == "raw"
                        continue
                    found = without_estimates(answer(ours, index, body))
                    if isinstance(found, str) and "repeats a key of [sizes]" in found and index.endswith(("ragged", "*")):
                        results[f"{kind}, refused since OpenSearch's count depends on its plan"] += stage == "raw"
                        continue
                    check(f"{kind}, {stage}, route {route(url, index, body)}", difference(found, wanted), [index, body])
    theirs.indices.delete(index=",".join(indices))
    print(*(f"{count:6} {name}" for name, count in sorted(results.items())), sep="\n")
    from_views = sum(count for name, count in results.items() if name.endswith(("summary", "mixed")))
    sys.exit(results["failed"] > 0 or from_views < len(searches) / 2)


if __name__ == "__main__":
    main()
