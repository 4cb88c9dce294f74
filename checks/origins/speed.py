"""Times the benchmark's panels with and without Panewise, and the origin's CPU under ten viewers."""

import statistics
import threading
import time
from collections.abc import Callable

from rig import DAY, HOUR, Ask, Front, Origin, Panel, difference, now

VIEWERS = 10
REFRESH_SECONDS = 10
REFRESHES = 6
LEARNING_SECONDS = 120
# The first one may still hold fills, and a JVM's compiling for new kinds of search.
LATER_MINUTES = 2


def length(panel: Panel) -> int:
    return HOUR if panel.name == "one_region" else DAY


def refresh(ask: Ask, panel: Panel) -> float:
    last = now()
    return ask(panel.text, last - length(panel), last)[1]


def run(origin: Origin, start: Callable[..., Front], rows: int) -> None:
    loaded = now()
    origin.load(rows, loaded - DAY, loaded, True)
    front, stopped = start(next(iter(origin.fronts()))), threading.Event()

    def write(written: int) -> None:
        while not stopped.wait(1):
            until = now()
            origin.insert(max(1, rows * (until - written) // DAY), written, until)
            written = until

    def is_served(panel: Panel) -> bool:
        before = front.counts()["served"]
        refresh(ours, panel)
        return front.counts()["served"] > before

    def watch(ask: Ask, panels: list[Panel], refreshes: int, pause: float) -> tuple[float, list[float]]:
        """The origin's CPU-seconds for those refreshes, and each panel's median."""
        before, begun, times = origin.cpu_seconds(), time.monotonic(), []
        for turn in range(1, refreshes + 1):
            times.append([refresh(ask, panel) for panel in panels])
            time.sleep(max(0, begun + turn * pause - time.monotonic()))
        return origin.cpu_seconds() - before, [statistics.median(each) for each in zip(*times)]

    threading.Thread(target=write, args=[loaded], daemon=True).start()
    ours, theirs = origin.client(front), origin.client(None)
    served = [panel for panel in origin.timed_panels if panel.is_served]
    forwarded = [panel for panel in origin.timed_panels if not panel.is_served]
    started, quiet_rounds, waiting = time.monotonic(), 0, ["all"]
    while quiet_rounds < 3 and time.monotonic() < started + LEARNING_SECONDS:
        upkeep = front.counts()["fetch_seconds"]
        waiting = [panel.name for panel in served if not is_served(panel)]
        time.sleep(1)
        is_filling = front.counts()["fetch_seconds"] > upkeep + 0.2
        quiet_rounds = 0 if waiting or is_filling else quiet_rounds + 1
    print(f"{rows:,} rows; after {time.monotonic() - started:.0f} s all but {waiting} are served", flush=True)

    # Each viewer refreshes every ten seconds, and they take turns.
    count, pause = VIEWERS * REFRESHES, REFRESH_SECONDS / VIEWERS
    through, fast = watch(ours, served, count, pause)
    later = [watch(ours, served, count, pause)[0] for _ in range(LATER_MINUTES)]
    print(front.counts())
    for panel in served:
        last = now() - 15_000
        bounds = (last - length(panel), last)
        cause = difference(ours(panel.text, *bounds)[0], theirs(panel.exact or panel.text, *bounds)[0], panel.error)
        assert not cause, f"{panel.name}{cause}"
    fast += watch(ours, forwarded, 1, 0)[1]
    print(front.log.read_text())
    front.stop()
    # Ten direct viewers would be more than the origin can answer, so fewer refreshes are scaled up.
    writing = watch(theirs, [], count // 3, pause)[0] * 3
    stopped.set()
    direct, slow = watch(theirs, served, 3, 0)
    direct, slow = direct / 3 * count, slow + watch(theirs, forwarded, 1, 0)[1]

    print("| Panel | Directly, ms | Through Panewise, ms |\n|---|---|---|")
    for panel, direct_secs, our_secs in zip(served + forwarded, slow, fast):
        print(f"| `{panel.name}`{'' if panel.is_served else ', forwarded'} | {direct_secs * 1e3:.1f} | {our_secs * 1e3:.2f} |")
    ratios = [direct_secs / our_secs for direct_secs, our_secs in zip(slow, fast)]
    print(f"Geometric mean {statistics.geometric_mean(ratios):.1f}x, and {statistics.geometric_mean(ratios[: len(served)]):.1f}x for those served")
    print(f"CPU-seconds for {count} refreshes of those: {direct:.1f} directly, and {through:.2f} through Panewise, of which {writing:.2f} for the writes")
    print("Through Panewise in the next minutes:", *(f"{each:.2f}" for each in later))
