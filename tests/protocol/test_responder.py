import pytest

from softmrc.protocol import codes
from softmrc.protocol.completion import Status
from softmrc.protocol.receive.memory import Regions
from softmrc.protocol.receive.window import ArrivalWindow

from support.engine import PMTU, RTT, US, changed, of_kind, pair, pattern, writes


def sent(count, **options):
    """A requester, a responder, and the packets of one Write."""
    a, b = pair(**options)
    a.write(pattern(count * PMTU))
    return a, b, a.poll()


def test_packets_are_placed_in_any_order_and_acknowledged_when_the_last_hole_closes():
    _, b, packets = sent(4)
    early = b.take([packets[3], packets[1], packets[2]])
    assert b.memory[PMTU : 4 * PMTU] == pattern(4 * PMTU)[PMTU:]
    assert not of_kind(early, codes.ACK)
    ack, sack = b.take([packets[0]])
    assert (ack.opcode, ack.psn, ack.syndrome, ack.msn) == (codes.ACK, 103, 0x1F, 1)
    assert (sack.opcode, sack.cack_psn, sack.ooo_count) == (codes.SACK, 103, 0)


def test_a_sack_names_its_trigger_and_shows_the_arrivals():
    _, b, packets = sent(4)
    (sack,) = b.take([changed(packets[2], marked=True)])
    assert (sack.cack_psn, sack.ack_psn_offset, sack.sack_offset, sack.sack_bitmap) == (99, 3, 0, 0b1001)
    assert (sack.m, sack.entropy, sack.ooo_count, sack.mpr) == (codes.SKIP_ONCE, packets[2].ev, 1, 0)
    assert sack.rcvd_bytes == 2  # 256 + 84 nominal bytes, in units of 256, rounded up
    assert (sack.dqp, sack.spdcid, sack.dpdcid, sack.dscp) == (0x11, 0x11, 0x12, codes.DSCP_CONTROL)


@pytest.mark.parametrize("cause", ["ar", "marked", "rtx"])
def test_each_cause_draws_a_sack_at_once(cause):
    _, b, packets = sent(4)
    assert b.take([packets[1]]) == []
    assert len(of_kind(b.take([changed(packets[2], **{cause: True})]), codes.SACK)) == 1


def test_a_sack_goes_out_above_the_threshold_with_small_packets_counted_as_1024_bytes():
    _, b, packets = sent(12, sack_bytes=4096)
    assert [len(b.take([packet])) for packet in packets[:10]] == [0, 0, 0, 0, 1] * 2


def test_the_bitmap_favours_old_arrivals_and_then_walks_upward():
    window = ArrivalWindow(406)
    window.record(800, 1)
    while window.next_base() < 737:
        pass
    for psn in (673, 704, 705):
        window.record(psn, 1)
        window.leave_unreported(psn)
    window.record(680, 1)
    assert window.next_base() == 673
    assert window.bitmap(673) == 1 | 1 << 7 | 1 << 31 | 1 << 32
    assert window.next_base() == 737
    assert window.bitmap(737) == 1 << 63


def test_a_duplicate_is_acknowledged_but_not_placed_or_counted_again():
    _, b, packets = sent(1)
    _, first_sack = b.take(packets)
    b.memory[:PMTU] = bytes(PMTU)
    ack, sack = b.take(packets)
    assert not any(b.memory)
    assert (ack.psn, sack.rcvd_bytes, b.counts.duplicates) == (100, first_sack.rcvd_bytes, 1)


@pytest.mark.parametrize(("ahead", "taken"), [(127, True), (128, False), (2**23, False)])
def test_the_window_ends_at_the_mpr(ahead, taken):
    _, b, packets = sent(1, mpr_dest=1)
    replies = b.take([changed(packets[0], psn=100 + ahead)])
    assert bool(replies) == any(b.memory) == taken


