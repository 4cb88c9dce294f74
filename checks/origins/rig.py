"""Panewise in front of an origin, and what every origin offers to the checks."""

import http.client
import math
import os
import socket
import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

HOUR = 3_600_000
DAY = 24 * HOUR


def now() -> int:
    return int(time.time() * 1000)


@dataclass(frozen=True)
class Panel:
    text: str
    is_served: bool = True
    error: float = 1e-9
    # What an estimate is compared with, if not with the origin's own.
    exact: str | None = None
    name: str = ""


# Takes a panel's text and its inclusive bounds. Gives the answer, and the seconds until it had come.
Ask = Callable[[str, int, int], tuple[Any, float]]


class Origin(Protocol):
    panels: list[Panel]
    timed_panels: list[Panel]
    # For each choice in a dashboard's variables, its panels. Only the first two are ever refreshed.
    choices: list[list[Panel]]

    def fronts(self) -> dict[str, list[str]]:
        """The flags of each way to stand in front of it."""

    def load(self, rows: int, first: int, last: int, is_timed: bool) -> None:
        """Creates the table, with rows spread evenly over those times."""

    def insert(self, rows: int, first: int, last: int) -> None: ...

    def changes(self) -> dict[str, Callable[[], object]]: ...

    def client(self, front: "Front | None") -> Ask: ...

    def check_forwarding(self, front: "Front") -> None: ...

    def cpu_seconds(self) -> float: ...

    def stop(self) -> None: ...


class Http:
    def __init__(self, address: str, root: str = "") -> None:
        self.connection, self.root = http.client.HTTPConnection(address), root
        self.headers: dict[str, str] = {}

    def send(self, method: str, path: str, body: str = "", **headers: str) -> tuple[int, bytes, float]:
        started = time.perf_counter()
        try:
            self.connection.request(method, self.root + path, body.encode(), {"Content-Type": "application/json", **headers})
            reply = self.connection.getresponse()
            content, self.headers = reply.read(), {name.lower(): value for name, value in reply.getheaders()}
        except (OSError, http.client.HTTPException):
            self.connection.close()
            raise
        return reply.status, content, time.perf_counter() - started


class Front:
    def __init__(self, binary: str, flags: list[str], log: Path) -> None:
        self.command, self.log = [binary, "serve", "--listen", "127.0.0.1:0", "--data-dir", str(log.with_suffix(".data")), *flags], log
        self.start()

    def start(self) -> None:
        with self.log.open("a") as log:
            self.process = subprocess.Popen(self.command, stdout=subprocess.PIPE, stderr=log, text=True)
        assert self.process.stdout
        lines = [self.process.stdout.readline() for _ in range(1 + ("--postgres" in self.command))]
        assert all(lines), self.log.read_text()
        self.address, self.wire = (line.split("://")[1].strip() for line in (lines[0], lines[-1]))

    def stop(self) -> None:
        self.process.kill()
        self.process.wait()

    def counts(self) -> dict[str, float]:
        lines = Http(self.address).send("GET", "/metrics")[1].decode().splitlines()
        pairs = (line.split() for line in lines if line.startswith("panewise_origin_"))
        return {name.removeprefix("panewise_origin_").removesuffix("_total"): float(value) for name, value in pairs}


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def wait_until(what: str, holds: Callable[[], object], limit: float = 90) -> None:
    deadline, failure = time.monotonic() + limit, None
    while time.monotonic() < deadline:
        try:
            if holds():
                return
        except Exception as error:  # A server that is starting fails in many ways.
            failure = error
        time.sleep(0.1)
    raise AssertionError(f"gave up waiting until {what}") from failure


def process_seconds(process: int) -> float:
    """Its own CPU time, and that of its children, living or not."""
    try:
        ticks = Path(f"/proc/{process}/stat").read_text().rsplit(")", 1)[1].split()[11:15]
        children = Path(f"/proc/{process}/task/{process}/children").read_text().split()
    except OSError:
        return 0
    return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK") + sum(process_seconds(int(child)) for child in children)


def difference(found: Any, expected: Any, error: float, is_value: bool = False) -> str:
    """Floats, and a metric's value, may differ by that share. All else must be equal."""
    if isinstance(found, dict) and isinstance(expected, dict):
        keys = (found.keys() | expected.keys()) - {"took", "terminated_early", "doc_count_error_upper_bound", "meta"}
        pairs = [(key, found.get(key, "absent"), expected.get(key, "absent")) for key in keys]
    elif isinstance(found, list) and isinstance(expected, list) and len(found) == len(expected):
        pairs = [(at, *pair) for at, pair in enumerate(zip(found, expected))]
    elif type(found) is type(expected) is float or (is_value and type(found) is type(expected) is int):
        is_near = math.isclose(found, expected, rel_tol=error, abs_tol=1e-9) or str(found) == str(expected)
        return "" if is_near else f": {found}, and not {expected}"
    else:
        return "" if found == expected else f": {found!r:.300}, and not {expected!r:.300}"
    return next((f".{key}{cause}" for key, *pair in pairs if (cause := difference(*pair, error, key == "value"))), "")
