"""Compares Panewise in front of VictoriaMetrics with it, over series that start, end and are scraped at several intervals.

    python checks/origins/victoria.py PANEWISE [--seconds N]

Each point must be one that the origin gave within the freshness bound, for that range or one with the next step.
It needs victoria-metrics on PATH.
"""

import argparse
import contextlib
import json
import math
import random
import subprocess
import tempfile
import time
from pathlib import Path
from urllib.parse import urlencode

from differential import GENEROUS
from rig import Front, Http, free_port, wait_until

SERIES = 300
HISTORY = 1_800
# The bound for new data, and a round of requests.
BOUND = 14
EXPRESSIONS = ["count by (g) (c)", "sum by (g) (c)", "sum by (g) (rate(c[2m]))", "sum by (g) (increase(c[1m]))", "max(max_over_time(c[5m]))"]
PANELS = [(expression, step) for expression in EXPRESSIONS for step in (5, 15, 60)]

Points = dict[tuple[str, int], float]


class Scraper:
    def __init__(self, origin: Http, start: int) -> None:
        self.origin, self.start, self.clock = origin, start, start - HISTORY
        self.random, self.counters = random.Random(1), [0] * SERIES

    def is_due(self, series: int, second: int) -> bool:
        """A fifth start late and a seventh end early, up to a minute before the check."""
        turn = self.start - 60 - series * 4
        is_alive = (series % 5 > 0 or second > turn) and (series % 7 > 0 or second < turn)
        return is_alive and (second + series) % (15, 30, 60)[series % 3] == 0

    def catch_up(self) -> None:
        lines, until = [], int(time.time())
        for second in range(self.clock, until):
            for series in (it for it in range(SERIES) if self.is_due(it, second)):
                self.counters[series] += self.random.randrange(20)
                lines.append(f'c{{i="{series}",g="{series % 3}"}} {self.counters[series]} {second * 1000 + series}')
        self.clock = until
        assert self.origin.send("POST", "/api/v1/import/prometheus", "\n".join(lines))[0] == 204


def ask(server: Http, expression: str, step: int, second: int) -> Points:
    end = second // step * step
    query = urlencode({"query": expression, "start": end - 1_200, "end": end, "step": step})
    result = json.loads(server.send("GET", f"/api/v1/query_range?{query}")[1])["data"]["result"]
    return {(series["metric"].get("g", ""), at): float(value) for series in result for at, value in series["values"]}


def agree(found: float | None, expected: float | None) -> bool:
    return found == expected or (found is not None and expected is not None and math.isclose(found, expected))


def compare(front: Http, origin: Http, scraper: Scraper, seconds: int) -> None:
    given: dict[tuple[str, int], list[tuple[int, Points, Points]]] = {panel: [] for panel in PANELS}
    started, served = time.monotonic(), set()
    while time.monotonic() < started + seconds or len(served) < len(PANELS):
        assert time.monotonic() < started + seconds + 240, f"never served: {set(PANELS) - served}"
        scraper.catch_up()
        for panel in PANELS:
            second, step = int(time.time()), panel[1]
            found, expected = ask(front, *panel, second), ask(origin, *panel, second)
            longer = ask(origin, *panel, second + step)
            given[panel] = [*(it for it in given[panel] if it[0] >= second - BOUND), (second, expected, longer)]
            if front.headers["x-panewise-route"] == "origin":
                continue
            served.add(panel)
            for point in found.keys() | expected.keys():
                known = [answer.get(point) for _, answer, _ in given[panel]]
                # Steps that were fetched further ahead repeat the last.
                known += [answer.get((point[0], min(point[1], then // step * step + step))) for then, _, answer in given[panel]]
                assert any(agree(found.get(point), it) for it in known), f"{panel}, {second - point[1]} s ago: {found.get(point)} is none of {known}"
        time.sleep(0.3)


parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("binary")
parser.add_argument("--seconds", type=int, default=30)
args = parser.parse_args()

with contextlib.ExitStack() as stack:
    folder, address = Path(stack.enter_context(tempfile.TemporaryDirectory())), f"127.0.0.1:{free_port()}"
    # Its cache would join answers over different ranges.
    command = ["victoria-metrics", f"-httpListenAddr={address}", f"-storageDataPath={folder}/origin", "-search.disableCache"]
    stack.callback(stack.enter_context(subprocess.Popen(command, stderr=subprocess.DEVNULL)).kill)
    origin = Http(address)
    wait_until("VictoriaMetrics is ready", lambda: origin.send("GET", "/health")[0] == 200)
    scraper = Scraper(origin, int(time.time()))
    scraper.catch_up()
    wait_until("it has the history", lambda: origin.send("GET", "/internal/force_flush") and ask(origin, *PANELS[0], int(time.time())))
    front = Front(args.binary, ["--prometheus", f"http://{address}", *GENEROUS], folder / "front.log")
    stack.callback(front.stop)
    compare(Http(front.address), origin, scraper, args.seconds)
    counts = front.counts()
    assert counts["audits"] > 0 and counts["mismatches"] == 0, front.log.read_text()
    print(f"{len(PANELS)} panels came from views, and every point was the origin's")
