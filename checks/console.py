"""Drives every page of the console in headless Chromium: the demo's, and one with 2,000 queries and a read-only token.

    python checks/console.py PANEWISE [--screenshots DIR]

It needs playwright, and `chromium` on the PATH.
"""

import argparse
import contextlib
import json
import re
import shutil
import subprocess
import tempfile
import urllib.parse
import urllib.request
from collections.abc import Iterator
from pathlib import Path

from playwright.sync_api import Browser, Locator, Page, Route, expect, sync_playwright

FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update", "--disable-sync"]
PATIENCE_MS = 120_000
MARKUP = '<img src=x onerror="alert(1)">'
# The last panel of the demo, and how many it has.
LAST_PANEL, DEMO_QUERIES = "Slowest failures", 23


@contextlib.contextmanager
def panewise(binary: str, *arguments: str) -> Iterator[str]:
    command = [str(Path(binary).resolve()), *arguments, "--listen", "127.0.0.1:0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout
            yield next(line.split()[-1] for line in process.stdout if line.startswith("Listening on http"))
        finally:
            process.terminate()


@contextlib.contextmanager
def tab(browser: Browser, url: str, token: str = "") -> Iterator[Page]:
    """Fails if a script does, if the policy stops something, or if a request leaves the server."""
    credentials = {"username": "anyone", "password": token} if token else None
    with browser.new_context(viewport={"width": 1440, "height": 900}, http_credentials=credentials) as context:
        page, faults = context.new_page(), []
        page.set_default_timeout(PATIENCE_MS)
        page.on("pageerror", lambda error: faults.append(error.stack))
        page.on("dialog", lambda dialog: faults.append(f"a dialog opened: {dialog.message}"))
        page.on("console", lambda it: it.type == "error" and "status of 4" not in it.text and faults.append(it.text))
        page.on("request", lambda request: request.url.startswith(url) or faults.append(request.url))
        page.goto(url)
        try:
            yield page
        finally:
            assert not faults, faults


def photograph(page: Page, folder: Path | None, name: str) -> None:
    expect(page.locator("#trouble")).to_be_empty()
    assert page.evaluate("() => document.documentElement.scrollWidth <= innerWidth"), f"{name} is too wide"
    for scheme in ("dark", "light") if folder else ():
        page.emulate_media(color_scheme=scheme)
        page.screenshot(path=folder / f"{name}-{scheme}.png")


def visit(page: Page, name: str) -> None:
    page.get_by_role("navigation").get_by_role("link", name=name).click()
    expect(page.get_by_role("heading", level=1)).to_have_text(name)


def tab_to(page: Page, target: Locator) -> None:
    expect(target).to_be_visible()
    for _ in range(60):
        page.keyboard.press("Tab")
        if target.and_(page.locator(":focus")).count():
            return
    raise AssertionError(f"Tab does not reach {target}")


def explore(page: Page, language: str, text: str, button: str = "Run") -> None:
    page.get_by_role("radiogroup", name="Language").get_by_text(language, exact=True).click()
    page.get_by_role("textbox", name="Query").fill(text)
    page.get_by_role("button", name=button, exact=True).click()
    expect(page.locator(".results[aria-busy]")).to_have_count(0)


def with_a_wrong_raw_value(route: Route) -> None:
    response = route.fetch()
    reply = response.json()
    if "x-panewise-bypass" in route.request.headers:
        reply["data"]["result"][0]["values"][0][1] = "12345"
    route.fulfill(response=response, json=reply)


def the_demo(page: Page, folder: Path | None) -> None:
    visit(page, "Queries")
    expect(page.get_by_text(LAST_PANEL)).to_be_visible()
    expect(page.locator("tr.query")).to_have_count(DEMO_QUERIES)
    expect(page.locator(".dashboard h2")).to_have_text(["Fleet health", "Request logs", "Traffic analytics"])
    panel = lambda title: page.locator("tr.query", has_text=title)
    expect(panel("Error ratio")).to_contain_text(re.compile(r"Views.+s.+s.+×exact"))
    expect(panel("Distinct users")).to_contain_text("±2%")
    expect(panel("Series by metric")).to_contain_text("selects metrics by a pattern")
    expect(panel("Latest failures")).to_contain_text("reads single rows")
    page.get_by_role("searchbox").fill("fleet health")
    panel("Error ratio").click()
    expect(page.locator("tr.details")).to_contain_text("Views hold all that it needs")
    photograph(page, folder, "queries")

    page.get_by_role("link", name="Compare with raw").click()
    expect(page.locator(".verdict.good")).to_contain_text("Same as the raw answer")
    expect(page.locator(".chart polyline.twin")).not_to_have_count(0)
    # A raw answer with one value changed must be noticed.
    page.route("**/query_range", with_a_wrong_raw_value)
    page.get_by_role("button", name="Compare with raw").click()
    expect(page.locator(".verdict.bad")).to_contain_text(re.compile("1 difference in .+ from views, 12345 raw"))
    page.unroute("**/query_range")
    explore(page, "PromQL", "sum by (service) (rate(http_requests_total[1m]))", "Compare with raw")
    expect(page.locator(".chart polyline.series-1")).not_to_have_count(0)
    photograph(page, folder, "explore")
    day = "ts >= now() - INTERVAL 1 DAY AND ts < now() - INTERVAL 1 MINUTE"
    explore(page, "ClickHouse", f"SELECT service, uniq(user_id) FROM events WHERE {day} GROUP BY service", "Compare with raw")
    expect(page.locator(".verdict.good")).to_be_visible()
    expect(page.locator(".rows tbody tr")).to_have_count(20)
    photograph(page, folder, "explore-table")
    explore(page, "SQL", "SELECT date_trunc('hour', ts) AS t, region, count(*) FROM events GROUP BY 1, 2")
    expect(page.locator(".results .legend li")).to_have_count(4)
    explore(page, "ClickHouse", "/* a\nb */ SELECT 1 AS format ORDER BY format DESC FORMAT CSV", "Compare with raw")
    expect(page.locator(".rows tbody td")).to_have_text(["1"])
    explore(page, "SQL", "SELECT array_agg(ts), count(*) FROM (SELECT ts FROM events LIMIT 1) AS one")
    expect(page.locator(".rows tbody td")).to_have_count(2)
    explore(page, "SQL", "SELECT nothing FROM events")
    expect(page.locator(".notice.bad")).to_contain_text("nothing")
    explore(page, "SQL", "DROP TABLE events", "Compare with raw")
    expect(page.locator(".notice.bad")).to_contain_text("Only a SELECT")
    page.get_by_text("Search", exact=True).click()
    page.locator(".results .item").first.click()
    expect(page.locator(".explanation")).to_contain_text("events")
    photograph(page, folder, "explore-search")

    visit(page, "Plan")
    page.locator(".node.reader", has_text="error_ratio").click()
    expect(page.locator(".inspector")).to_contain_text(re.compile("http_requests_total.+Without views.+Refused:"))
    page.locator(".node.summary.lit").first.click()
    expect(page.locator(".inspector")).to_contain_text(re.compile(r"Cost\$.+Memory.+error_ratio.+Refused alternatives"))
    page.get_by_role("heading", level=1).scroll_into_view_if_needed()
    photograph(page, folder, "plan")

    visit(page, "Views")
    expect(page.locator("tr", has_text="resident_bytes").first.locator(".timeline .summary")).to_be_visible()
    expect(page.get_by_text(re.compile("(complete|incremental) refresh")).first).to_be_visible()
    photograph(page, folder, "views")
    page.get_by_role("searchbox").fill("failures")
    expect(page.get_by_text("rows read").first).to_be_visible()

    visit(page, "Overview")
    expect(page.locator(".stat").first).to_contain_text(re.compile(r"Accelerated[1-9].*%"))
    expect(page.locator(".chart polygon.summary")).to_have_count(2)
    expect(page.locator(".thirds")).to_contain_text("Latest failures")
    page.get_by_role("button", name="Check the busiest").click()
    expect(page.locator(".thirds .badge")).to_have_count(5)
    expect(page.locator(".thirds .badge.good")).to_have_count(5)
    photograph(page, folder, "overview")
    page.set_viewport_size({"width": 390, "height": 844})
    photograph(page, folder, "overview-narrow")


def by_keyboard(page: Page) -> None:
    keys = page.keyboard
    tab_to(page, page.get_by_role("button", name="Theme"))
    keys.press("Enter")
    keys.press("Enter")
    expect(page.locator("html")).to_have_css("color-scheme", "dark")
    keys.press("2")
    expect(page.locator("tr.query").first).to_be_visible()
    keys.press("/")
    keys.type("busiest routes")
    tab_to(page, page.get_by_role("button", name="Busiest routes"))
    keys.press("Enter")
    tab_to(page, page.get_by_role("link", name="Open in Explore"))
    keys.press("Enter")
    expect(page.locator(".chart svg")).to_be_visible()
    tab_to(page, page.locator(".chart"))
    keys.press("ArrowLeft")
    expect(page.locator(".reading")).to_contain_text("/api/route-")
    keys.press("/")
    keys.press("Control+Shift+Enter")
    expect(page.locator(".verdict.good")).to_be_visible()
    tab_to(page, page.locator(".explanation a"))
    keys.press("Enter")
    expect(page.locator(".node.summary:focus")).to_be_visible()
    keys.press("ArrowLeft")
    expect(page.locator(".inspector h2")).to_have_text("http_requests_total")
    keys.press("4")
    tab_to(page, page.get_by_role("radio", name="3h"))
    keys.press("ArrowRight")
    expect(page.get_by_role("radio", name="1d")).to_be_checked()


def many_queries(browser: Browser, binary: str, folder: Path | None) -> None:
    texts = [f'sum by (job) (rate(metric_{n // 20}_total{{zone="z{n % 20}"}}[5m]))' for n in range(2000)]
    texts[0] = f"label_replace(vector(1), 'name', '{MARKUP}', '', '')"
    declared = [{"name": f"{n} {MARKUP}", "promql": text, "every": "15s", "range": "1h", "step": "15s"} for n, text in enumerate(texts)]
    tokens = ["--token", "writer", "--read-token", "secret"]
    with tempfile.TemporaryDirectory() as data:
        Path(data, "workload.json").write_text(json.dumps({"queries": declared}))
        with panewise(binary, "serve", "--data-dir", f"{data}/data", "--workload", f"{data}/workload.json", *tokens) as url:
            direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            # The one that comes again gets an estimate of its time without views.
            for n, text in [*enumerate(texts), (1999, texts[1999])]:
                form = urllib.parse.urlencode({"query": text, "start": 0, "end": 3600, "step": 15}).encode()
                dashboard = {"X-Dashboard-Uid": f"d{n // 25}", "X-Dashboard-Title": f"Dashboard {n // 25:02} {MARKUP}"}
                headers = {"Authorization": "Bearer secret", "X-Panel-Id": str(n), "X-Panel-Title": f"Panel {n} {MARKUP}", **dashboard}
                direct.open(urllib.request.Request(f"{url}/api/v1/query_range", form, headers)).close()
            with tab(browser, url, "secret") as page:
                visit(page, "Queries")
                expect(page.get_by_role("status")).to_have_text("2,000 queries")
                expect(page.locator("tr.query")).to_have_count(100)
                photograph(page, folder, "many-queries")
                page.get_by_role("searchbox").fill("metric_99_ z19")
                expect(page.locator("tr.query")).to_have_text([re.compile(re.escape(f"Panel 1999 {MARKUP}"))])
                expect(page.locator("tr.query")).to_contain_text("≈")
                visit(page, "Plan")
                expect(page.locator(".node").first).to_be_visible()
                photograph(page, folder, "many-plan")
                page.get_by_role("searchbox").fill("1999 <img")
                expect(page.locator(".node.reader strong")).to_have_text([f"1999 {MARKUP}"])
                visit(page, "Views")
                expect(page.locator(".timeline")).to_have_count(50)
                visit(page, "Explore")
                explore(page, "PromQL", texts[0])
                expect(page.locator(".results .legend")).to_contain_text("<img src=x")
                expect(page.locator("main img")).to_have_count(0)
                explore(page, "SQL", "CREATE TABLE t (ts TIMESTAMP)")
                expect(page.locator(".notice.bad")).to_contain_text("read-only")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("panewise")
    parser.add_argument("--screenshots", type=Path, help="where to save each page, light and dark")
    arguments = parser.parse_args()
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        chromium = shutil.which("chromium")
        assert chromium, "chromium is not on the PATH"
        browser = playwright.chromium.launch(executable_path=chromium, args=FLAGS)
        with panewise(arguments.panewise, "demo") as url:
            with tab(browser, url) as page:
                the_demo(page, arguments.screenshots)
            with tab(browser, url) as page:
                by_keyboard(page)
        many_queries(browser, arguments.panewise, arguments.screenshots)
    print("console: 3 passed, 0 failed")


if __name__ == "__main__":
    main()