@pytest.mark.parametrize(
    ("dscp", "reason"), [(codes.DSCP_TRIMMED, codes.TRIMMED), (codes.DSCP_TRIMMED_LASTHOP, codes.TRIMMED_LASTHOP)]
)
def test_a_trimmed_packet_draws_a_nack_and_leaves_no_trace(dscp, reason):
    _, b, packets = sent(2)
    (nack,) = b.take([changed(packets[1], dscp=dscp, rtx=True)])
    assert (nack.opcode, nack.nack_reason, nack.nack_psn, nack.psn) == (codes.NACK, reason, 101, 101)
    assert (nack.entropy, nack.rtx, nack.trimmed_length) == (packets[1].ev, True, 44 + PMTU)
    assert not any(b.memory)
    assert not b.responder.window.has(101)


def test_without_trim_nacks_a_trimmed_packet_is_dropped():
    _, b, packets = sent(1, trim_nacks=False)
    assert b.take([changed(packets[0], dscp=codes.DSCP_TRIMMED)]) == []


def test_no_room_draws_a_nack():
    class Full(Regions):
        def place(self, packet):
            return codes.NO_ROOM

    _, b, packets = sent(1, memory=Full())
    (nack,) = b.take(packets)
    assert (nack.nack_reason, nack.trimmed_length, b.responder.window.cack) == (codes.NO_PKT_BUFFER, 0, 99)


def test_immediates_wait_for_all_earlier_requests_and_complete_in_order():
    a, b = pair()
    b.post_receives(2)
    a.write(pattern(2 * PMTU))
    a.write(b"abc", offset=1000, imm=42)
    a.write(b"", imm=43)
    packets = a.poll()
    assert [packet.opcode for packet in packets] == [0xC6, 0xC8, 0xCB, 0xCB]
    assert [(packet.msn, packet.rqmsn) for packet in packets] == [(1, 0), (1, 0), (2, 1), (3, 2)]
    b.take(packets[:0:-1])
    assert b.completions == []
    b.take(packets[:1])
    assert [(done.wr_id, done.imm, done.length, done.received) for done in b.completions] == [
        (0, 42, 3, True),
        (1, 43, 0, True),
    ]


@pytest.mark.parametrize(
    ("fields", "syndrome", "theirs", "ours"),
    [
        ({"r_key": 5}, 0x62, Status.ACCESS, Status.REMOTE_ACCESS),
        ({"va": 0xFFF}, 0x62, Status.ACCESS, Status.REMOTE_ACCESS),
        ({"va": 0x1000 + (1 << 20) - 3}, 0x62, Status.ACCESS, Status.REMOTE_ACCESS),
        ({"va": 2**64 - 2}, 0x62, Status.ACCESS, Status.REMOTE_ACCESS),
        ({"dmalen": 5}, 0x61, Status.INVALID_REQUEST, Status.REMOTE_INVALID_REQUEST),
        ({"opcode": codes.WRITE_MIDDLE}, 0x61, Status.INVALID_REQUEST, Status.REMOTE_INVALID_REQUEST),
        ({"opcode": 0xC4, "udp_length": 28}, 0x61, Status.INVALID_REQUEST, Status.REMOTE_INVALID_REQUEST),
        ({"opcode": codes.WRITE_ONLY_IMM, "udp_length": 52}, 0x63, Status.NO_RECEIVE, Status.REMOTE_OPERATION),
    ],
)
def test_an_error_waits_its_turn_and_then_fails_both_ends(fields, syndrome, theirs, ours):
    a, b = pair()
    for wr_id in range(3):
        a.write(b"data", offset=4 * wr_id, wr_id=wr_id)
    first, second, third = a.poll()
    sacks = b.take([changed(second, **fields), third])
    assert b.qp.error is None
    replies = b.take([first])
    (nak,) = of_kind(replies, codes.ACK)
    assert (nak.syndrome, nak.psn, b.qp.error) == (syndrome, 101, theirs)
    a.take(sacks + replies)
    a.write(b"late", wr_id=3)
    assert a.poll() == []
    assert [done.status for done in a.completions] == [Status.SUCCESS, ours, Status.FLUSHED, Status.FLUSHED]
    assert [packet.syndrome for packet in b.take([third])] == [syndrome]


