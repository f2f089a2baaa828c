import json

from cepaas.backtest import limits, running
from cepaas.backtest.results import Failure, Findings
from cepaas.core.backtests import scheduler
from cepaas.store import readings
from tests.support import wait_until

START_MS = 1_672_560_000_000  # 2023-01-01T08:00:00Z
HOUR = {"since": START_MS, "until": START_MS + 3_600_000}
HR = "define stream HR (patient string, value int);\n"
ENDLESS = "define trigger Tick at every 100 millisec; from Tick[triggered_time < 0] select 1 as one insert into Never;"


def fast(threshold):
    return f"{HR}@info(name='fast') from HR[value > {threshold}] select patient, value insert into Fast;"


def store(ward, *messages, stream="HR"):
    """Each is a number of seconds after the start, and a payload."""
    sent = [
        readings.Sent(
            START_MS + int(seconds * 1000), "gw-1", stream, it if type(it) is bytes else json.dumps(it).encode()
        )
        for seconds, it in messages
    ]
    readings.append(ward.core.database, {ward.id: [(0, each.ts_ms * 1000, each) for each in sent]})


def start(ward, source, content=None, **fields):
    fields = (HOUR if content is None else {"file": {}}) | fields
    started = ward.call("POST", "/backtests", json={"source": source, **fields}).raise_for_status().json()
    if content is not None:
        ward.call("POST", f"/backtests/{started['id']}/file", content=content).raise_for_status()
    return f"/backtests/{started['id']}"


def state(ward, path):
    return ward.call("GET", path).raise_for_status().json()["state"]


def ended(ward, path):
    wait_until(lambda: state(ward, path) not in ("waiting", "running"), "the backtest to end")
    return ward.call("GET", path).json()


def tend(core):
    core.client.app.state.context.backtests.tend()


def run(ward, source, content=None, **fields):
    """With `without_processes`: the backtest once it has ended, and its differences."""
    path = start(ward, source, content, **fields)
    tend(ward.core), tend(ward.core)
    return ended(ward, path), ward.items(f"{path}/differences")


def without_processes(core, monkeypatch):
    """Have the core call the real runner itself, which spares a second of imports each time."""

    class Inline:
        progress = 0.0

        def __init__(self, settings, serial, file):
            self._arguments = core.database, serial, file and file.fileno(), limits.ALLOWANCE, lambda _: None

        def poll(self):
            try:
                return running.run(*self._arguments)
            except Failure as failure:
                return Findings(str(failure))

        def close(self):
            pass

    monkeypatch.setattr(scheduler, "Process", Inline)
