"""Checks or times Panewise in front of a real database.

    python checks/origins PANEWISE postgres [--tools DIR]
    python checks/origins PANEWISE clickhouse
    python checks/origins PANEWISE opensearch --tools OPENSEARCH_HOME

With --speed ROWS it times the benchmark's panels instead, and with --dashboards DIR it counts the
panels there that views serve. It needs psycopg and chdb, and starts each server itself, on loopback.
"""

import argparse
import contextlib
import importlib
import tempfile
from pathlib import Path

import dashboards
import differential
import speed
from rig import Front

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("binary")
parser.add_argument("origin", choices=["postgres", "clickhouse", "opensearch"])
parser.add_argument("--tools", type=Path, default=Path())
parser.add_argument("--speed", type=int, metavar="ROWS")
parser.add_argument("--dashboards", type=Path)
args = parser.parse_args()

with contextlib.ExitStack() as stack:
    folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
    folder.chmod(0o777)
    origin = importlib.import_module(f"at_{args.origin}").Server(folder, args.tools)
    stack.callback(origin.stop)

    def start(name: str, *more: str) -> Front:
        front = Front(args.binary, [*origin.fronts().get(name, []), *more], folder / f"{name}.log")
        stack.callback(front.stop)
        return front

    try:
        if args.speed:
            speed.run(origin, start, args.speed)
        elif args.dashboards:
            dashboards.run(origin, start, args.binary, args.dashboards)
        else:
            differential.run(origin, start)
    except BaseException:
        for log in folder.glob("*.log"):
            print(f"--- {log.name}\n{log.read_text()[-6000:]}")
        raise
