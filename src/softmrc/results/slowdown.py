"""How much longer flows took than they would have alone."""

from collections.abc import Sequence
from itertools import groupby
from statistics import fmean

from softmrc.results.percentiles import percentile
from softmrc.results.records import FlowRecord
from softmrc.results.result import Slowdown
from softmrc.scenario.design import Design
from softmrc.units import SECOND

_GROUPS = 10


def time_alone(design: Design, flow: FlowRecord) -> int:
    """The first packet's round trip, and the time of all further bytes, headers included, spread over the planes."""
    topology, pmtu = design.topology, design.scenario.transport.pmtu
    headers = design.full_size - pmtu
    first = min(flow.size, pmtu) + headers
    further = max((flow.size + headers * -(-flow.size // pmtu)) // topology.planes - first, 0)
    tiers = range(topology.top_tier(flow.source, flow.destination) + 1)
    rate = min(topology.rates[tier] * (1, topology.t0_up, topology.t0_up * topology.t1_up)[tier] for tier in tiers)
    return topology.round_trip(first, design.reply_size, flow.source, flow.destination) + 8 * further * SECOND // rate


def slowdown_by_size(design: Design, flows: Sequence[FlowRecord]) -> list[Slowdown]:
    """In groups of about equal numbers, with each size in just one. The groups do not depend on which flows failed."""
    groups: list[list[FlowRecord]] = []
    before = quota = 0
    for _, same in groupby(sorted(flows, key=lambda flow: flow.size), key=lambda flow: flow.size):
        alike = list(same)
        # By its middle, so that a very common size does not swallow its rare neighbours.
        if (wanted := 1 + _GROUPS * (2 * before + len(alike)) // (2 * len(flows))) > quota:
            groups.append([])
            quota = wanted
        groups[-1] += alike
        before += len(alike)
    return [summary for group in groups if (summary := _summarise(design, group))]


def _summarise(design: Design, flows: list[FlowRecord]) -> Slowdown | None:
    ratios = sorted(time / time_alone(design, flow) for flow in flows if (time := flow.duration) is not None)
    if not ratios:
        return None
    figures = {f"p{percent}": round(percentile(ratios, percent), 4) for percent in (50, 95, 99)}
    return Slowdown(
        min_size=flows[0].size, max_size=flows[-1].size, flows=len(ratios), mean=round(fmean(ratios), 4), **figures
    )
