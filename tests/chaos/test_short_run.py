"""`make chaos` in small: a real server, real faults and the whole verdict."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.activemq import require_activemq

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize(("setup", "faults", "seed"), [("embedded", 4, 1), ("activemq", 4, 3)])
def test_a_few_faults_lose_and_double_nothing(setup, faults, seed):
    if setup == "activemq":
        require_activemq()
    command = [sys.executable, "-m", "chaos", "--setup", setup, "--faults", str(faults), "--seed", str(seed)]
    with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as run:
        try:
            output, _ = run.communicate()
        finally:
            run.terminate()  # not a kill, which would leave its servers running
    assert run.returncode == 0, output
    assert output.count("under way") == faults
    assert output.endswith("none lost, none doubled\n")
