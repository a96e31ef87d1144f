"""The fields of the requests that the engine makes, its endpoint operations, and the ranges of its settings."""

import pytest

from softmrc.protocol import codes
from softmrc.protocol.paths.ev_table import EvTable
from softmrc.protocol.paths.sweeping import Oblivious
from softmrc.protocol.send.rtt import RttEstimator
from softmrc.protocol.send.timer import RetryTimer
from softmrc.protocol.settings import QpSettings

from support.engine import PMTU, R_KEY, RTT, US, changed, pair, pattern, through_the_wire, writes


def settings(**given):
    return QpSettings(**{"round_trip": RTT, "timeout": 6, "give_up": 1000 * US, **given})


def test_every_packet_of_a_message_has_its_numbers_and_its_key():
    a, _ = pair()
    for imm in (7, None, 8):
        a.write(pattern(3 * PMTU), imm=imm)
    packets = [through_the_wire(packet) for packet in a.poll()]
    assert [packet.msn for packet in packets] == [1, 1, 1, 2, 2, 2, 3, 3, 3]
    assert [packet.rqmsn for packet in packets[:3] + packets[6:]] == [1, 1, 1, 2, 2, 2]
    assert {(packet.r_key, packet.dqp) for packet in packets} == {(R_KEY, 0x12)}


@pytest.mark.parametrize(("timestamps", "word"), [(True, (True, 1, False, 9)), (False, (False, 0, False, 0))])
def test_a_timestamp_counts_128_ns_and_wraps(timestamps, word):
    a, _ = pair(timestamps=timestamps)
    now = (2**16 + 9) * 128_000
    a.write(b"x", now)
    packet = through_the_wire(a.poll(now)[0])
    assert (packet.ts, packet.ftype, packet.tsr, packet.tx_timestamp) == word


@pytest.mark.parametrize(
    ("trimmable", "data", "resend"),
    [(True, codes.DSCP_TRIMMABLE, codes.DSCP_TRIMMABLE_RETX), (False, codes.DSCP_NO_TRIM, codes.DSCP_NO_TRIM)],
)
def test_data_and_probes_take_a_data_class_and_every_reply_the_control_class(trimmable, data, resend):
    a, b = pair(trimmable=trimmable)
    a.write(b"x")
    (packet,) = a.poll()
    _, (probe,) = a.wait()
    (nack,) = b.take([changed(packet, dscp=codes.DSCP_TRIMMED)])
    (again,) = a.take([nack])
    ack, sack = b.take([again])
    b.endpoint.handle_ports(0b01, 0)
    (update,) = b.poll()
    (response,) = a.take([update])
    assert [packet.dscp, probe.dscp, again.dscp] == [data, data, resend]
    assert {reply.dscp for reply in (nack, ack, sack, update, response)} == {codes.DSCP_CONTROL}


def test_a_probe_names_both_qps_uses_no_psn_and_is_not_resent():
    a, b = pair(policy=Oblivious)
    a.write(b"x")
    a.poll()
    (_, (first,)), (now, (second,)) = a.wait(), a.wait()
    assert (first.opcode, first.dqp, first.spdcid, first.dpdcid) == (codes.PROBE, 0x12, 0x11, 0x12)
    assert (second.probe_id != first.probe_id, second.rtx) == (True, False)
    (answer,) = b.take([changed(second, psn=100)], now)
    assert (answer.ack_psn_offset, answer.cack_psn, answer.rcvd_bytes) == (second.probe_id, 99, 0)
    a.write(b"y", now)
    assert [packet.psn for packet in writes(a.poll(now))] == [101]


def test_an_ev_probe_is_answered_by_the_node_with_its_identifier_and_timestamp():
    a, b = pair()
    b.endpoint.remove(b.qp)
    identifier = a.qp.context.send_endpoint_request(codes.EV_PROBE, 5, 0)
    (probe,) = a.poll()
    assert (probe.opcode, probe.dqp, probe.psn, probe.ev) == (0xD8, 2, identifier, a.paths.entropy(5))
    (answer,) = map(through_the_wire, b.take([changed(probe, source=7, ftype=1, tx_timestamp=0x1234)]))
    assert (answer.opcode, answer.op, answer.dqp, answer.psn) == (0xD9, 1, 2, identifier)
    assert (answer.destination, answer.tx_timestamp, answer.dscp) == (7, 0x1234, codes.DSCP_CONTROL)


def test_feedback_that_returns_by_another_plane_is_held_against_the_ev_that_it_echoes():
    a, b = pair()
    a.write(pattern(2 * PMTU))
    packet = a.poll()[0]
    (sack,) = b.take([changed(packet, marked=True)])
    a.take([changed(sack, plane=1 - packet.plane, ev=0xC0FF)])
    skipped = [ev for ev in range(a.paths.size) if a.policy.table.state(ev) == codes.SKIP]
    assert skipped == [a.paths.find(packet.ev)]


def test_a_send_revives_one_skipped_ev_and_uses_a_skipped_one_rather_than_wait():
    a, _ = pair(planes=1, routes=32)
    table = EvTable(a.paths)
    assert {table.state(ev) for ev in range(32)} == {codes.GOOD}
    for ev in range(32):
        table.skip_once(ev)
    assert table.state(table.next_ev(0)) == codes.SKIP
    assert [table.state(ev) for ev in range(32)].count(codes.GOOD) == 1


def test_endless_retries_never_run_out_and_no_wait_passes_17_seconds():
    endless = settings(timeout=22, linear_retries=0, exponential_retries=25)
    timer = RetryTimer(endless, RttEstimator(endless))
    waits = []
    for _ in range(100):
        waits.append(timer.expires_at(0))
        assert timer.expire(0)
    assert waits == [1_024_000 << exponent for exponent in [22, 23] + [24] * 98]


@pytest.mark.parametrize(
    ("name", "least", "most"),
    [("timeout", 0, 24), ("linear_retries", 0, 7), ("exponential_retries", 0, 25), ("mpr", 1, 255)],
)
def test_a_setting_takes_the_specifications_range_and_no_more(name, least, most):
    for inside, outside in ((least, least - 1), (most, most + 1)):
        settings(**{name: inside})
        with pytest.raises(ValueError, match=f"{name} must be from {least} to {most}"):
            settings(**{name: outside})


@pytest.mark.parametrize(
    ("hints", "state"),
    [([], codes.GOOD), ([codes.SKIP_ONCE], codes.SKIP), ([codes.SKIP_ONCE, codes.ALWAYS_SKIP], codes.ASSUMED_BAD)],
)
def test_an_ev_can_be_denied_in_any_state_and_is_good_once_allowed(hints, state):
    a, b = pair()
    a.write(b"x")
    (packet,) = a.poll()
    _, sack = b.take([packet])
    a.take([changed(sack, m=m) for m in hints])
    ev = a.paths.find(packet.ev)
    states = [a.policy.table.state(ev)]
    for denied in (True, False):
        a.requester.deny(ev, denied)
        states.append(a.policy.table.state(ev))
    assert states == [state, codes.DENIED, codes.GOOD]


@pytest.mark.parametrize(("service_time", "stamp"), [(True, 7), (False, 0)])
def test_an_endpoint_response_reports_service_time_where_the_peers_qps_do(service_time, stamp):
    a, b = pair(service_time=service_time)
    a.qp.context.send_endpoint_request(codes.EV_PROBE, 5, 0)
    b.endpoint.handle_packet(changed(a.poll()[0]), 0)
    assert b.poll(7 * codes.TIMESTAMP_UNIT)[0].tx_timestamp == stamp
