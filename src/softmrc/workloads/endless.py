"""Makes flows of a list send without end, as htsim's of size 0 do."""

from collections.abc import Sequence

from softmrc.workloads.model import EndlessFlow, Flow, Trigger
from softmrc.workloads.program import NetworkParameters

# Each keeps this many messages under way. They add up to more than a window, and to little more, as they must drain.
_MESSAGES, _BDPS = 8, 2
_LARGEST_PMTU = 4096


def make_endless(flows: Sequence[Flow], duration: int | None, network: NetworkParameters) -> int:
    """Those of size 0. With no `duration` they stop when the others, which must have no triggers, have ended.

    Returns about how many bytes they will send, if only their NICs hold them back.
    """
    endless, others = [flow for flow in flows if flow.size == 0], [flow for flow in flows if flow.size]
    until: int | Trigger
    if duration is None:
        until = Trigger("the other flows' end", len(others), counts_failures=True)
        for flow in others:
            flow.signals_when_sent = until
        duration = max(flow.start + round(flow.size / network.rate) for flow in others)
    else:
        until = duration
    nics = min(len({flow.source for flow in endless}), len({flow.destination for flow in endless}))
    message = (_BDPS * network.bdp // _MESSAGES // _LARGEST_PMTU + 1) * _LARGEST_PMTU
    total = 0
    for flow in endless:
        expected = round(max(duration - flow.start, 0) * network.rate * nics / len(endless)) + _MESSAGES * message
        flow.size, flow.endless = message, EndlessFlow(_MESSAGES, until, expected)
        total += expected
    return total
