"""The engine role's loop, a step at a time, on a real log and database."""

import contextlib
import json

import pytest
from sqlalchemy.exc import OperationalError

from cepaas.queue import Commit, Deploy, Message, open_consumer, open_producer
from cepaas.settings import Settings, SetupError
from cepaas.store import history, open_database
from cepaas.worker import checkpoints, outbox
from cepaas.worker.scheduler import SHARE_BYTES, Scheduler

TOTAL = "define stream Flow (litres int); from Flow select sum(litres) as total insert into Total;"


class Bench:
    def __init__(self, folder, stack):
        self.settings, self.stack = Settings(data=folder), stack
        self.producer = stack.enter_context(contextlib.closing(open_producer(self.settings)))
        self.database = stack.enter_context(contextlib.closing(open_database(self.settings.database_url)))

    def start(self):
        """A new worker, as after a crash: the one before it saves nothing."""
        self.queue = self.stack.enter_context(contextlib.closing(open_consumer(self.settings)))
        self.outbox = outbox.Outbox(self.database, lambda: None)
        self.worker = Scheduler(self.queue, self.outbox, checkpoints.Checkpoints(self.settings.folder("saved")), 1e-9)

    def deploy(self, tenant, source=TOTAL):
        self.producer.commit(Commit({tenant: [Deploy(1, 0, "total", 1, "siddhi", source)]}))

    def send(self, tenant, litres, padding=0):
        payload = b'{"litres": %d}' % litres + b" " * padding
        self.producer.commit(Commit({tenant: [Message(1000, "meter", "Flow", payload)]}))

    def step(self, save=False):
        self.worker.poll()
        behind = self.worker.work()
        if save:
            self.worker.save_one_due()
        return behind

    def totals(self, tenant):
        events = history.tail(self.database, 0)
        return [json.loads(event.document)["data"]["total"] for event in events if event.tenant == tenant]

    def checkpoint(self, generation):
        (path,) = self.settings.folder("saved").glob(f"town-*.{generation}")
        return path


@pytest.fixture
def bench(tmp_path):
    with contextlib.ExitStack() as stack:
        made = Bench(tmp_path, stack)
        made.start()
        made.deploy("town")
        yield made


def save_three_times(bench):
    for litres in (1, 10, 100):
        bench.send("town", litres)
        bench.step(save=True)


def test_a_restart_resumes_from_the_checkpoint_and_repeats_nothing(bench):
    save_three_times(bench)
    bench.send("town", 1000)
    bench.step()
    bench.start()
    bench.send("town", 10_000)
    bench.step()
    assert bench.totals("town") == [1, 11, 111, 1111, 11_111]
    with pytest.raises(LookupError):
        bench.queue.read("town", 0, 1)


@pytest.mark.parametrize("damage", [lambda old: b"", lambda old: old[:-3], lambda old: old[:13] + b"\1" + old[14:]])
def test_a_damaged_checkpoint_falls_back_to_the_one_before(bench, damage):
    save_three_times(bench)
    bench.checkpoint("latest").write_bytes(damage(bench.checkpoint("latest").read_bytes()))
    bench.start()
    bench.send("town", 1000)
    bench.step()
    assert bench.totals("town") == [1, 11, 111, 1111]


def test_a_tenant_that_has_lost_its_checkpoints_is_halted_and_the_others_go_on(bench, caplog):
    save_three_times(bench)
    bench.checkpoint("latest").unlink()
    bench.checkpoint("previous").unlink()
    bench.start()
    bench.deploy("village")
    for tenant in ("town", "village"):
        bench.send(tenant, 5)
    bench.step()
    assert (bench.totals("town"), bench.totals("village")) == ([1, 11, 111], [5])
    assert 'Tenant "town" is halted' in caplog.text


def test_an_idle_tenants_readings_leave_the_log(bench):
    bench.send("town", 1)
    bench.step(save=True)
    assert bench.queue.read("town", 0, 1)
    bench.step(save=True)
    with pytest.raises(LookupError, match="the nearest is 2"):
        bench.queue.read("town", 0, 1)


def test_a_newer_checkpoint_is_refused(bench, monkeypatch):
    with monkeypatch.context() as later:
        later.setattr(checkpoints, "FORMAT_VERSION", 2)
        bench.step(save=True)
    bench.start()
    with pytest.raises(SetupError, match="format 2"):
        bench.step()


def test_a_checkpoint_that_cannot_be_written_keeps_the_log(bench, caplog):
    bench.step(save=True)
    bench.checkpoint("latest").with_suffix(".partial").mkdir()
    save_three_times(bench)
    bench.start()
    bench.send("town", 1000)
    bench.step()
    assert bench.totals("town") == [1, 11, 111, 1111]
    assert "Cannot checkpoint" in caplog.text


def test_one_tenants_backlog_does_not_hold_up_another(bench):
    for _ in range(5):
        bench.send("town", 1, padding=SHARE_BYTES)
    bench.deploy("village")
    bench.send("village", 7)
    assert bench.step()
    assert (bench.totals("town"), bench.totals("village")) == ([1], [7])


def test_timers_wait_for_the_readings_that_came_before_the_tick(bench):
    bench.deploy("village", TOTAL.replace("from Flow", "from Flow#window.timeBatch(1 sec)"))
    for _ in range(3):
        bench.send("village", 1, padding=SHARE_BYTES)
    bench.producer.commit(Commit(tick_us=60_000_000))
    while bench.step():
        pass
    assert bench.totals("village") == [3]


def test_outputs_wait_for_a_database_that_is_down(bench, monkeypatch):
    def fail_once(*arguments):
        monkeypatch.undo()
        monkeypatch.setattr(outbox, "RETRY_SECONDS", 0)
        raise OperationalError("INSERT", None, OSError("disk full"))

    monkeypatch.setattr(history, "append", fail_once)
    bench.send("town", 4)
    bench.step()
    assert bench.totals("town") == [4]
