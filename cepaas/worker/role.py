"""The engine role's process."""

import contextlib
import gc
import signal
import time

from cepaas.doorbell import Doorbell
from cepaas.language import parse
from cepaas.metrics import readiness
from cepaas.queue import open_consumer
from cepaas.settings import Settings
from cepaas.store import open_database
from cepaas.worker.checkpoints import Checkpoints
from cepaas.worker.outbox import Outbox
from cepaas.worker.scheduler import Scheduler

POLL_SECONDS = 0.5  # in case a ring is missed
DRAIN_SECONDS_MAX = 10  # a longer backlog waits in the log for the next start
# A batch makes thousands of short-lived tuples. At the default of 700, collecting them is a quarter of its cost.
ALLOCATIONS_PER_COLLECTION = 50_000


def run(settings: Settings) -> None:
    gc.set_threshold(ALLOCATIONS_PER_COLLECTION)
    with (
        contextlib.closing(open_database(settings.database_url)) as database,
        contextlib.closing(open_consumer(settings)) as queue,
        Doorbell(settings, "events") as events_bell,
    ):
        outbox = Outbox(database, events_bell.ring)
        scheduler = Scheduler(queue, outbox, Checkpoints(settings.folder("checkpoints")), settings.checkpoint_seconds)
        scheduler.poll()
        stopping = False

        def stop(*_: object) -> None:
            nonlocal stopping
            if not stopping:
                stopping = True
                outbox.keep_trying = False
                queue.wake()

        for request in (signal.SIGTERM, signal.SIGINT):
            signal.signal(request, stop)

        with readiness.serving(settings, "engine"):
            # The first parse builds the grammar, which would otherwise delay the first deploy's events.
            parse("define stream In (x int); from In select x insert into Out;")
            while not stopping:
                behind = scheduler.work()
                scheduler.save_one_due()
                if not behind and not stopping:
                    queue.wait(POLL_SECONDS)
                scheduler.poll()

        scheduler.poll()
        deadline = time.monotonic() + DRAIN_SECONDS_MAX
        while scheduler.work() and time.monotonic() < deadline:
            pass
        scheduler.save_all()
