"""Siddhi's side: a JVM that holds one workload's events and runs a round whenever it is asked."""

import subprocess
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from benchmarks.rounds import BenchmarkError, Outputs
from benchmarks.workloads import Workload

HOME = Path(__file__).parent / "siddhi"
JARS = HOME / "target" / "lib"
# The serial collector has the cheapest write barrier, and a fixed heap is never grown during a round.
JAVA_OPTIONS = ("-XX:+UseSerialGC", "-Xms2g", "-Xmx2g", "-Dlog4j2.level=OFF")
# Playback takes time from the events. It costs a little, and some queries give the same outputs without it.
MODES = ("single playback", "single wall-clock", "batches playback", "batches wall-clock")
TRIAL_FRACTION = 5  # modes are tried on the first fifth of the events: the losers can be very slow
TRIAL_SECONDS = 1
WARM_UP_SECONDS = 3
WARM_UP_ROUNDS_MAX = 20


class Round(NamedTuple):
    outputs: Outputs
    thread_seconds: float
    process_seconds: float


def version() -> str:
    for jar in JARS.glob("siddhi-core-*.jar"):
        return jar.stem.removeprefix("siddhi-core-")
    raise BenchmarkError(f"Siddhi's jars are not in {JARS}; `make bench` fetches them")


class Peer:
    def __init__(self, workload: Workload, batch_size: int, folder: Path) -> None:
        app, events = folder / "app.siddhi", folder / "events.txt"
        app.write_text(workload.source)
        with events.open("w") as file:
            for record in workload.records():
                print(record["stream"], record["ts"], *record["data"].values(), file=file)
        java = ["java", *JAVA_OPTIONS, "-cp", str(JARS / "*"), str(HOME / "Peer.java")]
        self._command = [*java, str(app), str(events), str(batch_size)]

    @contextmanager
    def started(self) -> Iterator[Callable[[str], Round]]:
        """A new JVM, as a function that runs one round in the given mode."""
        with subprocess.Popen(self._command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as jvm:

            def run(mode: str) -> Round:
                assert jvm.stdin and jvm.stdout
                print(mode, file=jvm.stdin, flush=True)
                answer = jvm.stdout.readline().split()
                if len(answer) != 4 or not all(map(str.isdigit, answer)):
                    raise BenchmarkError(f"Siddhi did not finish a round ({mode}): {' '.join(answer) or 'it exited'}")
                count, timestamp_sum, thread_ns, process_ns = map(int, answer)
                return Round(Outputs(count, timestamp_sum), thread_ns / 1e9, process_ns / 1e9)

            try:
                yield run
            finally:
                jvm.kill()


def warm_up(run: Callable[[str], Round], mode: str, seconds: float) -> list[Round]:
    """Run rounds until they have used this much CPU, so that a quick workload gets as long to compile as a slow one."""
    rounds = [run(mode), run(mode)]
    while sum(each.thread_seconds for each in rounds) < seconds and len(rounds) < WARM_UP_ROUNDS_MAX:
        rounds.append(run(mode))
    return rounds


def best_mode(workload: Workload, batch_size: int, folder: Path, among: Sequence[str]) -> str:
    """The fastest way of feeding Siddhi that gives the same outputs as one event at a time in playback.

    The trials get a JVM of their own, so that the modes that lose do not spoil the winner's JIT profile.
    """
    sample = workload._replace(events=workload.events // TRIAL_FRACTION)
    with Peer(sample, batch_size, folder).started() as run:
        outputs = {mode: run(mode).outputs for mode in MODES}
        modes = [mode for mode in among if outputs[mode] == outputs[MODES[0]]]
        return min(modes, key=lambda mode: min(each.thread_seconds for each in warm_up(run, mode, TRIAL_SECONDS)))
