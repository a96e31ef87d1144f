"""The verbs objects, between devices in this process."""

import asyncio
import mmap
import threading
from dataclasses import replace

import numpy as np
import pytest

from softmrc import InputError
from softmrc.device.nic import RESTART_AT
from softmrc.verbs import (
    CompletionError,
    CongestionProfile,
    EventKind,
    QpAttributes,
    QpState,
    QueueFullError,
    RemoteRegion,
    Status,
    TransferError,
)

from support.devices import FakeClock, Stepped, by_turns, join, pattern
from support.transfers import PATIENCE, wait_until

HOUR = 3600 * 10**9


@pytest.mark.parametrize("size", [0, 1, 4095, 4096, 4097, 300_001])
def test_a_write_lands_at_its_offset_and_nowhere_else(devices, size):
    near, far = devices.pair()
    data = pattern(size)
    done = near.write(data, 5, wr_id="mine")
    assert (done.qp, done.wr_id, done.status, done.received, done.length) == (
        *(near.qp, "mine", Status.SUCCESS, False, size),
    )
    assert far.memory == (bytes(5) + data).ljust(len(far.memory), b"\0")
    assert far.cq.poll() == []


def test_arrays_and_maps_are_written_in_place(devices):
    near, far = devices.pair()
    array, source = np.zeros((30, 40), np.float32), np.arange(1200, dtype=np.float32).reshape(30, 40)
    with mmap.mmap(-1, source.nbytes) as mapped, far.pd.register(mapped) as first, far.pd.register(array) as second:
        for region in (first, second):
            near.qp.post_write(source, region.remote)
            near.cq.wait(PATIENCE).check()
        assert mapped[:] == source.tobytes()
    assert np.array_equal(array, source)


@pytest.mark.parametrize(
    ("buffer", "message"), [(b"fixed", "read-only"), (np.zeros((4, 4))[:, 1], "contiguous"), ([1], "list cannot")]
)
def test_what_cannot_be_registered_is_refused(devices, buffer, message):
    with pytest.raises(InputError, match=message):
        devices.end().pd.register(buffer)


def test_an_immediate_completes_in_order_and_after_all_before_it(devices):
    pair = Stepped(devices, faults="kind=reorder,probability=0.3; kind=loss,probability=0.05")
    near, far, data = pair.near, pair.far, pattern(40 * 20_000)
    for number in range(20):
        far.qp.post_receive(number)
        near.qp.post_write(data[number * 40_000 :][:20_000], near.remote, number * 40_000, signaled=False)
        offset = number * 40_000 + 20_000
        near.qp.post_write(data[offset:][:20_000], near.remote, offset, imm=1000 + number, wr_id=number)

    def all_done(completions):
        placed = 40_000 * sum(done.received for done in completions)
        assert far.memory[:placed] == data[:placed]
        return len(completions) == 40

    completions = pair.until(all_done)
    assert [(done.wr_id, done.imm) for done in completions if done.received] == [(n, 1000 + n) for n in range(20)]
    assert [done.wr_id for done in completions if not done.received] == list(range(20))


def test_a_queue_can_be_polled_waited_on_and_awaited(devices):
    near, _ = devices.pair()
    assert near.cq.poll() == []
    with pytest.raises(TimeoutError):
        near.cq.wait(0.01)

    async def two():
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(near.cq, 0.01)
        for number in range(2):
            asyncio.get_running_loop().call_later(0.01, lambda n=number: near.qp.post_write(b"", None, wr_id=n))
        return sorted([(await near.cq).wr_id, (await near.cq).wr_id])

    assert asyncio.run(asyncio.wait_for(two(), PATIENCE)) == [0, 1]


def test_closing_wakes_a_waiter_and_refuses_further_use(devices):
    near, _ = devices.pair()
    closer = threading.Timer(0.05, near.device.close)
    closer.start()
    with pytest.raises(InputError, match="closed"):
        near.cq.wait(PATIENCE)
    closer.join()
    for use in (near.device.create_pd, near.qp.post_receive, lambda: near.pd.register(bytearray(1))):
        with pytest.raises(InputError, match="closed"):
            use()


