"""Times the benchmark's panels with and without Panewise, and the origin's CPU under ten viewers."""

import statistics
import threading
import time
from collections.abc import Callable

from rig import DAY, HOUR, Ask, Front, Origin, Panel, difference, now

VIEWERS = 10
REFRESH_SECONDS = 10
REFRESHES = 2
LEARNING_SECONDS = 100


def run(origin: Origin, start: Callable[..., Front], rows: int) -> None:
    loaded = now()
    origin.load(rows, loaded - DAY, loaded, True)
    front, stopped = start(next(iter(origin.fronts()))), threading.Event()

    def write(written: int) -> None:
        while not stopped.wait(1):
            until = now()
            origin.insert(max(1, rows * (until - written) // DAY), written, until)
            written = until

    def refresh(ask: Ask, panel: Panel) -> float:
        last = now()
        return ask(panel.text, last - length(panel), last)[1]

    def length(panel: Panel) -> int:
        return HOUR if panel.name == "one_region" else DAY

    def is_served(panel: Panel) -> bool:
        before = front.counts()["served"]
        refresh(ours, panel)
        return front.counts()["served"] > before

    threading.Thread(target=write, args=[loaded], daemon=True).start()
    ours, theirs = origin.client(front), origin.client(None)
    served = [panel for panel in origin.timed_panels if panel.is_served]
    started = time.monotonic()
    waiting, is_filling = ["all"], True
    while (waiting or is_filling) and time.monotonic() < started + LEARNING_SECONDS:
        fills = front.counts()["fetches"]
        waiting = [panel.name for panel in served if not is_served(panel)]
        time.sleep(1.5)
        is_filling = front.counts()["fetches"] > fills
    print(f"{rows:,} rows; after {time.monotonic() - started:.0f} s all but {waiting} are served; {front.counts()}")

    ratios = []
    print("| Panel | Origin (ms) | Through Panewise (ms) | Ratio |")
    for panel in served:
        last = now() - 5_000
        bounds = (last - length(panel), last)
        cause = difference(ours(panel.text, *bounds)[0], theirs(panel.exact or panel.text, *bounds)[0], panel.error)
        assert not cause, f"{panel.name}{cause}"
        slow, fast = (statistics.median(refresh(ask, panel) for _ in range(times)) for ask, times in [(theirs, 5), (ours, 15)])
        ratios.append(slow / fast)
        print(f"| {panel.name} | {slow * 1e3:.1f} | {fast * 1e3:.1f} | {slow / fast:.1f} |", flush=True)
        for other in served:
            refresh(ours, other)
    forwarded = [panel.name for panel in origin.timed_panels if not panel.is_served]
    print(f"Geometric mean {statistics.geometric_mean(ratios):.1f}; forwarded: {forwarded}")

    def cpu_seconds(ask: Ask | None, refreshes: int, pause: float) -> float:
        before, begun = origin.cpu_seconds(), time.monotonic()
        for turn in range(1, refreshes + 1):
            for panel in served if ask else []:
                refresh(ask, panel)
            time.sleep(max(0, begun + turn * pause - time.monotonic()))
        return origin.cpu_seconds() - before

    # Ten direct viewers would be more than the origin can answer, so fewer refreshes are scaled up.
    count = VIEWERS * REFRESHES
    through = cpu_seconds(ours, count, REFRESH_SECONDS / VIEWERS)
    print(front.counts())
    print(front.log.read_text())
    front.stop()
    stopped.set()
    direct = cpu_seconds(theirs, 2, 0) / 2 * count
    print(f"CPU-seconds for {count} refreshes: {direct:.1f} direct, without writes; {through:.1f} through Panewise, with writes")
