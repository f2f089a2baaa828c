"""Readings' own time, through a real server."""

import json
import time

from tests.support import wait_until

APP = """
@app:eventTime(lateness='200 millisec', backfill='2 hours')
@time('taken') define stream Vitals (patient string, taken long, hr int);
partition with (patient of Vitals) begin from Vitals[hr > 100] select patient, hr insert into High; end;
"""
HOUR = 3_600_000


def test_a_backlog_is_marked_and_bad_times_become_dead_letters(tenant):
    tenant.deploy("high", APP)
    subscriber, device, now = tenant.subscribe("High"), tenant.device(), int(time.time() * 1000)

    def send(*times):
        readings = [{"patient": "p1", "taken": taken, "hr": 120} for taken in times]
        device.publish(f"{tenant.id}/raw/gw-1/Vitals", json.dumps(readings).encode())

    send(now - HOUR + 100, now - HOUR)
    events = subscriber.events(2)  # silence has released them
    wait_until(lambda: time.time_ns() // 1000 > events[1]["timing"]["detected"] + 5000)  # and goes past the next
    send(now + HOUR, now - 3 * HOUR, now - HOUR - 1000, None, now - HOUR + 101)
    events += subscriber.events(1)

    marks = [(each["ts"] - (now - HOUR), each.get("backfill")) for each in events]
    assert marks == [(0, None), (100, None), (101, True)]
    assert tenant.wait_for(3) == events
    letters = tenant.wait_for(4, "dead-letters")
    for letter, cause in zip(letters, ("future", "backfill limit", "is late", "no time"), strict=True):
        assert cause in letter["reason"]
        assert (letter["device"], json.loads(letter["payload"])["patient"]) == ("gw-1", "p1")
