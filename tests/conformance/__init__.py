"""SiddhiQL cases with the answers that Siddhi 5.1.33 gave on a virtual clock.

`corrected.jsonl` holds the cases in which Siddhi breaks its own rules, with the fault and a model-labelled answer.
"""

import json
import math
from collections import defaultdict
from pathlib import Path

CASES = [
    json.loads(line)
    for path in sorted(Path(__file__).with_name("cases").glob("*.jsonl"))
    for line in path.read_text("utf-8").splitlines()
]


def by_stream(records, unordered=False):
    """Order counts within a stream, not between streams."""
    streams = defaultdict(list)
    for record in records:
        streams[record["stream"]].append({"ts": record["ts"], "data": record["data"]})
    if unordered:
        for rows in streams.values():
            rows.sort(key=lambda row: (row["ts"], [_sortable(row["data"][name]) for name in sorted(row["data"])]))
    return dict(streams)


def same(got, want):
    """Equal in type too, and doubles to nine digits."""
    if isinstance(want, dict):
        return isinstance(got, dict) and got.keys() == want.keys() and all(same(got[key], want[key]) for key in want)
    if isinstance(want, list):
        return isinstance(got, list) and len(got) == len(want) and all(map(same, got, want))
    if isinstance(want, float) and type(got) is float:
        return math.isclose(got, want, rel_tol=1e-9, abs_tol=1e-9)
    return type(got) is type(want) and got == want


def _sortable(value):
    return f"{value:.6g}" if type(value) in (int, float) else repr(value)
