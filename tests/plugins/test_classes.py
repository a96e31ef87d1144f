"""How a full queue treats each class of packet, as the NIC behind it sees it."""

from softmrc.engines.observer import Observer
from softmrc.engines.packet.run import run_here
from softmrc.protocol import codes
from softmrc.protocol.packet import is_write
from softmrc.transports.mrc.design import MrcDesign

from support.runs import flow, scenario


def test_replies_and_trimmed_headers_pass_a_full_queue_and_no_reply_is_trimmed_or_marked():
    jobs = [{"pattern": "incast", "size": "256KiB", "to": 0}, flow(4096, dst=1, start="10us")]
    design = MrcDesign(scenario(jobs, gpus=8, fabric={"planes": 1, "last_hop_ecn": True}))
    sent_at, trips, replies = {}, {"whole": [], "trimmed": [], "reply": []}, set()

    def tap(packet, now, leaves):
        if packet.destination != 0 or packet.opcode == codes.PROBE:
            return
        name = (packet.source, packet.opcode, packet.psn)
        if leaves:
            sent_at[name] = now
        elif is_write(packet.opcode):
            trips["trimmed" if packet.dscp >= codes.DSCP_TRIMMED else "whole"].append(now - sent_at[name])
        else:
            trips["reply"].append(now - sent_at[name])
            replies.add((packet.dscp, packet.marked))

    design.taps = dict.fromkeys(range(8), tap)
    assert run_here(design, Observer()).result.packets.ecn_marked > 0
    usual = {kind: sorted(times)[len(times) // 2] for kind, times in trips.items()}
    assert max(usual["trimmed"], usual["reply"]) < 0.7 * usual["whole"]
    assert replies == {(codes.DSCP_CONTROL, False)}
