"""What needs no broker: the URL, framing and marks."""

import random

import pytest

from cepaas.queue import open_producer
from cepaas.queue.activemq import url
from cepaas.queue.activemq.envelope import Envelope
from cepaas.queue.activemq.repeats import RUNS_MAX, SOURCES_MAX, Repeats
from cepaas.queue.activemq.transport import take_frame
from cepaas.settings import Settings, SetupError


@pytest.mark.parametrize(
    ("text", "addresses", "queue", "password"),
    [
        ("stomp://mq", ["mq:61613"], None, None),
        (" STOMP://MQ:1/ ", ["mq:1"], None, None),
        ("stomp+ssl://a, [::1]:2/queue/ward.in", ["a:61612", "[::1]:2"], "ward.in", None),
        ("stomp://me:p@ss/w?r#d,:@a:1,b:2/in", ["a:1", "b:2"], "in", "p@ss/w?r#d,:"),
        ("stomp://me:100%25@a", ["a:61613"], None, "100%"),
    ],
)
def test_urls(text, addresses, queue, password):
    target = url.parse(text)
    assert (list(map(str, target.addresses)), target.queue, target.password) == (addresses, queue, password)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("stomp:me:s3cret@mq", "should start with stomp://"),
        ("stomp://me:s3cret", "bad host or port"),
        ("stomp://me:s3cret@", "bad host or port"),
        ("stomp://me:s3cret@a..b", "bad host or port"),
        ("stomp://me:s3cret@mq:70000", "bad host or port"),
        ("stomp://me:s3cret%0Alogin:admin@mq", "control character"),
        ("stomp://mq/a,s3cret", "letters, digits"),
        ("stomp://mq?password=s3cret", "unknown option"),
        ("stomp://mq?ca=s3cret", "stomp\\+ssl://"),
        ("stomp+ssl://mq?ca=/missing/s3cret", "No such file"),
        ("stomp+ssl://mq?key=/missing/s3cret", '"cert" and "key"'),
        ("tcp://me:s3cret@mq:61616", 'no "tcp" queue'),
        ("s3cret@mq:61613", "no such queue"),
    ],
)
def test_a_bad_url_is_refused_without_quoting_it(tmp_path, text, cause):
    with pytest.raises(SetupError, match=cause) as refusal:
        open_producer(Settings(data=tmp_path, queue=text))
    assert "s3cret" not in str(refusal.value)


def test_the_embedded_log_has_no_non_persistent_mode(tmp_path):
    with pytest.raises(SetupError, match="always persistent"):
        open_producer(Settings(data=tmp_path, queue_mode="non-persistent"))


@pytest.mark.parametrize("seed", range(20))
def test_frames_come_out_whole_however_they_are_cut_and_padded(seed):
    chance = random.Random(seed)
    bodies = [bytes(chance.choices(b"\0\n\ra", k=chance.randrange(20))) for _ in range(20)]
    frames = [b"MESSAGE\ncontent-length:%d\n\n%b\0" % (len(body), body) for body in bodies] + [b"RECEIPT\nid:1\n\n\0"]
    chance.shuffle(frames)
    wire = b"".join(b"\n" * chance.randrange(4) + frame for frame in frames)
    received, taken = bytearray(), []
    while wire:
        cut = chance.randint(1, 60)
        received, wire = received + wire[:cut], wire[cut:]
        taken += iter(lambda received=received: take_frame(received), None)
    assert taken == frames


def envelope(sequence, epoch=1):
    return Envelope("producer", epoch, sequence, 0, 0, {}, 0, frozenset())


@pytest.mark.parametrize("seed", range(10))
def test_marks_remember_as_a_set_would_with_a_restart_anywhere(seed):
    chance, seen, marks = random.Random(seed), set(), {}
    repeats = Repeats(marks)
    for _ in range(300):
        identity = chance.randint(1, 60), chance.randint(1, 2)
        assert repeats.is_repeat(envelope(*identity)) == (identity in seen)
        if identity not in seen:
            seen.add(identity)
            marks |= repeats.add(envelope(*identity))
        if chance.random() < 0.1:
            repeats = Repeats(marks)


def test_past_their_limits_marks_forget_the_oldest():
    repeats = Repeats({})
    for run in range(RUNS_MAX + 1):
        repeats.add(envelope(1 + 2 * run))
    assert [repeats.is_repeat(envelope(sequence)) for sequence in (1, 2, 3)] == [False, False, True]
    for epoch in range(2, SOURCES_MAX + 2):
        marks = repeats.add(envelope(1, epoch))
    assert list(marks.values()).count(None) == 1
    assert not repeats.is_repeat(envelope(3))
    assert repeats.is_repeat(envelope(1, 2))