def test_a_qp_goes_through_its_states_in_order(devices):
    near, far = devices.end(), devices.end()
    qp, other = near.device.create_qp(near.pd, near.cq), far.device.create_qp(far.pd, far.cq)
    with pytest.raises(InputError, match="cannot go from RESET to RTS"):
        qp.modify(QpState.RTS)
    with pytest.raises(InputError, match="left RESET"):
        qp.post_receive()
    qp.modify(QpState.INIT, QpAttributes(pmtu=1024))
    qp.post_receive("early")
    with pytest.raises(InputError, match="not the `address`"):
        qp.modify(QpState.RTR, peer=b"nonsense")
    qp.modify(QpState.RTR, peer=other.address)
    with pytest.raises(InputError, match="in RTR"):
        qp.post_write(b"x", far.region.remote)
    other.connect(qp.address)
    other.post_write(b"to a QP in RTR", near.region.remote, imm=9)
    assert near.cq.wait(PATIENCE).check().wr_id == "early"
    with pytest.raises(InputError, match="pmtu cannot change"):
        qp.modify(QpState.RTS, QpAttributes(pmtu=512))
    qp.modify(QpState.RTS)
    qp.post_receive("flushed")
    qp.modify(QpState.ERROR)
    assert [(done.wr_id, done.status) for done in near.cq.poll()] == [("flushed", Status.FLUSHED)]


def test_a_qp_that_failed_works_again_after_a_reset(devices):
    near, far = devices.pair()
    assert near.write(b"x", len(far.memory)).status is Status.REMOTE_ACCESS
    for end in (near, far):
        end.qp.modify(QpState.RESET)
    near.qp.connect(far.qp.address)
    far.qp.connect(near.qp.address)
    near.write(b"again").check()
    assert far.memory[:5] == b"again"


def test_mpr_changes_in_rts_only_where_both_ends_allow_it(devices):
    fixed, _ = devices.pair()
    with pytest.raises(InputError, match="dynamic_mpr"):
        fixed.qp.modify(QpState.RTS, QpAttributes(mpr=1))
    pair = Stepped(devices, attributes=QpAttributes(dynamic_mpr=True))
    pair.far.qp.modify(QpState.RTS, replace(pair.far.qp.attributes, mpr=1))
    pair.write()
    assert pair.near.qp._connected.engine.requester.mpr == 1


@pytest.mark.parametrize("attribute", [{"mpr": 0}, {"pmtu": 1500}, {"timeout": 99}, {"max_writes": "many"}])
def test_a_bad_attribute_is_named(attribute):
    with pytest.raises(InputError, match=next(iter(attribute))):
        QpAttributes(**attribute)


def test_full_queues_refuse_more_and_an_overflow_is_an_event(devices):
    pair = Stepped(devices, attributes=QpAttributes(max_writes=2, max_receives=1))
    near = pair.near
    for post in (near.qp.post_receive, *[lambda: near.qp.post_write(b"", None)] * 2):
        post()
    for post in (near.qp.post_receive, lambda: near.qp.post_write(b"", None)):
        with pytest.raises(QueueFullError):
            post()

    near, far = devices.end(), devices.end()
    near.cq = near.device.create_cq(2)
    join(near, far)
    for _ in range(3):
        near.qp.post_write(b"", None)
    assert near.device.next_event(PATIENCE).kind is EventKind.CQ_OVERFLOW
    assert len(near.cq.poll()) == 2
    with pytest.raises(TransferError, match="overflowed"):
        near.cq.poll()


@pytest.mark.parametrize("mistake", ["key", "before", "after", "deregistered", "other domain"])
def test_a_write_outside_a_region_is_refused_and_changes_nothing(devices, mistake):
    near, far = devices.pair()
    guarded = bytearray(30_000)
    pd = far.device.create_pd() if mistake == "other domain" else far.pd
    region = pd.register(memoryview(guarded)[10_000:20_000])
    remote = region.remote
    if mistake == "deregistered":
        region.close()
    elif mistake == "key":
        remote = RemoteRegion(remote.address, remote.r_key ^ 1, remote.length)
    near.qp.post_write(b"\xff" * 10_000, remote, {"before": -1, "after": 1}.get(mistake, 0), signaled=False)
    near.qp.post_write(b"", None)
    refused, flushed = near.cq.wait(PATIENCE), near.cq.wait(PATIENCE)
    assert (refused.status, flushed.status) == (Status.REMOTE_ACCESS, Status.FLUSHED)
    with pytest.raises(CompletionError, match="R_Key"):
        refused.check()
    event = far.device.next_event(PATIENCE)
    assert (event.kind, event.qp, far.qp.state, far.qp.error) == (
        *(EventKind.QP_ERROR, far.qp, QpState.ERROR, Status.ACCESS),
    )
    assert not any(guarded[:10_000] + guarded[20_000:])
    assert mistake in ("before", "after") or not any(guarded)