def test_too_many_immediates_are_an_invalid_request_and_flush_the_receives():
    a, b = pair(responder={"max_wimm_dest": 1})
    b.post_receives(3)
    a.write(b"x")
    a.write(b"", imm=1)
    a.write(b"", imm=2)
    plain, *immediates = a.poll()
    replies = b.take([*immediates, plain])
    assert of_kind(replies, codes.ACK)[0].syndrome == codes.NAK_INVALID_REQUEST
    assert [done.status for done in b.completions] == [Status.SUCCESS, Status.FLUSHED, Status.FLUSHED]


def test_a_probe_is_answered_with_the_current_state():
    a, b, packets = sent(3)
    b.take(packets[:1])
    now, (probe,) = a.wait()
    (sack,) = b.take([changed(probe, probe_id=0xFFFE)], now)
    assert (sack.pr, sack.ack_psn_offset, sack.cack_psn) == (True, -2, 100)


@pytest.mark.parametrize(
    ("dscp", "m", "resent"), [(codes.DSCP_TRIMMABLE, 0, 2), (codes.DSCP_TRIMMED, codes.SKIP_ONCE, 0)]
)
def test_a_trimmed_probe_is_answered_as_congested_and_shows_no_loss(dscp, m, resent):
    a, b, packets = sent(3)
    b.take(packets[:1])
    now, (probe,) = a.wait()
    (sack,) = b.take([changed(probe, dscp=dscp)], now)
    assert (sack.m, len(writes(a.take([sack], now + RTT)))) == (m, resent)


@pytest.mark.parametrize(
    ("stamped", "private", "service_time", "expected"),
    [(1, 0, False, 10), (1, 1, True, 10), (1, 0, True, 17), (0, 0, True, 7), (0, 0, False, 0)],
)
def test_a_reply_echoes_the_timestamp_corrected_for_service_time(stamped, private, service_time, expected):
    a, b = pair(timestamps=stamped, service_time=service_time)
    a.write(b"x")
    (packet,) = a.poll(10 * codes.TIMESTAMP_UNIT)
    b.endpoint.handle_packet(changed(packet, tsr=private), 5 * US)
    (sack,) = of_kind(b.poll(5 * US + 7 * codes.TIMESTAMP_UNIT), codes.SACK)
    assert sack.tx_timestamp == expected


def test_a_packet_from_a_stranger_or_for_no_qp_is_refused():
    _, b, (packet,) = sent(1)
    assert not b.endpoint.handle_packet(changed(packet, source=7), 0)
    assert not b.endpoint.handle_packet(changed(packet, dqp=0x16), 0)
    assert not any(b.memory)


@pytest.mark.parametrize(
    ("opcode", "payload", "dmalen", "valid"),
    [
        (codes.WRITE_FIRST, PMTU, PMTU + 4, True),
        (codes.WRITE_FIRST, PMTU - 4, 2 * PMTU, False),
        (codes.WRITE_MIDDLE, PMTU + 4, 4 * PMTU, False),
        (codes.WRITE_LAST, PMTU, 2 * PMTU, True),
        (codes.WRITE_LAST, 0, 2 * PMTU, False),
        (codes.WRITE_LAST, 8, PMTU + 4, False),
        (codes.WRITE_ONLY, 0, 0, True),
        (codes.WRITE_ONLY, PMTU + 4, PMTU + 4, False),
    ],
)
def test_a_payload_must_suit_its_opcode_and_its_messages_length(opcode, payload, dmalen, valid):
    _, b, (packet,) = sent(1)
    sizes = {"payload": bytes(payload), "payload_length": payload, "udp_length": 44 + payload, "dmalen": dmalen}
    (ack,) = of_kind(b.take([changed(packet, opcode=opcode, **sizes)]), codes.ACK)
    assert ack.syndrome == (codes.ACKNOWLEDGED if valid else codes.NAK_INVALID_REQUEST)


