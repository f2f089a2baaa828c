import gzip
import time

import pytest

from cepaas.core import limits
from tests.core.harness import problem


def test_a_device_posts_as_itself_and_a_key_as_nobody(ward):
    token = ward.access_token(ward.enroll())
    before_us = time.time_ns() // 1000
    assert ward.call("POST", "/streams/HR", token, content=b'{"value": 1}').status_code == 204
    assert ward.call("POST", "/streams/RR", content=b"\xffnot JSON").status_code == 204
    messages = ward.log()
    assert [(each.device, each.stream, each.payload) for each in messages] == [
        ("gw-1", "HR", b'{"value": 1}'),
        (None, "RR", b"\xffnot JSON"),
    ]
    assert before_us <= messages[0].arrived_us <= messages[1].arrived_us <= time.time_ns() // 1000


def test_a_payload_has_the_same_limit_as_over_mqtt(core, ward):
    largest = b" " * core.settings.payload_bytes_max
    assert "4096 bytes" in problem(ward.call("POST", "/streams/HR", content=largest + b" "), 413)["detail"]
    ward.call("POST", "/streams/HR", content=largest).raise_for_status()
    assert [message.payload for message in ward.log()] == [largest]


def test_a_compressed_payload_is_refused_rather_than_stored_unreadable(ward):
    problem(ward.call("POST", "/streams/HR", content=gzip.compress(b"{}"), headers={"Content-Encoding": "gzip"}), 415)
    assert ward.log() == []


@pytest.mark.parametrize("stream", ["%23inner", "a+b", "a%00", "s" * 201])
def test_a_stream_must_have_a_name_that_mqtt_could_use(ward, stream):
    assert '"stream"' in problem(ward.call("POST", f"/streams/{stream}", content=b"{}"), 422)["detail"]


def test_no_success_is_claimed_while_the_queue_fails_or_hangs(core, ward, monkeypatch):
    core.producer.failing = True
    response = ward.call("POST", "/streams/HR", content=b"{}")
    problem(response, 503)
    assert response.headers["retry-after"] == "1"

    monkeypatch.setattr(limits, "QUEUE_SECONDS_MAX", 0.05)
    core.producer.failing = False
    core.producer.flowing.clear()
    problem(ward.call("POST", "/streams/HR", content=b"{}"), 503)
    assert ward.log() == []
