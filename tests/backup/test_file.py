"""What the file holds, and what is refused."""

import json
import random
import sqlite3
import zipfile
from contextlib import closing

import pytest
from sqlalchemy import delete, inspect, select

from cepaas import backup
from cepaas.backup import BackupError, moment, tables
from cepaas.queue import Commit, open_producer
from cepaas.server import preflight
from cepaas.settings import Settings, SetupError
from cepaas.store import Database, open_database
from cepaas.store.models import Base, Tenant
from tests.core.harness import running_core
from tests.core.survey import ROUTES, FullWard

pytestmark = pytest.mark.filterwarnings("error::sqlalchemy.exc.SAWarning")


def save(settings, path):
    return backup.save(settings, path, pytest.fail)


def rows_of(url):
    with closing(Database(url)) as database, database.read() as session:
        return {
            name: session.execute(select(table).order_by(*table.primary_key)).all()
            for name, table in Base.metadata.tables.items()
        }


def rewritten(source, target, change):
    """A copy that is sound as a ZIP archive, with `change` applied to its members."""
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(target, "w") as new:
        members = {name: old.read(name) for name in old.namelist()}
        manifest = json.loads(members["cepaas-backup.json"])
        change(members, manifest)
        for name, content in (members | {"cepaas-backup.json": json.dumps(manifest)}).items():
            new.writestr(name, content)
    return target


def small_server(folder, database=None):
    """Its newest tenant is gone."""
    settings = Settings(data=folder, database=database)
    open_producer(settings).close()
    with closing(open_database(settings.database_url)) as opened, opened.write() as session:
        session.add_all([Tenant(id="ward"), Tenant(id="gone")])
        session.execute(delete(Tenant).filter_by(id="gone"))
    return settings


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return small_server(tmp_path_factory.mktemp("source"))


@pytest.fixture(scope="module")
def file(source, tmp_path_factory):
    path = tmp_path_factory.mktemp("backups") / "backup.zip"
    save(source, path)
    return path


@pytest.fixture
def target(tmp_path):
    return Settings(data=tmp_path / "target")


def test_every_row_survives_the_way_to_postgresql_and_back(tmp_path, postgres, target):
    with running_core(tmp_path / "first") as core:
        ward = FullWard(core)
        for route in ROUTES:
            ward.fill(route.template)  # makes one of each thing
    between = Settings(data=tmp_path / "between", database=postgres.create_database())
    for step, (old, new) in enumerate([(core.settings, between), (between, target)]):
        save(old, tmp_path / f"{step}.zip")
        backup.restore(new, tmp_path / f"{step}.zip")
        assert rows_of(new.database_url) == rows_of(core.settings.database_url)
    assert sum(map(bool, rows_of(target.database_url).values())) > 10
    assert not any(path.stat().st_mode & 0o077 for path in target.data.rglob("*"))


def test_the_serial_of_a_deleted_row_is_not_given_again(tmp_path, new_database):
    old = small_server(tmp_path / "old", new_database(tmp_path / "old"))
    new = Settings(data=tmp_path / "new", database=new_database(tmp_path / "new", empty=True))
    save(old, tmp_path / "backup.zip")
    backup.restore(new, tmp_path / "backup.zip")
    with closing(open_database(new.database_url)) as database, database.write() as session:
        session.add(tenant := Tenant(id="next"))
    assert tenant.serial == 3


def test_what_is_written_during_a_backup_is_in_none_of_its_views(tmp_path, new_database):
    settings = small_server(tmp_path, new_database(tmp_path))
    checkpoint = settings.folder("checkpoints") / "ward.latest"
    checkpoint.write_bytes(b"before")
    with closing(Database(settings.database_url)) as database, moment.hold(tmp_path, database) as held:
        with closing(open_producer(settings)) as producer, database.write() as session:
            producer.commit(Commit(tick_us=5))
            session.add(Tenant(id="later"))
            checkpoint.unlink()
        with closing(sqlite3.connect(":memory:")) as log:
            held.log.backup(log)
            assert log.execute("SELECT clock_us FROM clock").fetchall() == [(0,)]
        assert held.database.scalars(select(Tenant.id)).all() == ["ward"]
        assert held.checkpoints["checkpoints/ward.latest"].read() == b"before"