@pytest.mark.parametrize("behind", [1, 2**15 + 5, 2**23 - 1])
def test_the_half_of_the_psn_space_behind_the_window_holds_duplicates(behind):
    _, b, (packet,) = sent(1)
    ack, sack = b.take([changed(packet, psn=(100 - behind) % 2**24)])
    assert (ack.psn, sack.cack_psn, sack.rcvd_bytes, any(b.memory)) == (99, 99, 0, False)


def test_an_ar_packet_draws_a_second_sack_when_the_holes_before_it_close():
    _, b, packets = sent(5)
    assert [reply.opcode for reply in b.take([changed(packets[2], ar=True)])] == [codes.SACK]
    assert b.take([packets[0]]) == []
    ack, sack = b.take([packets[1]])
    assert (ack.opcode, ack.psn, ack.msn, sack.opcode, sack.cack_psn) == (codes.ACK, 102, 0, codes.SACK, 102)


def test_an_ack_stops_at_the_first_hole_and_counts_only_the_messages_before_it():
    a, b = pair()
    for _ in range(3):
        a.write(b"x")
    first, _, third = a.poll()
    assert [(ack.psn, ack.msn, ack.dqp) for ack in of_kind(b.take([third, first]), codes.ACK)] == [(100, 1, 0x11)]


@pytest.mark.parametrize("rtx", [False, True])
def test_a_sack_has_the_cumulative_psn_in_its_bth_and_of_its_triggers_flags_only_rtx(rtx):
    _, b, packets = sent(3, timestamps=True)
    (sack,) = b.take([changed(packets[2], rtx=rtx, se=True)])
    assert (sack.psn, sack.rtx, sack.ar, sack.se, sack.ts, sack.m) == (99, rtx, False, False, False, codes.M_NONE)
    assert (sack.rcv_cwnd_pen, sack.restore_cwnd) == (0, False)


def test_a_nack_names_both_qps_and_echoes_the_timestamp_and_its_packet_is_not_counted():
    _, b, packets = sent(2, timestamps=True)
    (nack,) = b.take([changed(packets[0], dscp=codes.DSCP_TRIMMED, tx_timestamp=0x1234)])
    assert (nack.dqp, nack.spdcid, nack.dpdcid, nack.tx_timestamp, nack.rtx) == (0x11, 0x11, 0x12, 0x1234, False)
    assert b.take([packets[1]])[0].rcvd_bytes == 2


def test_a_trimmed_packet_beyond_the_window_draws_no_nack():
    _, b, (packet,) = sent(1, mpr_dest=1)
    replies = b.take([changed(packet, dscp=codes.DSCP_TRIMMED, psn=psn) for psn in (227, 228)])
    assert [reply.nack_psn for reply in replies] == [227]


def test_the_bitmap_never_starts_below_the_cumulative_psn():
    _, b, packets = sent(200, sack_bytes=1 << 20)
    b.take([packets[-1], *packets[1:100]])
    (sack,) = b.take([changed(packets[0], marked=True)])
    assert (sack.cack_psn, sack.sack_offset, sack.sack_bitmap) == (199, 0, 1)


def test_with_dynamic_mpr_every_sack_states_the_window():
    _, b, packets = sent(3, dynamic_mpr=True, mpr_dest=5)
    (before,) = b.take(packets[2:])
    b.responder.set_mpr(2)
    assert [sack.mpr for sack in (before, *b.take(packets[2:] * 2))] == [5, 2, 2]


def test_a_trimmed_copy_of_a_packet_that_has_arrived_draws_a_nack_and_no_sack():
    _, b, packets = sent(3)
    b.take(packets[::2])
    replies = b.take([changed(packet, dscp=codes.DSCP_TRIMMED) for packet in packets[::2]])
    assert [(reply.opcode, reply.psn) for reply in replies] == [(codes.ACK, 100), (codes.NACK, 100), (codes.NACK, 102)]
