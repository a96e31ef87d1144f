"""The device on the lab's fabric. benchmarks/lab.py has the rates."""

import filecmp
import json
from contextlib import closing
from itertools import count

import pytest

from softmrc import verbs
from softmrc.lab import dataplane, faults, namespaces
from softmrc.lab.running import Lab

from support.devices import Devices, join, pattern
from support.labs import needs_lab, own_lab
from support.transfers import PATIENCE, Processes, make_file, summary, wait_until

pytestmark = needs_lab
SIZE = 1 << 20


@pytest.fixture(scope="module")
def shared():
    # Slow enough that the links set the pace, even on a busy machine
    with own_lab("planes=4", "link_rate=50M") as lab:
        yield lab


class Stage:
    def __init__(self, lab, devices, processes):
        self.lab, self._running, self._devices, self._processes = lab, Lab.find(lab.name), devices, processes
        self._seeds = count()

    def end(self, gpu):
        with namespaces.entered(self.lab.handle.namespace(f"gpu{gpu}")):
            return self._devices.end(SIZE, host_file=self.lab.handle.host_file(f"gpu{gpu}"))

    def start(self, gpu, *arguments):
        return self._processes.start(*arguments, prefix=self.lab.on(f"gpu{gpu}"))

    def fault(self, target, kind, **keys):
        faults.inject(self._running, faults.make_table(target, kind, keys))

    def heal(self):
        faults.heal(self._running, "plane*")

    def counted(self, counter, node=None):
        ports = [port for port in self._running.network.ports.values() if node in (None, port.node)]
        return sum(getattr(counters, counter) for counters in dataplane.read_counters(self.lab.handle, ports).values())

    def write(self, *pairs, meanwhile=lambda: None):
        """Fills each far end's memory, all at once, and checks it."""
        contents = [pattern(SIZE, next(self._seeds)) for _ in pairs]
        for (near, _), data in zip(pairs, contents, strict=True):
            near.qp.post_write(data, near.remote)
        meanwhile()
        for (near, far), data in zip(pairs, contents, strict=True):
            near.cq.wait(PATIENCE).check()
            assert far.memory == data

    def carries_data(self, node, pair):
        before = self.counted("bytes", node)
        self.write(pair)
        return self.counted("bytes", node) - before > SIZE // 32


@pytest.fixture
def stage(shared):
    with Devices() as devices, closing(Processes()) as processes:
        made = Stage(shared, devices, processes)
        yield made
        made.heal()


def test_a_file_gets_round_a_black_holed_t1(stage, tmp_path):
    stage.fault("plane0/t1-1", "blackhole")
    original, copy = make_file(tmp_path / "original", 4 * SIZE), tmp_path / "copy"
    receiver = stage.start(3, "recv", copy, "--listen", "gpu3:7000")
    assert b"Waiting" in receiver.stderr.readline()
    sent = summary(stage.start(0, "send", original, "gpu3:7000"))
    summary(receiver)
    assert filecmp.cmp(original, copy, shallow=False)
    assert [plane["address"] for plane in sent["planes"]] == ["fd00::3", *(f"fd00:0:{n}::3" for n in (1, 2, 3))]
    assert all(plane["bytes"] for plane in sent["planes"])
    assert 0 < sent["packets"]["dropped"] < sent["packets"]["data"] / 16, "half of what its share would be"


def test_neither_end_of_perf_uses_a_link_that_the_mapper_has_denied(stage, tmp_path):
    link, denylist = "plane1/t0-1:t1-0", tmp_path / "deny.txt"
    stage.fault(link, "loss", probability=0.2)
    found = json.loads(stage.lab.mrc("map", "--json", "--probes=100", "--denylist-out", denylist).stdout)
    assert [suspect["target"] for suspect in found["suspects"]] == [link]
    before = stage.counted("lost"), stage.counted("packets", "plane1-t1-0")
    by_the_other_t1 = stage.counted("bytes", "plane1-t1-1")
    # The server writes too, and has no list of its own.
    both_ways = ("perf", "write-bw", "-b", "-n", 20)
    server = stage.start(3, *both_ways)
    assert b"Waiting" in server.stderr.readline()
    results = summary(stage.start(0, *both_ways, "gpu3", "--denylist", denylist))["results"]
    summary(server)
    assert (results["MsgSize"], results["n_iterations"]) == (65536, 20)
    assert stage.counted("bytes", "plane1-t1-1") - by_the_other_t1 > 2 * 65536
    assert (stage.counted("lost"), stage.counted("packets", "plane1-t1-0")) == before


@pytest.mark.parametrize("gpu", [0, 3])
def test_a_write_outlives_a_port_and_the_port_is_used_again(stage, gpu):
    near, far = pair = join(stage.end(0), stage.end(3))
    stage.write(pair, meanwhile=lambda: stage.fault(f"gpu{gpu}/port2", "down"))
    assert (near if gpu == 0 else far).device.next_event(PATIENCE) == verbs.Event(verbs.EventKind.PORT_DOWN, plane=2)
    stage.write(pair)
    before = near.totals("bytes_sent")
    stage.write(pair)
    assert [now > then for now, then in zip(near.totals("bytes_sent"), before, strict=True)] == [1, 1, 0, 1]
    stage.heal()
    wait_until(lambda: stage.carries_data("plane2-t1-0", pair))


def test_a_rebooted_t1_carries_data_again(stage):
    near, _ = pair = join(stage.end(0), stage.end(3))
    assert stage.carries_data("plane0-t1-1", pair)
    # Its tables come back only when it is healed, so that a slow machine cannot miss the reboot.
    stage.write(pair, meanwhile=lambda: stage.fault("plane0/t1-1", "reboot", down_for="50ms", duration="1000s"))
    assert not stage.carries_data("plane0-t1-1", pair)
    assert near.states()[verbs.Ev(0, 1)] is verbs.EvState.ASSUMED_BAD
    stage.heal()
    wait_until(lambda: stage.carries_data("plane0-t1-1", pair))


def test_an_incast_is_trimmed_by_the_switches_and_repaired_by_nacks(stage):
    pairs = [join(stage.end(gpu), stage.end(3)) for gpu in range(3)]
    trimmed, dropped = stage.counted("trimmed"), stage.counted("dropped")

    def refused():
        stage.write(*pairs)
        return sum(sum(near.totals("trimmed")) for near, _ in pairs)

    wait_until(refused)
    assert refused() <= stage.counted("trimmed") - trimmed
    assert stage.counted("dropped") == dropped
