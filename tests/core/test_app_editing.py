"""What an editor needs of the API: a guard against overwriting, and a list with counts."""

import msgspec
import pytest

from cepaas.engine import Runtime
from cepaas.language import parse
from cepaas.store import app_state
from tests.core.harness import SOURCE, problem

EDITED = SOURCE.replace("120", "130")


def put(ward, source, **fields):
    return ward.call("PUT", "/apps/fast", json={"source": source, **fields})


def test_a_deploy_replaces_only_the_version_that_it_names(ward):
    assert put(ward, SOURCE, replaces=0).status_code == 201
    assert "already an app" in problem(put(ward, EDITED, replaces=0), 409)["detail"]
    assert put(ward, EDITED, replaces=1).json()["version"] == 2
    assert "at version 2, not 1" in problem(put(ward, SOURCE, replaces=1), 409)["detail"]
    problem(ward.call("POST", "/apps/fast/rollback", json={"version": 1, "replaces": 1}), 409)
    assert [change.source for change in ward.log()] == [SOURCE, EDITED]
    assert ward.call("POST", "/apps/fast/rollback", json={"version": 1, "replaces": 2}).json()["version"] == 3
    ward.call("DELETE", "/apps/fast")
    assert "deleted" in problem(put(ward, EDITED, replaces=3), 409)["detail"]


def test_a_guarded_deploy_can_be_repeated_after_the_queue_failed(ward):
    ward.core.producer.failing = True
    problem(put(ward, SOURCE, replaces=0), 503)
    ward.core.producer.failing = False
    assert put(ward, SOURCE, replaces=0).json()["version"] == 1
    assert len(ward.log()) == 1


@pytest.mark.parametrize("lifetime", [None, 60])
def test_a_namesake_with_the_same_source_neither_resumes_an_app_nor_ends_its_lifetime(ward, lifetime):
    put(ward, SOURCE, lifetime_seconds=lifetime)
    if lifetime is None:
        ward.call("POST", "/apps/fast/pause")
    problem(put(ward, SOURCE, replaces=0), 409)


def test_apps_are_found_by_a_part_of_their_name(ward):
    for name in ("Fall_ward", "fallen", "leak"):
        ward.deploy(name)
    assert [app["name"] for app in ward.items("/apps", q="FALL")] == ["Fall_ward", "fallen"]
    assert [app["name"] for app in ward.items("/apps", q="l_")] == ["Fall_ward"]


def test_the_list_counts_complex_events_and_not_the_rows_written_to_tables(ward, other_ward):
    source = f"define table Seen (patient string); {SOURCE} from HR select patient insert into Seen;"
    ward.deploy(source=source), ward.deploy("unstarted"), other_ward.deploy()
    reports = msgspec.to_builtins(Runtime(parse(source), 0).report())
    document = msgspec.json.encode([{**report, "events_out": 5, "held": 2} for report in reports])
    with ward.core.database.write() as session:
        app_state.write_figures(session, ward.id, "fast", 1, document)
    counts, unstarted = [app["counts"] for app in ward.items("/apps", counts=True)]
    assert (counts["events_out"], counts["held"], unstarted) == (5, 6, None)
    assert other_ward.items("/apps", counts=True)[0]["counts"] is None
