"""From counts that are written out here, with no fabric behind them."""

import pytest

from softmrc.fabric.targets import Target
from softmrc.mapper.localiser import Suspect, localise
from softmrc.mapper.probes import ProbeCounts, ProbePath
from softmrc.mapper.watch import SuspectTracker

# Three T0s of two GPUs, and three T1s
LOOPS = [ProbePath(0, gpu, (gpu // 2,)) for gpu in range(6)]
LOOPS += [ProbePath(0, 2 * t0 + t1 % 2, (t0, t1)) for t0 in range(3) for t1 in range(3)]


def found(share_returned, sent=10_000):
    counts = {path: ProbeCounts(sent, round(sent * share_returned(path))) for path in LOOPS}
    return {str(suspect.target): suspect.loss for suspect in localise(counts)}


@pytest.mark.parametrize(
    ("share_returned", "expected"),
    [
        (lambda path: 1, {}),
        (lambda path: 0.9999, {}),
        (lambda path: 0, {"plane0": 1}),
        (lambda path: path.switches[0] != 1, {"plane0/t0-1": 1}),
        (lambda path: path.switches[1:] != (2,), {"plane0/t1-2": 1}),
        (lambda path: path.gpu != 3, {"gpu3/port0": 1}),
        (lambda path: 0.98**2 if path.switches == (1, 2) else 1, {"plane0/t0-1:t1-2": 0.02}),
        (lambda path: 0.9 ** (2 * len(path.switches) - 1), {"plane0": 0.1}),
        (lambda path: 0.9 ** len(path.switches) if path.switches[0] == 0 else 1, {"plane0/t0-0": 0.1}),
        # Out for a third of the time: a probe that passes twice is at no greater risk.
        (lambda path: 2 / 3 if path.switches[0] == 0 else 1, {"plane0/t0-0": 1 / 3}),
        # Two of a T1's three links are not the T1.
        (lambda path: path.switches not in ((0, 1), (2, 1)), {"plane0/t0-0:t1-1": 1, "plane0/t0-2:t1-1": 1}),
        # A link behind a lossy NIC link is charged only with its own loss.
        (
            lambda path: (0.81 if path.gpu == 0 else 1) * (0.95**2 if path.switches == (0, 2) else 1),
            {"gpu0/port0": 0.1, "plane0/t0-0:t1-2": 0.05},
        ),
    ],
)
def test_the_fewest_parts_are_named(share_returned, expected):
    assert found(share_returned) == pytest.approx(expected, rel=0.02)


def test_of_two_equal_explanations_the_smaller_is_named():
    counts = {ProbePath(2, 0, (0,)): ProbeCounts(100, 100), ProbePath(2, 0, (0, 0)): ProbeCounts(100, 0)}
    assert [str(suspect.target) for suspect in localise(counts)] == ["plane2/t0-0:t1-0"]


def test_a_watch_tells_only_of_changes_and_is_slow_to_forgive():
    link, tracker = Target.parse("gpu0/port0"), SuspectTracker()
    rounds = [[0.02], [0.022], [], [0.02], [0.5], [], [], []]
    changes = [tracker.update([Suspect(link, loss) for loss in losses]) for losses in rounds]
    assert [len(each.found) for each in changes] == [1, 0, 0, 0, 1, 0, 0, 0]
    assert [len(each.cleared) for each in changes] == [0, 0, 0, 0, 0, 0, 1, 0]
    assert tracker.suspects == []
