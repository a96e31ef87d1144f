import pytest

from softmrc import InputError
from softmrc.fabric.readers.htsim import read_topology

from support.runs import EXAMPLES

TOPO = (EXAMPLES / "leaf-spine.topo").read_text()


def test_a_topology_keeps_each_tiers_own_figures(saved):
    text = TOPO.removesuffix("Radix_Down 4\n").replace("Radix_Up 4", "Radix_Up 4\nQueue_Up 9")
    spine = "Tier 1\nDownlink_speed_Gbps 400\nDownlink_Latency_ns 70\nSwitch_Latency_ns 5\nRadix_Down 8\nBundle 2"
    fabric, notes = read_topology(saved(text.partition("Tier 1")[0] + spine))
    assert fabric == {"gpus": 16, "planes": 1, "t0_down": 4, "t0_up": 4} | {
        "link_rate": "200G",
        "link_latency": "600ns",
        "switch_latency": "0ns",
        "uplink_rate": "400G",
        "uplink_latency": "70ns",
        "t1_latency": "5ns",
    }
    assert "Queue_Up are ignored" in notes[0]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("Tiers 2", "Tiers 4", "line 3: Tiers is 4, but a fabric has two or three"),
        ("Radix_Up 4", "Radix_Upp 4", "line 10: .*did you mean 'Radix_Up'"),
        ("Radix_Up 4", "", "Tier 0 has no line 'Radix_Up N'"),
        ("Radix_Up 4", "Radix_Up 4\nRadix_Up 4", "line 11: .*repeats"),
        ("Radix_Up 4", "Radix_Up 4\nOversubscribed 2", "line 11: Oversubscribed is 2, but"),
        ("Gbps 200", "Gbps 200G", "line 7: Downlink_speed_Gbps takes one number with no unit"),
        ("ns 600", "ns 0", "line 8: Downlink_Latency_ns must be above 0"),
        ("16", "32", "line 15: Radix_Down is 4, but the leaves need 8"),
    ],
)
def test_a_malformed_topology_is_refused_by_line(saved, old, new, message):
    with pytest.raises(InputError, match=message):
        read_topology(saved(TOPO.replace(old, new)))
