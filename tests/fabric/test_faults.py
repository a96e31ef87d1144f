"""The look-ups that keep many faults cheap give what asking each fault would."""

import random
from itertools import product

from softmrc.fabric.fault_spec import FaultSpec
from softmrc.fabric.faults import LinkFaults
from softmrc.fabric.targets import Target, TargetIndex
from softmrc.fabric.topology import GPU, Element, Link
from softmrc.protocol.randomness import RandomStream

NS = 1000
KINDS = [
    {"kind": "down"},
    {"kind": "blackhole"},
    {"kind": "slow", "factor": 0.5},
    {"kind": "slow", "factor": 0.2},
    {"kind": "flap", "period": "1us", "down_for": "300ns"},
    {"kind": "reboot", "down_for": "100ns"},
]


def test_many_faults_on_a_link_act_as_each_does_in_any_order_of_asking():
    draw = random.Random(1)
    faults = []
    for _ in range(60):
        times = {"at": f"{draw.randrange(1000)}00ns", "duration": f"{draw.choice([1, 5, 20, 100])}00ns"}
        faults.append(FaultSpec(target="plane0", **times, **draw.choice(KINDS)).schedule())
    link = LinkFaults(faults, RandomStream(1))
    times = [step * 100 * NS + offset for step, offset in product(range(1150), (0, 1, 100 * NS - 1))]
    for time in [*times, *reversed(times), *draw.sample(times, 500)]:
        active = [fault for fault in faults if fault.is_active(time)]
        assert link.is_down(time) == any(fault.is_down(time) for fault in faults)
        assert link.next_link_change(time, 0) == min(fault.next_link_change(time) for fault in faults)
        assert link.rate_factor(time) == min((fault.factor for fault in active), default=1)
        assert link.culprit(time) is next((each for each in active if each.is_down(time) or each.probability), None)


def test_the_index_finds_the_targets_that_touch_a_link_in_their_order():
    forms = ["plane{}", "plane{}/t0-{}", "plane{}/t1-{}", "plane{}/t0-{}:t1-{}", "plane{}/t2-{}:t1-{}", "gpu{}/port{}"]
    names = [form.format(*numbers) for numbers in product("01*", repeat=3) for form in forms]
    entries = [(Target.parse(name), place) for place, name in enumerate(names)]
    index = TargetIndex(entries)
    for plane, tier, lower, upper in product(range(3), (GPU, 0, 1), range(3), range(3)):
        ends = Element(tier, lower), Element(tier + 1, upper)
        for link in (Link(plane, *ends), Link(plane, *reversed(ends))):
            assert index.touching(link) == [entry for entry in entries if entry[0].touches(link)]
