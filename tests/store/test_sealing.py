from concurrent.futures import ThreadPoolExecutor

import pytest

from cepaas.settings import Settings
from cepaas.store import StoreError
from cepaas.store.sealing import KEY_FILE, Sealer, open_sealer


def test_a_value_opens_only_with_its_key_and_its_label():
    sealer = Sealer("one key")
    sealed = sealer.seal(b"wifi password", "ward")
    assert sealer.open(sealed, "ward") == b"wifi password"
    assert b"wifi" not in sealed
    for opener, label in ((Sealer("another"), "ward"), (sealer, "clinic")):
        with pytest.raises(StoreError, match="another key"):
            opener.open(sealed, label)
    with pytest.raises(StoreError, match="newer release"):
        sealer.open(b"\2" + sealed[1:], "ward")


def test_those_who_race_to_make_the_key_file_share_one(tmp_path):
    settings = Settings(data=tmp_path)
    with ThreadPoolExecutor(8) as pool:
        sealed = list(pool.map(lambda _: open_sealer(settings).seal(b"x", ""), range(8)))
    assert {open_sealer(settings).open(each, "") for each in sealed} == {b"x"}
    assert [(path.name, path.stat().st_mode & 0o777) for path in tmp_path.iterdir()] == [(KEY_FILE, 0o600)]
