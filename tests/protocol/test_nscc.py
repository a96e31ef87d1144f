"""Expected figures are worked by hand from UET §3.6.13, for 100 Gb/s and a round trip of 12 us, where a = 1."""

import pytest

from softmrc.protocol.congestion.base import Network
from softmrc.protocol.congestion.nscc import Nscc
from softmrc.protocol.congestion.nscc_on_host import NsccOnHost
from softmrc.protocol.feedback import Feedback

US = 1_000_000
R, TARGET, MTU, MSS, MAX = 12 * US, 9 * US, 4180, 4096, 225_000


def nscc(window=MAX, planes=1, kind=Nscc):
    controller = kind(Network(R, 0.0125, planes, MTU, MSS, True))
    controller.window = window
    return controller


def feedback(**fields):
    news = Feedback()
    for name, value in fields.items():
        setattr(news, name, value)
    return news


def test_the_window_starts_at_one_and_a_half_bdps_of_all_planes():
    assert Nscc(Network(R, 0.0125, 8, MTU, MSS, True)).window == pytest.approx(8 * MAX)


@pytest.mark.parametrize(
    ("delay", "marked", "growth"),
    [
        (3 * US, False, 4 * MSS / 12 * 6 * 40_000 / 100_000),
        (TARGET, False, 5 * MSS * 40_000 / 100_000),
        (3 * US, True, 0),
    ],
)
def test_proportional_and_fair_increase_and_holding(delay, marked, growth):
    controller = nscc(100_000)
    controller.on_ack(feedback(now=1, rtt=R + delay, size=40_000, marked=marked))
    assert controller.window == pytest.approx(100_000 + growth)


def test_eta_is_added_once_a_round_trip():
    controller = nscc(100_000)
    for now in (R, R + 1, 2 * R):
        controller.on_ack(feedback(now=now, rtt=R + 3 * US, marked=True))
    assert controller.window == pytest.approx(100_000 + 2 * 0.15 * MSS)


def test_fast_increase_starts_after_a_window_without_delay():
    controller = nscc(20_000)
    controller.on_ack(feedback(now=1, rtt=R, size=20_000))
    assert controller.window == 20_000
    controller.on_ack(feedback(now=2, rtt=R, size=4000))
    assert controller.window == 21_000


def test_a_decrease_is_sized_by_the_average_delay_and_comes_once_a_round_trip():
    controller = nscc()
    for _ in range(2000):
        controller.on_ack(feedback(now=1, rtt=R + 12 * US, marked=True))
    for now in (R + 1, R + 2):
        controller.on_ack(feedback(now=now, rtt=R + 12 * US, marked=True))
        assert controller.window == pytest.approx(MAX * (1 - 0.8 * 3 / 12) + 0.15 * MSS)


def test_between_hosts_sustained_delay_counts_as_a_mark():
    controller = nscc(kind=NsccOnHost)
    controller.on_ack(feedback(now=1, rtt=R // 10, full_size=True))
    assert controller.window == MAX
    for step in range(400):
        controller.on_ack(feedback(now=step * US, rtt=3 * R, size=50_000, in_flight=50_000))
    assert controller.window < MAX / 2


def test_between_hosts_delay_that_outlasts_the_smallest_window_is_the_paths_own():
    controller = nscc(kind=NsccOnHost)
    for step in range(2000):
        controller.on_ack(feedback(now=step * US, rtt=3 * R, size=50_000, in_flight=0))
    assert controller.window == pytest.approx(MAX)


def test_only_a_full_packets_lower_rtt_lowers_the_ceiling():
    controller = nscc()
    controller.on_ack(feedback(now=1, rtt=R // 2))
    assert controller.window == MAX
    controller.on_ack(feedback(now=1, rtt=R // 2, full_size=True))
    assert controller.window == pytest.approx(MAX / 2)


@pytest.mark.parametrize(("rtt", "ceiling"), [(R * 9 // 10, 0.9), (R // 10, 0.75)])
def test_a_trimmed_packet_lowers_the_ceiling_but_never_below_the_bdp(rtt, ceiling):
    controller = nscc()
    controller.on_nack(feedback(now=1, rtt=rtt, size=MTU))
    assert controller.window == pytest.approx(ceiling * MAX)


def test_a_trim_or_a_loss_takes_one_packet_off_down_to_the_floor():
    controller = nscc(3 * MTU)
    controller.on_nack(feedback(now=1, size=MTU))
    assert controller.window == 2 * MTU
    for _ in range(3):
        controller.on_loss(feedback(now=1, size=MTU))
    assert controller.window == MTU


def test_quick_adapt_drops_to_what_was_delivered_and_ignores_older_feedback():
    controller = nscc()
    controller.on_nack(feedback(now=1, size=MTU))
    controller.on_ack(feedback(now=2, rtt=R + 2 * US, size=20_000, marked=True))
    controller.on_nack(feedback(now=1 + R + TARGET, size=MTU, in_flight=3 * MTU))
    assert controller.window == 20_000
    for expected in (20_000, 20_000, 20_000 - MTU):
        controller.on_nack(feedback(now=2 + R + TARGET, size=MTU))
        assert controller.window == expected


@pytest.mark.parametrize("restore", [True, False])
def test_a_penalty_of_64_halves_the_window_in_a_round_trip(restore):
    controller = nscc(200_000)
    for _ in range(10):
        controller.on_ack(feedback(now=1, rtt=R, size=20_000, in_flight=int(controller.window) - 20_000, penalty=64))
    assert controller.window == 100_000
    controller.on_ack(feedback(now=1, restore=restore))
    assert controller.window == (200_000 if restore else 100_000)
