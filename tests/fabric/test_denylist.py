import pytest

from softmrc.errors import InputError, NewerFormatError
from softmrc.fabric.denylist import load_denylist, write_denylist
from softmrc.fabric.spec import FabricSpec
from softmrc.fabric.targets import Target
from softmrc.fabric.topology import GPU, Element, Link

TOPOLOGY = FabricSpec(gpus=8, planes=4, t0_down=2, t0_up=2).topology()


def load(tmp_path, text, topology=None):
    (tmp_path / "deny.txt").write_text(text)
    return load_denylist(tmp_path / "deny.txt", topology)


def all_links():
    for plane in range(TOPOLOGY.planes):
        for tier in (GPU, 0):
            for number in range(TOPOLOGY.count(tier)):
                for upper in TOPOLOGY.above(Element(tier, number)):
                    yield Link(plane, Element(tier, number), Element(tier + 1, upper))


@pytest.mark.parametrize(
    ("text", "count"),
    [("plane0/t0-2:t1-1", 1), ("gpu5/port*", 4), ("plane1/t1-0", 4), ("plane*/t0-1", 16), ("plane3", 16), ("", 0)],
)
def test_a_target_denies_its_links_in_both_directions(tmp_path, text, count):
    denylist = load(tmp_path, text)
    denied = [link for link in all_links() if denylist.denies(link)]
    assert len(denied) == count
    assert all(denylist.denies(Link(plane, upper, lower)) for plane, lower, upper in denied)


def test_what_is_written_is_read_back(tmp_path):
    targets = (Target.parse("gpu1/port2"), Target.parse("plane0/t1-1"))
    write_denylist(tmp_path / "deny.txt", dict.fromkeys(targets, "loses 2%"))
    assert load_denylist(tmp_path / "deny.txt").targets == targets


def test_a_list_edited_by_hand_is_understood(tmp_path):
    denylist = load(tmp_path, '\ufeffFormat 1\r\n\r\n  Plane0 / T1-1, "gpu1/port2" # bad optic\r\nplane0/t1-1')
    assert [str(target) for target in denylist.targets] == ["plane0/t1-1", "gpu1/port2"]


def test_a_bad_list_is_refused_by_line(tmp_path):
    with pytest.raises(InputError, match="line 2: 'spine3' names no part"):
        load(tmp_path, "plane0\nspine3")
    with pytest.raises(InputError, match="line 1: 'plane4' matches nothing"):
        load(tmp_path, "plane4", TOPOLOGY)
    with pytest.raises(NewerFormatError, match="format 2"):
        load(tmp_path, "format = 2\nsomething new")
