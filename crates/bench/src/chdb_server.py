"""Serves chdb, which is ClickHouse in a library, over a little of its HTTP interface.

A POST's body is a statement, and one runs at a time. The reply is TabSeparated by default, and X-Query-Nanoseconds holds the time of
the call into ClickHouse alone, so that this shim costs it nothing.
"""

import argparse
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

from chdb.session import Session

parser = argparse.ArgumentParser()
parser.add_argument("--listen", required=True)
parser.add_argument("--data-dir", required=True)
args = parser.parse_args()
session = Session(args.data_dir)
turn = threading.Lock()


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self) -> None:
        self.reply(200, b"Ok.\n", 0)

    def do_POST(self) -> None:
        sql = self.rfile.read(int(self.headers["Content-Length"])).decode()
        params = dict(parse_qsl(urlsplit(self.path).query))
        try:
            with turn:
                if "max_query_size" in params:
                    session.query(f"SET max_query_size = {int(params['max_query_size'])}")
                started = time.perf_counter_ns()
                result = session.query(params.get("query", sql), params.get("default_format", "TabSeparated"))
                elapsed = time.perf_counter_ns() - started
        except RuntimeError as error:
            self.reply(400, str(error).encode(), 0)
        else:
            self.reply(200, result.bytes(), elapsed)

    def reply(self, status: int, body: bytes, nanoseconds: int) -> None:
        self.send_response_only(status)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("X-Query-Nanoseconds", str(nanoseconds))
        self.end_headers()
        self.wfile.write(body)


host, port = args.listen.rsplit(":", 1)
ThreadingHTTPServer((host, int(port)), Handler).serve_forever()
