"""The service's queue on an injected clock, and its wire format."""

import io
import json
import math
import struct

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

from realward_hardware.errors import InputError
from realward_hardware.inference import Limits, wire
from realward_hardware.inference.batching import BatchQueue, Request, back_off


def requests(ids, now):
    return [Request(id, now - 0.5, now, {"n": id}) for id in ids]


def ids(batch):
    return [request.id for request in batch]


def test_a_batch_closes_on_its_size_or_its_timeout_and_the_oldest_are_dropped():
    queue = BatchQueue(Limits(batch_size=3, batch_timeout=1, queue_size=4))
    queue.put(requests([0], 10))
    queue.put(requests([1], 10.9))
    assert (queue.take(10.99), ids(queue.take(11))) == ([], [0, 1])
    queue.put(requests(range(2, 8), 12))
    assert (ids(queue.take(12)), queue.take(12.9)) == ([4, 5, 6], [])
    queue.answer(queue.take(13), [{}], 14)
    assert (queue.counts.dropped, queue.counts.max_answer_age, queue.pending) == (2, 2.5, 5)


def test_a_queue_shorter_than_a_batch_does_not_wait_for_the_timeout():
    queue = BatchQueue(Limits(batch_size=8, batch_timeout=100, queue_size=2))
    queue.put(requests(range(5), 0))
    assert ids(queue.take(0)) == [3, 4]


EVENTS = st.tuples(st.sampled_from(["put", "take", "answer", "lose", "wait"]), st.integers(0, 9))


@given(st.integers(1, 5), st.integers(1, 8), st.lists(EVENTS, max_size=80))
def test_whatever_happens_no_reply_goes_astray_and_every_request_is_counted(size, room, events):
    queue = BatchQueue(Limits(batch_size=size, batch_timeout=3, queue_size=room))
    now, made, waiting, out, answers = 0, 0, [], [], []
    for event, number in events:
        if event == "put":
            new = requests(range(made, made + number), now)
            queue.put(new)
            made, waiting = made + number, (waiting + new)[-room:]
        elif event == "take":
            due = len(waiting) >= min(size, room) or (waiting and now >= waiting[0].queued_at + 3)
            batch = queue.take(now)
            assert batch == (waiting[:size] if due else [])
            waiting, out = waiting[len(batch) :], out + [batch] * bool(batch)
        elif event == "wait":
            now += number
        elif out:
            batch = out.pop(number % len(out))
            if event == "lose":
                queue.lose(batch)
            else:
                replies = [request.payload if request.id % 3 else "no" for request in batch]
                answers += queue.answer(batch, replies, now)
        counts = queue.counts
        assert (counts.queue_depth, counts.in_flight) == (len(waiting), sum(map(len, out)))
        assert made == counts.submitted
        assert made == len(answers) + counts.dropped + counts.lost + queue.pending
    good = [answer for answer in answers if not answer.error]
    assert len({answer.id for answer in answers}) == len(answers)
    assert all(answer.reply == {"n": answer.id} for answer in good)
    assert (queue.counts.answered, queue.counts.failed) == (len(good), len(answers) - len(good))
    ages = [answer.answered_at - answer.observed_at for answer in good] or [0]
    assert queue.counts.mean_answer_age == pytest.approx(np.mean(ages))


def test_back_off_doubles_up_to_its_cap():
    assert [back_off(n, 0.5, 3) for n in (1, 2, 3, 4, 10**6)] == [0.5, 1, 2, 3, 3]


@pytest.mark.parametrize("bad", [{"batch_size": 0}, {"deadline": math.nan}, {"niceness": -1}])
def test_impossible_limits_are_named(bad):
    with pytest.raises(InputError, match=next(iter(bad))):
        Limits(**bad)


def decoded(data):
    file = io.BytesIO(data)

    def read(size):
        if len(part := file.read(size)) < size:
            raise EOFError
        return bytearray(part)

    return wire.decode(read)


NUMBERS = st.one_of(hnp.boolean_dtypes(), hnp.integer_dtypes(), hnp.floating_dtypes())
ARRAYS = hnp.arrays(NUMBERS, hnp.array_shapes(min_dims=0, min_side=0, max_side=3)).map(np.transpose)
VALUES = st.one_of(ARRAYS, st.text(), st.binary(), st.floats(), st.integers(), st.none())


@settings(max_examples=25)
@given(st.lists(st.one_of(st.text(), st.dictionaries(st.text(), VALUES, max_size=4)), max_size=3))
def test_payloads_cross_the_wire_unchanged(entries):
    got = decoded(wire.encode(entries))
    np.testing.assert_equal(got, entries)
    for ours, theirs in zip(entries, got, strict=True):
        for name in ours if isinstance(ours, dict) else ():
            assert type(theirs[name]) is type(ours[name])
            assert getattr(theirs[name], "dtype", None) == getattr(ours[name], "dtype", None)


JSON = st.recursive(
    st.sampled_from(["O", "<f4", "bytes", "V8", "(", None, -1, 0, 2, 2**70, 1.5, math.inf]),
    lambda inner: st.lists(inner, max_size=3),
    max_leaves=6,
)


@given(JSON, JSON)
def test_a_malformed_message_is_refused_and_never_makes_objects(dtype, shape):
    text = json.dumps([{"values": {}, "arrays": {"x": [dtype, shape]}}]).encode()
    try:
        (payload,) = decoded(struct.pack("<II", len(text), 16) + text + bytes(16))
    except wire.WireError:
        return
    assert isinstance(payload["x"], bytes) or payload["x"].dtype.kind == "f"


def test_objects_and_huge_messages_are_refused():
    for value in (object(), np.array([object()])):
        with pytest.raises(wire.WireError, match="only named arrays"):
            wire.encode([{"x": value}])
    with pytest.raises(wire.WireError, match="at most"):
        decoded(struct.pack("<II", 2, 2**31))
