import re
import shutil
import subprocess
import tomllib
from pathlib import Path

import pytest

from tests.support import require

ROOT = Path(__file__).parents[2]


def canonical(requirement):
    return re.match(r"[\w.-]+", requirement)[0].lower().replace("_", "-")


def test_every_dependency_has_a_tested_version():
    pins = [line for line in (ROOT / "constraints.txt").read_text().splitlines() if not line.startswith("#")]
    assert all(re.fullmatch(r"[\w.-]+==[\w.]+", pin) for pin in pins)
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    needed = project["dependencies"] + project["optional-dependencies"]["dev"]
    assert set(map(canonical, needed)) <= set(map(canonical, pins))


@pytest.mark.parametrize(("target", "advice"), [("test", "needs Python 3.11 or later"), ("bench", "needs a JDK")])
def test_make_says_what_is_missing(tmp_path, target, advice):
    for name in ("Makefile", "pyproject.toml", "constraints.txt"):
        shutil.copy(ROOT / name, tmp_path)
    result = subprocess.run(
        [require("make"), target], cwd=tmp_path, env={"PATH": str(tmp_path)}, capture_output=True, text=True
    )
    assert result.returncode != 0
    assert advice in result.stderr
    assert not (tmp_path / ".venv").exists()
