"""How backtests are kept, on both databases. tests/backtest has what they find."""

import pytest
from sqlalchemy import func, select, update

from cepaas.backtest import limits
from cepaas.core import housekeeping
from cepaas.store.models.backtests import Backtest, BacktestDifference
from tests.backtest.support import fast, run, start, store, without_processes
from tests.core.harness import OPERATOR, problem


@pytest.fixture(autouse=True)
def inline(core, monkeypatch):
    without_processes(core, monkeypatch)


def finished(ward):
    store(ward, *[(seconds, {"value": 130}) for seconds in range(3)])
    backtest, differences = run(ward, fast(120))
    assert len(differences) == 3
    return f"/backtests/{backtest['id']}"


def stored_differences(core):
    with core.database.read() as session:
        return session.scalar(select(func.count()).select_from(BacktestDifference))


def test_differences_are_paged_and_filtered(ward, other_ward):
    ward.deploy("fast", fast(120).replace("Fast", "Quick"))
    store(ward, *[(seconds, {"value": 130}) for seconds in range(150)])
    path = f"/backtests/{run(ward, fast(120), app='fast')[0]['id']}/differences"
    assert list(map(len, ward.pages(path, limit=120))) == [120, 120, 60]
    assert {each["stream"] for each in ward.items(path, change="removed")} == {"Quick"}
    assert {each["change"] for each in ward.items(path, stream="Fast")} == {"added"}
    assert (len(ward.items("/backtests", app="fast")), ward.items("/backtests", app="other")) == (1, [])
    problem(other_ward.call("GET", path), 404)


@pytest.mark.parametrize("how", ["request", "erasure", "tenant", "age"])
def test_results_go(core, ward, other_ward, how):
    kept, before, path = finished(other_ward), stored_differences(core), finished(ward)
    if how == "request":
        ward.call("DELETE", path).raise_for_status()
    elif how == "erasure":
        ward.call("POST", "/erasures", json={"device": "gw-1"}).raise_for_status()
    elif how == "tenant":
        ward.call("DELETE", "", OPERATOR).raise_for_status()
    else:
        with core.database.write() as session:
            aged = update(Backtest).values(created_ms=Backtest.created_ms - limits.KEPT_MS)
            session.execute(aged.filter_by(tenant=ward.id))
        core.client.portal.call(housekeeping.prune, core.database)
    problem(ward.call("GET", path, OPERATOR), 404)
    assert (stored_differences(core), len(other_ward.items(f"{kept}/differences"))) == (before, 3)


def test_only_the_latest_are_kept(ward, monkeypatch):
    monkeypatch.setattr(limits, "KEPT_PER_TENANT_MAX", 2)
    made = [run(ward, fast(120))[0]["id"] for _ in range(3)]
    assert [each["id"] for each in ward.items("/backtests")] == made[1:]


def test_a_file_is_limited_and_taken_once(ward, monkeypatch):
    monkeypatch.setattr(limits, "FILE_BYTES_MAX", 10)
    path = start(ward, fast(120), file={}, since=None, until=None) + "/file"
    problem(ward.call("POST", path, content=b" " * 11), 413)
    ward.call("POST", path, content=b'{"ts": 1}').raise_for_status()
    assert "only once" in problem(ward.call("POST", path, content=b""), 409)["detail"]
