"""A process that loads cepaas once, and forks a `cepaas` command whenever `forked.py` asks.

Each line of its input is a request in JSON, and gets one line back.
"""

import contextlib
import gc
import importlib
import json
import os
import signal
import sys
from pathlib import Path

import cepaas.cli

LOADED_ON_DEMAND = [
    "alembic.command",
    "cepaas.core.role",
    "cepaas.server",
    "cepaas.store.postgres",
    "cepaas.worker.role",
    "cepaas_broker.role",
]


def load():
    gc.disable()
    for name in LOADED_ON_DEMAND:
        importlib.import_module(name)
    cepaas.replay("define stream A (v int); from A select v insert into B;", [])  # builds the parser
    gc.freeze()
    gc.enable()


def serve():
    """Returns in each child, set up to run its command."""
    children = set()
    for line in sys.stdin:
        match json.loads(line):
            case {"poll": pid}:
                ended, status = os.waitpid(pid, os.WNOHANG)
                children.discard(ended)
                answer(os.waitstatus_to_exitcode(status) if ended else None)
            case {"start": command}:
                if not (pid := os.fork()):
                    return become(**command)
                children.add(pid)
    for pid in children:  # the tests have ended without stopping them
        with contextlib.suppress(OSError):
            os.killpg(pid, signal.SIGKILL)
    os._exit(0)


def become(arguments, environment, folder, stdout, stderr):
    os.setsid()
    answer(os.getpid())  # only now may its group be signalled
    for descriptor, (path, mode) in enumerate([(os.devnull, "rb"), (stdout, "ab"), (stderr, "ab")]):
        with Path(path).open(mode) as file:
            os.dup2(file.fileno(), descriptor)
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    sys.argv = ["cepaas", *arguments]


def answer(value):
    os.write(sys.stdout.fileno(), f"{json.dumps(value)}\n".encode())


if __name__ == "__main__":
    load()
    serve()
    cepaas.cli.main()
