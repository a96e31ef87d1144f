"""Two devices write to each other under changing faults, with every byte checked: device.py [MINUTES] [SEED]."""

import random
import sys
import time
from pathlib import Path

from softmrc import verbs

sys.path.insert(0, str(Path(__file__).parents[1]))
from support.devices import Devices, join

SIZE = 2 << 20
QPS = 4
MOST_GROWTH = 4 << 20
ON_ONE_PLANE = [
    "kind=blackhole",
    "kind=down",
    "kind=slow,rate=10M",
    "kind=delay,delay=3ms",
    "kind=loss,probability=0.5",
]
ON_ONE_PLANE += ["kind=flap,down_for=20ms,period=70ms", "kind=reboot,down_for=50ms,duration=200ms"]
ON_ALL = [f"kind={kind},probability=0.03" for kind in ("loss", "reorder", "duplicate", "corrupt", "trim", "mark")]
ON_ALL += ["kind=blackhole,duration=300ms", "kind=down,duration=100ms"]


def resident_bytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * 4096


def change_faults(dice, end):
    """Up to three planes at each end, so two always work."""
    end.device.heal()
    for plane in dice.sample(range(8), dice.randrange(4)):
        end.device.inject(f"target=plane{plane},{dice.choice(ON_ONE_PLANE)}")
    for fault in dice.sample(ON_ALL, dice.randrange(3)):
        end.device.inject(f"{fault},seed={dice.randrange(1 << 30)}")


def exchange(dice, ends, pairs, noise):
    """Each QP writes a random part of its own stretch of the peer's memory. Returns the bytes written."""
    expected, total = [bytearray(end.memory) for end in ends], 0
    for number, pair in enumerate(pairs):
        for side, qp in enumerate(pair):
            length = min(int(2 ** dice.uniform(0, 20)), SIZE // QPS)
            offset = number * SIZE // QPS + dice.randint(0, SIZE // QPS - length)
            data = memoryview(noise)[dice.randrange(SIZE) :][:length]
            expected[1 - side][offset : offset + length] = data
            pair[1 - side].post_receive()
            qp.post_write(data, ends[side].remote, offset, imm=length)
            total += length
    for end, memory in zip(ends, expected, strict=True):
        for _ in range(2 * QPS):
            done = end.cq.wait(60).check()
            assert not done.received or done.imm == done.length
        assert end.memory == memory
    return total


def soak(minutes, seed):
    dice = random.Random(seed)
    noise = dice.randbytes(2 * SIZE)
    with Devices() as devices:
        ends = devices.end(SIZE), devices.end(SIZE)

        def connect():
            return [end.qp for end in join(*ends, verbs.QpAttributes(give_up=30))]

        pairs = [connect() for _ in range(QPS)]
        elapsed = change_at = total = changes = 0
        sizes = []
        while elapsed < 60 * minutes:
            began = time.monotonic()
            if elapsed >= change_at:
                change_at, changes = elapsed + dice.uniform(0.1, 1.5), changes + 1
                change_faults(dice, dice.choice(ends))
                if changes % 10 == 0:
                    for qp in pairs.pop(0):
                        qp.close()
                    pairs.append(connect())
                for end in ends:
                    end.events()
                    end.controller.poll_events()
            total += exchange(dice, ends, pairs, noise)
            time.sleep(dice.choice([0, 0, 0.001, 0.1]))
            elapsed += min(time.monotonic() - began, 2)  # time for which the process was stopped does not count
            if elapsed >= 60 * (len(sizes) + 1):
                sizes.append(resident_bytes())
                lost = sum(sum(end.totals("lost")) for end in ends)
                figures = f"{total / 1e9:.1f} GB checked, {changes} changes of faults, {lost:,} packets lost"
                print(f"minute {len(sizes)}: {figures}, {sizes[-1] / 2**20:.1f} MiB", flush=True)
        assert len(sizes) < 4 or sizes[-1] - sizes[2] < MOST_GROWTH, "memory grew"


if __name__ == "__main__":
    soak(float(sys.argv[1]) if sys.argv[1:] else 20, int(sys.argv[2]) if sys.argv[2:] else 1)