def test_a_backup_that_stalls_lets_readings_through_and_fails(source, tmp_path, monkeypatch):
    def stall(*_):
        with closing(open_producer(source)) as producer:
            producer.commit(Commit())  # returns only once the pause is over
        return {}

    monkeypatch.setattr(moment, "PAUSE_SECONDS_MAX", 0.05)
    monkeypatch.setattr(moment, "_open_checkpoints", stall)
    with pytest.raises(BackupError, match="try again"):
        save(source, tmp_path / "backup.zip")
    assert list(tmp_path.iterdir()) == []


def test_damage_anywhere_is_refused_or_harmless(file, tmp_path):
    whole, sound, chance = file.read_bytes(), backup.verify(file), random.Random(1)
    damaged, refusals = tmp_path / "damaged.zip", 0
    for _ in range(200):
        content = bytearray(whole)
        content[chance.randrange(len(whole))] ^= 1 << chance.randrange(8)
        damaged.write_bytes(content)
        try:
            assert backup.verify(damaged) == sound  # the bit was in a date or the like
        except BackupError:
            refusals += 1
    assert refusals > 100


def add_stray_file(members, manifest):
    members["../stray"] = members["queue/log.db"]
    manifest["files"].append("../stray")
    manifest["sha256"]["../stray"] = manifest["sha256"]["queue/log.db"]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda members, manifest: members.update({"tables/tenants": b""}), "tables/tenants does not match"),
        (lambda members, manifest: members.pop("queue/log.db"), "damaged.*queue/log.db"),
        (lambda members, manifest: manifest.update(format=2, tables="otherwise"), "format 2.*upgrade"),
        (lambda members, manifest: manifest.update(revision="9999"), "newer release"),
        (add_stray_file, "other files"),
    ],
)
def test_a_bad_file_is_refused_before_anything_is_touched(file, tmp_path, target, change, words):
    with pytest.raises(BackupError, match=words):
        backup.restore(target, rewritten(file, tmp_path / "bad.zip", change))
    assert not target.data.exists()


def test_a_file_cut_short_is_refused(file, tmp_path):
    (tmp_path / "short.zip").write_bytes(file.read_bytes()[:-100])
    with pytest.raises(BackupError, match="damaged"):
        backup.verify(tmp_path / "short.zip")


def test_a_restore_replaces_nothing(file, tmp_path, new_database):
    used = small_server(tmp_path / "used", new_database(tmp_path / "used"))
    before = rows_of(used.database_url)
    with pytest.raises(BackupError, match="is not empty"):
        backup.restore(used, file)
    with pytest.raises(BackupError, match="has tables"):
        backup.restore(Settings(data=tmp_path / "new", database=used.database_url), file)
    assert rows_of(used.database_url) == before
    assert list((tmp_path / "new").iterdir()) == []


def test_a_restore_keeps_servers_out_and_leaves_nothing_if_it_fails(file, tmp_path, new_database, monkeypatch):
    new = Settings(data=tmp_path / "new", database=new_database(tmp_path / "new", empty=True))
    (new.folder() / "lost+found").mkdir()

    def fail(*_):
        with pytest.raises(SetupError, match="restore"):
            preflight.check_storage(new)
        raise OSError("the disk is full")

    with monkeypatch.context() as patch, pytest.raises(OSError, match="full"):
        patch.setattr(tables, "_set_last_serial", fail)
        backup.restore(new, file)
    assert [path.name for path in new.data.iterdir()] == ["lost+found"]
    backup.restore(new, file)
    with closing(Database(new.database_url)) as database, database.read() as session:
        assert inspect(session.connection()).has_table("tenants")


def test_a_backup_says_what_is_wrong_with_its_arguments(source, file, tmp_path, target):
    with pytest.raises(BackupError, match="replaces nothing"):
        save(source, file)
    with pytest.raises(BackupError, match="no folder"):
        save(source, tmp_path / "missing" / "backup.zip")
    with pytest.raises(BackupError, match="--data "):
        save(target, tmp_path / "backup.zip")
    open_producer(target).close()
    with pytest.raises(BackupError, match="--database"):
        save(target, tmp_path / "backup.zip")
