"""The ranks of a run, under MPI."""

import os
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import TYPE_CHECKING, TypeVar

from softmrc.errors import InputError
from softmrc.interpreted import engine_mode
from softmrc.version import VERSION

if TYPE_CHECKING:
    from softmrc.engines.packet.ranks import RoundMessage

_Item = TypeVar("_Item")
# How many processes were started, according to Open MPI, MPICH and its relatives, and srun
_SIZE_VARIABLES = ("OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS")
_RANK_VARIABLES = ("OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMIX_RANK", "SLURM_PROCID")
_INSTALL = "install the mpi extra, with `pip install 'softmrc[mpi]'`, or `pip install '.[mpi]'` in a clone"


def was_launched() -> bool:
    """Whether this may be one of several processes that mpiexec or srun started."""
    size = _launched_size()
    return size > 1 if size else "PMIX_RANK" in os.environ or "PMI_PORT" in os.environ


def is_spokesman() -> bool:
    """Whether this process should say what all of them would."""
    return not was_launched() or next((os.environ[name] for name in _RANK_VARIABLES if name in os.environ), "0") == "0"


def require_mpi4py(purpose: str) -> None:
    if find_spec("mpi4py") is None:
        raise InputError(f"{purpose} needs MPI; {_INSTALL}")


def _launched_size() -> int:
    return next((int(size) for name in _SIZE_VARIABLES if (size := os.environ.get(name, "")).isdecimal()), 0)


class MpiRanks:
    """All the ranks that were started together. `neighbours` of them are on this machine."""

    def __init__(self) -> None:
        require_mpi4py("a run on several processes")
        try:
            from mpi4py import MPI
        except (ImportError, RuntimeError) as error:
            raise InputError(f"mpi4py cannot load MPI ({str(error).splitlines()[0]}); {_INSTALL}") from None
        self.world = MPI.COMM_WORLD
        self.rank = self.world.Get_rank()
        self.size = self.world.Get_size()
        self.neighbours = self.world.Split_type(MPI.COMM_TYPE_SHARED).Get_size()
        if self.size == 1 < _launched_size():
            raise InputError(
                f"{_launched_size()} processes were started, but mpi4py's library ({MPI.get_vendor()[0]}) finds each "
                "alone; start them with that library's own mpiexec, or with an srun --mpi=... that it supports"
            )
        # Packets pass between ranks as they lie in memory.
        builds = set(self.share(f"{VERSION} ({engine_mode()}, {sys.byteorder}-endian)"))
        if len(builds) > 1:
            raise InputError(f"every rank must run the same softmrc, but there are {' and '.join(sorted(builds))}")

    def share(self, item: _Item) -> list[_Item]:
        return self.world.allgather(item)

    def collect(self, item: _Item) -> list[_Item] | None:
        return self.world.gather(item)

    def exchange(self, messages: list["RoundMessage"]) -> list["RoundMessage"]:
        """Batches are large, so they follow the messages as they are, and are not pickled."""
        sending = [
            self.world.Isend(data, rank) for rank, message in enumerate(messages) for *_, data in message.batches
        ]
        labels = [
            (message._replace(batches=[]), [(zone, due, len(data)) for zone, due, data in message.batches])
            for message in messages
        ]
        received = []
        for rank, (message, batches) in enumerate(self.world.alltoall(labels)):
            for zone, due, size in batches:
                data = bytearray(size)
                self.world.Recv(data, rank)
                message.batches.append((zone, due, data))
            received.append(message)
        for request in sending:
            request.Wait()
        return received

    @contextmanager
    def failing_together(self) -> Iterator[None]:
        """Bad input on any rank is raised on all. Any other failure ends them, or they would wait for ever."""
        problem = None
        try:
            yield
        except InputError as error:
            problem = str(error)
        except BaseException as error:
            if not isinstance(error, KeyboardInterrupt):
                text = "ran out of memory" if isinstance(error, MemoryError) else f"failed:\n{traceback.format_exc()}"
                print(f"error: rank {self.rank} {text}", file=sys.stderr, flush=True)
            self.world.Abort(130 if isinstance(error, KeyboardInterrupt) else 1)
        problems = self.share(problem)
        for rank, found in enumerate(problems):
            if found is not None:
                raise InputError(found if len(set(problems)) == 1 else f"on rank {rank}: {found}")
