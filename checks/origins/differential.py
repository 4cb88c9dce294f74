"""Changes the origin in every way, and sees that answers from views become equal to its own again."""

import contextlib
import itertools
import random
import threading
import time
from collections.abc import Callable

from rig import DAY, HOUR, Front, Origin, Panel, difference, now, wait_until

ROWS = 30_000
# The bound for the last two hours, where the origin cannot tell which times have changed.
LIMIT_SECONDS = 60
# Nothing is promised of how soon a view is filled, and a busy machine takes its time.
PATIENCE_SECONDS = 240
# The table is so small that views would not pay.
GENEROUS = ["--origin-allowance", "50"]


def compare(origin: Origin, panels: list[Panel], fronts: dict[str, Front], rng: random.Random) -> tuple[list[str], list[str]]:
    """Asks for every panel once. Gives the differences, and the panels that took the wrong route."""
    last = now() - rng.randrange(5_000, 20_000)
    first = last - DAY - rng.randrange(20_000)
    direct, wrong, misrouted = origin.client(None), [], []
    expected = [direct(panel.exact or panel.text, first, last)[0] for panel in panels]
    for name, front in fronts.items():
        ask = origin.client(front)
        for panel, answer in zip(panels, expected):
            before = front.counts()["served"]
            found = ask(panel.text, first, last)[0]
            is_served = front.counts()["served"] > before
            if is_served != panel.is_served:
                misrouted.append(f"{name} {'serves' if is_served else 'forwards'} {panel.text}")
            if (is_served or not panel.exact) and (cause := difference(found, answer, panel.error)):
                wrong.append(f"{name}: {panel.text}\n    {cause}")
    return wrong, misrouted


def run(origin: Origin, start: Callable[..., Front]) -> None:
    rng = random.Random(9)
    origin.load(ROWS, now() - 2 * DAY, now(), False)
    fronts = {name: start(name, *GENEROUS) for name in origin.fronts()}

    def settle(what: str, may_differ: bool = True, picked: int = 2) -> None:
        panels = [*origin.panels, *(panel for choice in origin.choices[:picked] for panel in choice)]
        started, equal_since = time.monotonic(), None
        while True:
            asked = time.monotonic() - started
            wrong, misrouted = compare(origin, panels, fronts, rng)
            equal_since = None if wrong else asked if equal_since is None else equal_since
            if not wrong and not misrouted:
                print(f"{what}: equal after {equal_since:.1f} s, and served after {asked:.1f} s", flush=True)
                return
            is_late = asked > PATIENCE_SECONDS or (wrong and (asked > LIMIT_SECONDS or not may_differ))
            assert not is_late, "\n  ".join([f"after {what}", *wrong, *misrouted])
            time.sleep(0.3)

    def pick_other_values(what: str) -> None:
        """A value that nobody has asked for is served at once, and only a view of all values can do that."""
        fresh = (Panel(origin.choices[0][0].text.replace("svc-1", f"none-{rng.random()}")) for _ in itertools.count())
        others = [panel for choice in origin.choices[:2] for panel in choice]
        wait_until(f"variables are served after {what}", lambda: compare(origin, [next(fresh), *others], fronts, rng) == ([], []))
        settle(f"other values after {what}", picked=len(origin.choices))

    settle("learning", may_differ=False)
    pick_other_values("learning")
    for front in fronts.values():
        origin.check_forwarding(front)

    stopped = threading.Event()

    def write() -> None:
        while not stopped.wait(0.5):
            with contextlib.suppress(Exception):  # The origin is restarted meanwhile.
                origin.insert(5, now(), now())

    threading.Thread(target=write, daemon=True).start()
    changes = {"late rows": lambda: origin.insert(50, now() - 20 * HOUR, now() - HOUR // 2), **origin.changes()}
    for what, change in changes.items():
        change()
        settle(what, picked=len(origin.choices))
    for name, front in fronts.items():
        counts = front.counts()
        print(name, counts)
        assert counts["audits"] > 0 and counts["mismatches"] == 0
        assert "secret" not in front.log.read_text()
        front.stop()
        front.start()
    origin.insert(50, now() - 20 * HOUR, now() - HOUR // 2)
    # What was learned is kept, so one value is enough to fill the view of all.
    origin.choices[1] = origin.choices[0]
    settle("a restart of Panewise")
    pick_other_values("that restart")
    stopped.set()
