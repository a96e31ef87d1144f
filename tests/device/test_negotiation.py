"""What two QPs agree at set-up, and what the controller shows of their EVs."""

import pytest

from softmrc import InputError
from softmrc.device.verbs import controller
from softmrc.verbs import CongestionProfile, EvProfile, EvState, QpAttributes, QpState

from support.devices import Stepped, join


def test_each_end_keeps_to_its_peers_limits_and_to_the_smaller_pmtu(devices):
    near, far = QpAttributes(mpr=3, max_wimm=5, pmtu=512), QpAttributes(mpr=7, max_wimm=9, pmtu=2048)
    pair = Stepped(devices, attributes=near, far_attributes=far)
    pair.write()
    agreed = [end.qp._connected.engine.context.settings for end in (pair.near, pair.far)]
    assert [(one.mpr, one.max_wimm, one.mpr_dest, one.max_wimm_dest, one.pmtu) for one in agreed] == [
        (7, 9, 3, 5, 512),
        (3, 5, 7, 9, 512),
    ]


def test_dynamic_mpr_stays_off_if_only_one_end_has_it(devices):
    near, far = devices.pair(attributes=QpAttributes(dynamic_mpr=True), far_attributes=QpAttributes())
    for end, dynamic in ((near, True), (far, False)):
        with pytest.raises(InputError, match="both QPs have dynamic_mpr"):
            end.qp.modify(QpState.RTS, QpAttributes(dynamic_mpr=dynamic, mpr=1))


def test_16_qps_each_take_an_mpr_of_8_and_32_immediates(devices):
    pair = Stepped(devices)
    for _ in range(16):
        near, far = join(pair.near, pair.far, QpAttributes(mpr=8, max_wimm=32))
        for imm in range(32):
            far.qp.post_receive()
            near.qp.post_write(b"", None, imm=imm, signaled=False)
    completions = pair.until(lambda done: len(done) == 16 * 32)
    assert len({(done.check().qp, done.imm) for done in completions}) == 16 * 32


@pytest.mark.parametrize(("profile", "at_once"), [(("nscc", {"max_window": 0.001}), 1), (("none",), 16)])
def test_a_congestion_profile_names_its_algorithm_and_settings_or_none(devices, profile, at_once):
    near = Stepped(devices, attributes=QpAttributes(congestion_profile=CongestionProfile(*profile))).near
    near.qp.post_write(bytes(16 * 4096), near.remote)
    assert sum(near.totals("bytes_sent")) == at_once * 4096


def test_a_full_queue_of_ev_events_drops_the_rest_and_counts_them(devices, monkeypatch):
    monkeypatch.setattr(controller, "_EVENTS_KEPT", 1)
    attributes = QpAttributes(ev_profile=EvProfile(policy="published"))
    pair = Stepped(devices, planes=2, faults="target=plane1,kind=blackhole", attributes=attributes)
    pair.write()
    assert [(event.state, event.dropped) for event in pair.near.controller.poll_events()] == [(EvState.ASSUMED_BAD, 0)]
    pair.near.device.heal(1)
    pair.wait(0.9)
    assert [(event.state, event.dropped) for event in pair.near.controller.poll_events()] == [(EvState.GOOD, 3)]


def test_a_qp_that_is_closed_in_mid_write_sends_no_more(devices):
    pair = Stepped(devices)  # whose first QP keeps the way to the peer open
    near, _ = join(pair.near, pair.far, QpAttributes(congestion_profile=CongestionProfile("none")))
    near.qp.post_write(bytes(1 << 20), near.remote)
    near.qp.close()
    sent = sum(near.totals("bytes_sent"))
    assert pair.wait(0.01) == []
    assert 0 < sent == sum(near.totals("bytes_sent")) < 1 << 20
