"""A sweep on MPI ranks. The first hands out the runs, and every rank, itself included, does one at a time."""

from softmrc.engines.packet.parallel.mpi import MpiRanks
from softmrc.scenario.scenario import Scenario
from softmrc.studies.sweep.pool import Outcome, ProcessPool

_POLL_SECONDS = 0.02


class RankPool(ProcessPool):
    """The first rank's. The others call `assist`."""

    def __init__(self, ranks: MpiRanks) -> None:
        super().__init__(1, may_fork=False)
        self._world = ranks.world
        self._others = range(1, ranks.size)
        self._idle = list(self._others)

    @property
    def has_room(self) -> bool:
        return super().has_room or bool(self._idle)

    def start(self, name: str, scenario: Scenario) -> None:
        if self._idle:
            self._world.send((name, scenario), self._idle.pop())
        else:
            super().start(name, scenario)

    def poll(self, seconds: float) -> list[Outcome]:
        outcomes = super().poll(min(seconds, _POLL_SECONDS))
        while self._world.iprobe():
            rank, outcome = self._world.recv()
            self._idle.append(rank)
            outcomes.append(outcome)
        return outcomes

    def close(self) -> None:
        super().close()
        for rank in self._others:
            self._world.send(None, rank)
        # A result that is on its way has to be taken, or its sender would wait for ever.
        for rank in self._others:
            while self._world.recv(source=rank) is not None:
                pass


def assist(ranks: MpiRanks) -> None:
    """It polls and sleeps, because a rank that waits in MPI spins on the core that its run needs."""
    pool = ProcessPool(1, may_fork=False)
    try:
        while True:
            for outcome in pool.poll(_POLL_SECONDS):
                ranks.world.send((ranks.rank, outcome), 0)
            if ranks.world.iprobe(0):
                task = ranks.world.recv(source=0)
                if task is None:
                    ranks.world.send(None, 0)
                    return
                pool.start(*task)
    finally:
        pool.close()
