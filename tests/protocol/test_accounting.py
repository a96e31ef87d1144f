"""What the requester makes of SACKs and NACKs, as its congestion controller sees it (§8)."""

import pytest

from softmrc.protocol import codes
from softmrc.protocol.congestion.base import CongestionController
from softmrc.protocol.paths.sweeping import Oblivious

from support.engine import PMTU, RTT, TIMEOUT, changed, of_kind, pair, pattern, writes

NOMINAL = PMTU + 44 + 40


class Recorder(CongestionController):
    def __init__(self, network):
        super().__init__(network)
        self.calls, self.rtts, self.marks = [], [], []

    def on_post(self, length, now):
        self.calls.append(("post", length))

    def on_send(self, size, now):
        self.calls.append(("send", size))

    def on_ack(self, feedback):
        self.calls.append(("ack", feedback.size))
        self.rtts.append(feedback.rtt)
        self.marks.append(feedback.marked)

    def on_nack(self, feedback):
        self.calls.append(("nack", feedback.size))

    def on_loss(self, feedback):
        self.calls.append(("loss", feedback.size))


def sent(count, **options):
    """A requester, a responder, the packets of one Write, and the requester's controller."""
    a, b = pair(controller=Recorder, policy=Oblivious, **options)
    a.write(pattern(count * PMTU))
    return a, b, a.poll(), a.requester.controller


def trimmed(packet):
    return changed(packet, dscp=codes.DSCP_TRIMMED)


def timed_out(end):
    """When the timer next resends, and what. Probes go unanswered meanwhile."""
    for now, packets in iter(end.wait, (None, [])):
        if resent := writes(packets):
            return now, resent
    raise AssertionError("nothing was resent")


@pytest.mark.parametrize(("timestamps", "size"), [(False, 4180), (True, 4184)])
def test_a_packet_counts_as_its_udp_length_and_40_bytes(timestamps, size):
    a, _ = pair(controller=Recorder, pmtu=4096, timestamps=timestamps)
    a.write(pattern(4096))
    a.poll()
    assert a.requester.controller.calls == [("post", 4096), ("send", size)]
    assert a.requester.recovery.board.bytes_in_flight == size


def test_the_controller_hears_of_each_send_sack_nack_and_loss():
    a, b, packets, controller = sent(3)
    resent = a.take(b.take([changed(packets[0], marked=True), trimmed(packets[1])]))
    a.take(b.take(resent))
    timed_out(a)
    send = ("send", NOMINAL)
    assert controller.calls[1:] == [
        *(send, send, send, ("ack", 512), ("nack", NOMINAL), send, ("ack", 256), ("loss", NOMINAL), send),
    ]
    assert controller.marks == [True, False]


def test_a_nack_for_a_packet_that_has_arrived_costs_nothing():
    a, b, packets, controller = sent(3)
    nack = b.take([trimmed(packets[2])])
    a.take(b.take([packets[2]]))
    assert a.take(nack) == []
    assert controller.calls[-1] == ("ack", 512)


def test_received_bytes_count_only_forward_and_through_their_wrap():
    a, b, packets, controller = sent(2)
    (sack,) = b.take([packets[1]])
    a.take([changed(sack, rcvd_bytes=units) for units in (0x7FFFFF, 5, 0xFFFFFE, 3, 3)])
    assert [size // 256 for _, size in controller.calls[3:]] == [0x7FFFFF, 0, 0x7FFFFF, 5, 0]


def test_a_late_sack_takes_nothing_back_and_a_clear_bit_proves_no_loss():
    a, b, packets, _ = sent(5)
    early, late = (b.take([changed(packets[index], marked=True) for index in some])[-1] for some in ([1], [0, 3]))
    assert a.take([late, early]) == []
    assert a.requester.recovery.board.cack == 101
    assert [packet.psn for packet in timed_out(a)[1]] == [102, 104]


@pytest.mark.parametrize(("pr", "waiting"), [(False, [101, 104]), (True, [101, 102, 104])])
def test_a_sack_vouches_for_its_prefix_its_bits_and_a_trigger_that_is_no_probe(pr, waiting):
    a, b, packets, _ = sent(5)
    (sack,) = b.take([packets[4]])
    a.take([changed(sack, cack_psn=100, ack_psn_offset=2, sack_offset=1, sack_bitmap=0b100, pr=pr)])
    assert [packet.psn for packet in timed_out(a)[1]] == waiting


@pytest.mark.parametrize(
    ("timestamps", "resends", "answered", "valid"),
    [(False, 0, 0, True), (False, 1, 1, True), (False, 1, 0, False), (False, 2, 2, False), (True, 2, 0, True)],
)
def test_without_timestamps_an_rtt_is_taken_only_if_the_attempt_is_certain(timestamps, resends, answered, valid):
    unit = 10 * codes.TIMESTAMP_UNIT
    a, b, attempts, controller = sent(1, timestamps=timestamps)
    for number in range(1, resends + 1):
        attempts += a.take(b.take([trimmed(attempts[-1])]), number * unit)
    a.take(of_kind(b.take([attempts[answered]]), codes.SACK), 5 * unit)
    assert controller.rtts == [(5 - answered) * unit if valid else codes.NONE]


def test_a_packet_that_a_nack_resent_waits_the_base_timeout_again():
    a, b, _, _ = sent(1, linear_retries=0)
    for _ in range(3):
        now, (packet,) = timed_out(a)
    assert len(a.take(b.take([trimmed(packet)]), now + RTT)) == 1
    assert timed_out(a)[0] == now + RTT + TIMEOUT


def test_a_packet_is_in_flight_once_however_often_it_is_sent():
    a, b, packets, _ = sent(2)
    board = a.requester.recovery.board
    a.take(b.take([trimmed(packets[0])]))
    assert board.bytes_in_flight == 2 * NOMINAL
    now, resent = timed_out(a)
    assert board.bytes_in_flight == 2 * NOMINAL
    a.take(b.take(resent, now), now)
    assert abs(board.bytes_in_flight) < 256
