import gzip

import pytest

from cepaas.core.devices import limits
from cepaas.formats import inventories
from tests.core.harness import problem

PULSE = {"id": "pulse", "type": "heart rate", "unit": "bpm", "min": 20, "max": 250}
CLIMATE = {"id": "air", "type": "temperature", "unit": "°C", "min": -10, "max": 50}
FILE = """id,name,hardware_id,groups,location,place,node,sensor,sensor_type,unit,min,max
gw-1,Bett Müller,00042,icu;night,North,Ward 3,Bed 1,pulse,heart rate,bpm,20,250
gw-1,,,,,,,air,temperature,°C,-10.5,50
gw-2,Door,00043,,North,Hall,,,,,,
"""


def add(ward, device, **fields):
    return ward.call("POST", "/devices", json={"id": device, **fields}).raise_for_status().json()


def found(ward, **search):
    return [device["id"] for device in ward.items("/devices", **search)]


def imported(ward, content, **options):
    return ward.call("POST", "/device-imports", content=content, params=options).raise_for_status().json()


def test_devices_are_found_by_each_thing_said_of_them(ward, other_ward):
    ward.add_user("ann", "viewer")
    where = {"location": "North", "place": "Ward 3", "node": "Bed 1"}
    labels = {"groups": ["icu"], "tags": ["100%"], "sensors": [PULSE, CLIMATE]}
    add(ward, "a", name="Große Lampe", hardware_id="00042", owner="Ann", ownership="byod", **where, **labels)
    add(ward, "b", groups=["icu-2"], tags=["icu"], sensors=[{"id": "door"}])
    add(other_ward, "c", **where, **labels)
    searches = where | {"hardware_id": "00042", "owner": "ann", "ownership": "byod", "group": "icu", "tag": "100%"}
    searches |= {"sensor": "air", "sensor_type": "heart rate", "sensor_unit": "°C", "sensor_covers": 200}
    for name, value in [*searches.items(), ("q", "GROSSE bpm"), ("q", "%")]:
        assert found(ward, **{name: value}) == ["a"], name
    assert found(ward, sensor_type="temperature", sensor_covers=200) == []
    assert found(ward, q="icu", online=False, suspended=False) == ["a", "b"]
    problem(ward.call("GET", "/devices", params={"q": "a " * (limits.SEARCH_WORDS_MAX + 1)}), 422)


def test_an_edit_changes_only_what_it_names(ward):
    add(ward, "a", name="Old", groups=["icu"], tags=["spare"], sensors=[PULSE])
    edited = ward.call("PATCH", "/devices/a", json={"name": None, "groups": ["z", "b", "z"]}).json()
    assert (edited["name"], edited["groups"], edited["tags"], edited["sensors"]) == (
        None,
        ["b", "z"],
        ["spare"],
        [PULSE],
    )
    assert found(ward, group="icu") == found(ward, q="old") == []
    assert found(ward, group="z", tag="spare", sensor="pulse") == ["a"]


@pytest.mark.parametrize(
    "fields",
    [
        {"owner": "nobody"},
        {"sensors": [PULSE, PULSE]},
        {"sensors": [PULSE | {"min": 300}]},
        {"sensors": [{"id": str(number)} for number in range(limits.SENSORS_MAX + 1)]},
        {"tags": [str(number) for number in range(limits.LABELS_MAX + 1)]},
        {"pin": "1234"},
    ],
)
def test_a_bad_description_is_refused(ward, fields):
    problem(ward.call("POST", "/devices", json={"id": "a", **fields}), 422)
    assert found(ward) == []


def test_a_new_user_with_an_old_name_inherits_no_device(ward):
    ward.add_user("ann", "viewer")
    add(ward, "a", owner="ann")
    ward.call("DELETE", "/users/ann").raise_for_status()
    assert ward.call("GET", "/devices/a").json()["owner"] is None


def test_the_tree_goes_from_locations_to_sensors(ward):
    imported(ward, FILE)

    def under(**path):
        return [(each["level"], each["name"], each["devices"]) for each in ward.items("/places", limit=1, **path)]

    assert under() == [("location", "North", 2)]
    assert under(location="North") == [("place", "Hall", 1), ("place", "Ward 3", 1)]
    assert under(location="North", place="Ward 3", node="Bed 1") == [("sensor", "air", 1), ("sensor", "pulse", 1)]
    problem(ward.call("GET", "/places", params={"node": "Bed 1"}), 422)


def test_an_import_is_safe_to_repeat_and_gives_secrets_once(ward):
    assert [each["client_secret"] for each in imported(ward, FILE, dry_run=True)["created"]] == [None, None]
    assert found(ward) == []
    first = imported(ward, FILE)["created"][0]
    assert imported(ward, FILE) == {"created": [], "updated": [], "unchanged": 2, "errors": [], "notes": []}
    assert imported(ward, "id,name,tags,sensor,max\ngw-1,,new,air,60")["updated"] == ["gw-1"]
    device = ward.call("GET", "/devices/gw-1").json()
    assert (device["name"], device["hardware_id"], device["tags"]) == ("Bett Müller", "00042", ["new"])
    assert device["sensors"] == [PULSE, CLIMATE | {"min": -10.5, "max": 60}]
    assert ward.access_token(first)


def test_an_import_names_each_bad_row_and_takes_the_rest(ward):
    rows = ["a b,,,,,", "b,nobody,,,,", "c,,3.52E+14,,,", "d,,,x,1,2", "d,,,y,3,2", "e,,,x,low,", ",,1,,,", "ok,,,,,"]
    report = imported(ward, "\n".join(["id,owner,hardware id,sensor,min,max", *rows]))
    assert [error["line"] for error in report["errors"]] == [2, 3, 4, 6, 7, 8]
    assert found(ward) == ["ok"]


@pytest.mark.parametrize(
    "content",
    [
        FILE.replace("\n", "\r\n").encode("utf-8-sig"),
        FILE.replace(",", "\t").encode("utf-16"),
        FILE.replace(";", "|").replace(",", ";").replace("10.5", "10,5").encode("cp1252"),
        ("Device,list\n\n" + FILE.replace("hardware_id", " Hardware ID ") + ",,,\n").encode(),
        gzip.compress(FILE.encode()),
    ],
    ids=["excel", "utf-16", "german", "title", "gzip"],
)
def test_a_file_reads_the_same_however_it_was_saved(content):
    def described(saved):
        inventory = inventories.read_inventory(saved)
        return [(item.id, item.fields, item.sensors) for item in inventory.items], inventory.faults

    assert described(content) == described(FILE.encode())


def test_an_unusable_file_changes_nothing(ward):
    for content in ("", "name\nx", "id,device\na,b", 'id\na\n"b', "id\n" + "a\n" * inventories.LINES_MAX):
        problem(ward.call("POST", "/device-imports", content=content), 422)
    problem(ward.call("POST", "/device-imports", content=b"\n" * (limits.IMPORT_BYTES_MAX + 1)), 413)
    assert found(ward) == []
