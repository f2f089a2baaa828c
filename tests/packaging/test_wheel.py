"""The wheel, built from the source archive as a package index would have it, and used away from the checkout."""

import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PACKAGES = [ROOT / "cepaas", *ROOT.glob("*/cepaas_*")]


def run(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    run(sys.executable, "-m", "build", "--no-isolation", "--outdir", folder, ROOT)
    [path] = folder.glob("*.whl")
    with zipfile.ZipFile(path) as archive:
        yield archive


@pytest.fixture
def installed(wheel, tmp_path):
    """Runs the wheel's `cepaas`, in a Python that has our dependencies but cannot see the checkout."""
    run(sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv")
    [site_packages] = tmp_path.glob("venv/lib/*/site-packages")
    wheel.extractall(site_packages)
    # Python does not follow .pth files in a folder that a .pth file names, so the editable install stays out.
    (site_packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    python = tmp_path / "venv/bin/python"
    assert str(ROOT) not in run(python, "-c", "import sys; print(*sys.path)", cwd=tmp_path, env=environment).split()
    return lambda *arguments: run(python, "-m", "cepaas", *arguments, cwd=tmp_path, env=environment)


def test_it_takes_no_generic_name(wheel):
    assert all(name.startswith("cepaas") for name in wheel.namelist())


def test_it_holds_every_file_of_every_package(wheel):
    sources = {
        path.relative_to(package.parent).as_posix()
        for package in PACKAGES
        for path in package.rglob("*")
        if path.is_file() and "__pycache__" not in path.parts
    }
    assert {name for name in wheel.namelist() if ".dist-info/" not in name} == sources
    for needed in (r"cepaas/language/.*\.lark", r"cepaas_migrations/versions/.*", r"cepaas_dashboards/.*\.yml"):
        assert any(re.fullmatch(needed, name) for name in sources), needed


def test_it_replays_and_serves_outside_the_checkout(installed):
    assert json.loads(installed("run", "examples/fall.siddhi", "examples/fall.jsonl"))["stream"] == "Fall"
    assert "mosquitto_sub" in installed("demo", "--seconds", "0.2")