def test_an_immediate_with_no_receive_is_an_error_at_both_ends(devices):
    near, far = devices.pair()
    assert near.write(b"x", imm=1).status is Status.REMOTE_OPERATION
    wait_until(lambda: far.qp.error is Status.NO_RECEIVE)


@pytest.mark.parametrize("claimed", [2, 50])
def test_immediates_are_held_to_the_peers_limit_and_more_are_an_error(devices, claimed):
    clock = FakeClock()
    near = devices.end(clock=clock, thread=False, faults="target=plane0,kind=delay,delay=1ms")
    far = devices.end(clock=clock, thread=False)
    near.qp = near.device.create_qp(near.pd, near.cq)
    far.qp = far.device.create_qp(far.pd, far.cq, attributes=QpAttributes(max_wimm=2))
    near.qp.connect(far.qp.address.replace(b'"max_wimm":2', b'"max_wimm":%d' % claimed))
    far.qp.connect(near.qp.address)
    for number in range(30):
        far.qp.post_receive()
        near.qp.post_write(b"x", far.region.remote, number, imm=number)
    completions = by_turns(clock, (far, near), lambda done: len(done) == 60)
    failures = [done.status for done in completions if not done.received and done.status is not Status.SUCCESS]
    assert (failures[:1], far.qp.error) == (
        ([], None) if claimed == 2 else ([Status.REMOTE_INVALID_REQUEST], Status.INVALID_REQUEST)
    )


def test_with_every_path_dead_the_write_fails_in_bounded_time_and_the_rest_are_flushed(devices):
    pair = Stepped(devices, size=8 << 20, faults="kind=blackhole,at=300us")
    near = pair.near
    near.qp.post_receive()
    for _ in range(3):
        near.qp.post_write(bytes(8 << 20), near.remote)
    completions = pair.until(lambda done: len(done) == 4, stride=1_000_000)
    assert [done.status for done in completions] == [Status.PEER_SILENT, *[Status.FLUSHED] * 3]
    assert 5 <= pair.clock.nanoseconds / 1e9 < 5.1
    assert 0 < sum(pair.far.totals("bytes_placed")) < 8 << 20
    assert [event.kind for event in near.events()] == [EventKind.QP_ERROR]
    assert near.write(b"late").status is Status.FLUSHED


@pytest.mark.parametrize("window", [{}, {"max_window": 0.001}])
def test_64_qps_at_once(devices, window):
    size, attributes = 100_000, QpAttributes(congestion_profile=CongestionProfile(options=window))
    near, far, data = devices.end(faults="kind=loss,probability=0.01"), devices.end(64 * size), pattern(64 * size)
    qps = [join(near, far, attributes)[0].qp for _ in range(64)]
    for number, qp in enumerate(qps):
        qp.post_write(data[number * size :][:size], near.remote, number * size)
    assert {near.cq.wait(PATIENCE).check().qp for _ in qps} == set(qps)
    assert far.memory == data


@pytest.mark.parametrize("window", [{}, {"max_window": 0.001}])
def test_7_senders_to_one_receiver(devices, window):
    size, attributes = 1 << 20, QpAttributes(congestion_profile=CongestionProfile(options=window))
    far, data = devices.end(7 * size), pattern(7 * size)
    senders = [join(devices.end(), far, attributes)[0] for _ in range(7)]
    for number, near in enumerate(senders):
        near.qp.post_write(data[number * size :][:size], near.remote, number * size)
    for near in senders:
        near.cq.wait(PATIENCE).check()
    assert far.memory == data


@pytest.mark.parametrize("hours", [60, 200 * 24])
def test_a_qp_works_after_the_clock_jumps(devices, hours):
    pair = Stepped(devices, faults="kind=loss,probability=0.02")
    pair.write(1)
    pair.near.qp.post_write(pattern(1 << 20, 2), pair.near.remote)
    pair.clock.nanoseconds += hours * HOUR
    pair.until(bool)[0].check()
    assert pair.far.memory == pattern(1 << 20, 2)
    pair.clock.nanoseconds += hours * HOUR
    pair.write(3)


def test_the_engines_clock_begins_again_before_it_overflows(devices):
    pair = Stepped(devices, faults="kind=loss,probability=0.02")
    datapaths = [end.device._nic.datapath for end in (pair.near, pair.far)]
    for lap in range(4):  # 212 days, of which the engine could count 106
        for datapath in datapaths:
            datapath.now = RESTART_AT - 10**11
        until = pair.clock.nanoseconds + 300_000_000
        while pair.clock.nanoseconds < until:
            pair.write(lap)
            pair.wait(0.02)
        assert all(datapath.now < 10**12 for datapath in datapaths)
