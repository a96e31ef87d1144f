"""MRC against RoCE: collectives on cluster C, and incast and permutation on cluster D."""

from collections.abc import Iterator
from math import inf
from statistics import fmean

from softmrc.studies.reproduce.finding import MRC, Finding, Table, fault, flows, goodputs, roce, run

_ONE_PLANE: Table = {"planes": 1, "link_rate": "400G"}
# A real run lasts far longer than a timeout of 268 ms. These are shorter, so the timeout is too: 1 ms.
_SHORT_TIMEOUT = 8
_LINE_RATE = 400 * 4096 / 4178
_HASHINGS = range(1, 7)  # seeds
_INCAST_SENDERS = range(4, 11)


def _bus_bandwidth(pattern: str, size: str, transport: Table, loss: float = 0, gpus: str | None = None) -> float:
    """0 if it fails. Loss is at every receiving NIC, and here also on what the NICs send."""
    job = {"pattern": pattern, "size": size} | ({"gpus": gpus} if gpus else {})
    faults = [fault("gpu*/port*", "loss", probability=loss / 2)] * bool(loss)
    is_roce = transport.get("kind") == "roce"
    transport = transport | {"timeout": _SHORT_TIMEOUT} if is_roce else transport
    return run("c", transport, [job], *faults, **(_ONE_PLANE if is_roce else {})).result.jobs[0].busbw_GBps or 0.0


def fig16() -> Iterator[Finding]:
    """Each hop of the ring crosses a T1, or hashes could not collide."""
    across = ",".join(str(rank % 4 * 16 + rank // 4) for rank in range(64))

    def ring(transport: Table, loss: float = 0) -> float:
        return _bus_bandwidth("all-reduce", "32MiB", transport, loss, across)

    mrc, many = ring(MRC), ring(roce(16))
    yield Finding("fig16/roce-1qp", "RoCE with 1 QP, % of MRC", 50, 25, 65, False, 100 * ring(roce()) / mrc)
    yield Finding("fig16/roce-16qp", "RoCE with 16 QPs, % of MRC", "less", 50, 100, False, 100 * many / mrc)
    lossy = 100 * ring(MRC, 0.001) / mrc
    yield Finding("fig16/mrc-0.1%", "MRC at 0.1% loss, % of without", "little effect", 85, inf, False, lossy)
    yield Finding("fig16/mrc-1%", "MRC at 1% loss, % of without", 33, 20, 50, False, 100 * ring(MRC, 0.01) / mrc)
    for loss, words, most in ((0.001, "poor", 60), (0.01, "close to unusable", 15)):
        share = 100 * ring(roce(16), loss) / many
        what = f"RoCE at {loss:.1%} loss, % of without"
        yield Finding(f"fig16/roce-{100 * loss:g}%", what, words, 0, most, False, share)


def fig17() -> Iterator[Finding]:
    def exchange(transport: Table, size: str = "64MiB", loss: float = 0) -> float:
        return _bus_bandwidth("all-to-all", size, transport, loss)

    one = exchange(roce())
    yield Finding("fig17/ahead", "RoCE with 1 QP, % of MRC", "less", 0, 100, False, 100 * one / exchange(MRC))
    yield Finding("fig17/qps", "RoCE with 16 QPs, % of 1 QP", "no help", 70, 110, False, 100 * exchange(roce(16)) / one)
    lossy = 100 * exchange(roce(), loss=0.001) / one
    yield Finding("fig17/roce-0.1%", "RoCE at 0.1% loss, % of without", "barely affected", 80, inf, False, lossy)
    small = 100 * exchange(roce(), "4MiB", 0.01) / exchange(MRC, "4MiB", 0.01)
    yield Finding("fig17/small", "Small, at 1% loss: RoCE, % of MRC", "very poor", 0, 50, False, small)


def fig18() -> Iterator[Finding]:
    """The victim's sender shares a rack, and so uplinks, with senders of the incast."""

    def incast(transport: Table, seed: int) -> tuple[float, list[float]]:
        crowd = flows("256MiB", *((sender, 0) for sender in _INCAST_SENDERS)) | {"name": "incast"}
        victim = flows("128MiB", (11, 1), start="10ms") | {"name": "victim"}
        outcome = run("d", transport, [crowd, victim], seed=seed)
        return goodputs(outcome, "victim")[0], goodputs(outcome, "incast")

    def mean_victim(transport: Table) -> float:
        return fmean(incast(transport, seed)[0] for seed in _HASHINGS)

    alone = goodputs(run("d", MRC, [flows("128MiB", (11, 1))]))[0]
    runs = [incast(MRC, seed) for seed in _HASHINGS]
    kept = 100 * fmean(victim for victim, _ in runs) / alone
    yield Finding("fig18/mrc-victim", "MRC's victim, % of its rate alone", "unaffected", 95, inf, True, kept)
    fair = 100 * fmean(min(shares) / max(shares) for _, shares in runs)
    what = "MRC's slowest incast flow, % of its fastest"
    yield Finding("fig18/mrc-shares", what, "almost equal", 90, inf, True, fair)
    paced = 100 * mean_victim(roce()) / _LINE_RATE
    yield Finding("fig18/dcqcn-victim", "DCQCN's victim, % of line rate", 75, 50, 95, False, paced)
    paused = mean_victim(roce(congestion="none"))
    yield Finding("fig18/pfc-victim", "With PFC alone, Gb/s", "30 to 100", 30, 100, False, paused)


def fig_a2() -> Iterator[Finding]:
    job = [flows("64MiB", *((gpu, gpu + 8) for gpu in range(8)))]
    yield Finding("figA2/mrc", "MRC's slowest flow, Gb/s", 390, 378, 400, True, min(goodputs(run("d", MRC, job))))
    rates = [rate for seed in range(1, 9) for rate in goodputs(run("d", roce(congestion="none"), job, seed=seed))]
    on_a_fraction = [any(abs(rate * n / _LINE_RATE - 1) < 0.05 for n in (1, 2, 3, 4)) for rate in rates]
    what = "RoCE's flows at 1, 1/2, 1/3 or 1/4 of line rate, %"
    yield Finding("figA2/roce", what, "1, 1/2 or 1/3", 90, 100, True, 100 * fmean(on_a_fraction))
