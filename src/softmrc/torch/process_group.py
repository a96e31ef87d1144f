"""The methods that torch.distributed calls. Each checks its arguments, and hands an algorithm to the worker."""

import os
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from datetime import timedelta
from functools import partial
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from softmrc.torch import collectives, point_to_point
from softmrc.torch.arguments import by_rows, evenly, listed, matching, only, place_in
from softmrc.torch.errors import ArgumentError
from softmrc.torch.operation import Algorithm, Operation
from softmrc.torch.reductions import Reduction
from softmrc.torch.rendezvous import Rendezvous
from softmrc.torch.tensors import Parts, checked
from softmrc.torch.work import Work
from softmrc.torch.worker import Worker

NAME = "mrc"
_GRACE = 2.0  # seconds, for sends and receives that nobody waited for


class ProcessGroupMrc(dist.ProcessGroup):
    def __init__(self, options: Any, _backend_options: object = None) -> None:
        super().__init__(options.group_rank, options.group_size)
        self._place, self._count = options.group_rank, options.group_size
        self._timeout: float = options.timeout.total_seconds()
        self._store, self._name, self._description = options.store, options.group_id, ""
        ranks = list(options.global_ranks_in_group) or range(self._count)
        meeting = Rendezvous(options.store, ranks, self._place, self._timeout)
        world = dist.group.WORLD
        self._address: str = world._address if isinstance(world, ProcessGroupMrc) else meeting.own_address()
        with ExitStack() as undo:
            self._worker = Worker.hire(self._address)
            undo.callback(self._worker.release)
            self._team = meeting.connect(self._worker, self._address)
            self._worker.ask(partial(self._worker.adopt, self._team))
            self._closer = undo.pop_all()

    def allreduce(self, tensors: list[Tensor], opts: Any = None) -> Work:
        return self._collective("all_reduce", self._all_reduce(only(tensors), opts), [only(tensors)], opts)

    def allreduce_coalesced(self, tensors: list[Tensor], opts: Any = None) -> Work:
        return self._coalesced("all_reduce", [self._all_reduce(tensor, opts) for tensor in tensors], tensors, opts)

    def broadcast(self, tensors: list[Tensor], opts: Any = None) -> Work:
        algorithm = partial(collectives.broadcast, checked(only(tensors)), self._root(opts))
        return self._collective("broadcast", algorithm, [only(tensors)], opts)

    def reduce(self, tensors: list[Tensor], opts: Any = None) -> Work:
        tensor = checked(only(tensors))
        algorithm = partial(collectives.reduce, tensor, self._root(opts), self._reduction(tensor, opts))
        return self._collective("reduce", algorithm, [only(tensors)], opts)

    def allgather(self, outputs: list[list[Tensor]], inputs: list[Tensor], opts: Any = None) -> Work:
        return self._collective("all_gather", self._all_gather(only(outputs), only(inputs)), only(outputs), opts)

    def allgather_coalesced(self, outputs: list[list[Tensor]], inputs: list[Tensor], opts: Any = None) -> Work:
        by_input = zip(zip(*outputs, strict=True), inputs, strict=True)
        results = [tensor for of_rank in outputs for tensor in of_rank]
        return self._coalesced("all_gather", [self._all_gather(*pair) for pair in by_input], results, opts)

    def all_gather_single(self, output: Tensor, input: Tensor, opts: Any = None) -> Work:
        return self.all_gather_single_coalesced([output], [input], opts)

    def all_gather_single_coalesced(self, outputs: list[Tensor], inputs: list[Tensor], opts: Any = None) -> Work:
        algorithms = [
            partial(collectives.all_gather, evenly(whole, part, self._count), checked(part))
            for whole, part in zip(outputs, inputs, strict=True)
        ]
        return self._coalesced("all_gather", algorithms, outputs, opts)

    def reduce_scatter(self, outputs: list[Tensor], inputs: list[list[Tensor]], opts: Any = None) -> Work:
        parts = listed(only(inputs), self._count)
        tensor = matching(only(outputs), parts, [self._place])
        algorithm = partial(collectives.reduce_scatter, tensor, parts, self._reduction(tensor, opts))
        return self._collective("reduce_scatter", algorithm, [only(outputs)], opts)

    def reduce_scatter_single(self, output: Tensor, input: Tensor, opts: Any = None) -> Work:
        return self.reduce_scatter_single_coalesced([output], [input], opts)

    def reduce_scatter_single_coalesced(self, outputs: list[Tensor], inputs: list[Tensor], opts: Any = None) -> Work:
        algorithms = [
            partial(
                collectives.reduce_scatter, checked(part), evenly(whole, part, self._count), self._reduction(part, opts)
            )
            for part, whole in zip(outputs, inputs, strict=True)
        ]
        return self._coalesced("reduce_scatter", algorithms, outputs, opts)

    def gather(self, outputs: list[list[Tensor]], inputs: list[Tensor], opts: Any = None) -> Work:
        root = self._root(opts)
        parts = listed(only(outputs), self._count) if root == self._place else None
        tensor = matching(only(inputs), parts, range(self._count)) if parts else checked(only(inputs))
        algorithm = partial(collectives.gather, parts, tensor, root)
        return self._collective("gather", algorithm, only(outputs) if parts else [], opts)

    def scatter(self, outputs: list[Tensor], inputs: list[list[Tensor]], opts: Any = None) -> Work:
        root = self._root(opts)
        parts = listed(only(inputs), self._count) if root == self._place else None
        tensor = matching(only(outputs), parts, range(self._count)) if parts else checked(only(outputs))
        return self._collective("scatter", partial(collectives.scatter, tensor, parts, root), [only(outputs)], opts)

    def alltoall(self, outputs: list[Tensor], inputs: list[Tensor], opts: Any = None) -> Work:
        return self._all_to_all(listed(outputs, self._count), listed(inputs, self._count), outputs, opts)

    def all_to_all_single(
        self, output: Tensor, input: Tensor, output_splits: list[int], input_splits: list[int], opts: Any = None
    ) -> Work:
        parts = by_rows(output, output_splits, self._count), by_rows(input, input_splits, self._count)
        return self._all_to_all(*parts, [output], opts)

    # The names that libraries still call
    _allgather_base = all_gather_single
    allgather_into_tensor_coalesced = all_gather_single_coalesced
    _reduce_scatter_base = reduce_scatter_single
    reduce_scatter_tensor_coalesced = reduce_scatter_single_coalesced
    alltoall_base = all_to_all_single

    def barrier(self, opts: Any = None) -> Work:
        return self._collective("barrier", collectives.barrier, [], opts)

    def monitored_barrier(self, timeout: timedelta | None = None, wait_all_ranks: bool = False) -> None:
        """Any barrier here names all the ranks that are late."""
        self._submit("barrier", collectives.barrier, [], True, timeout).wait()

    def send(self, tensors: list[Tensor], peer: int, tag: int = 0) -> Work:
        algorithm = partial(point_to_point.send, checked(only(tensors)), place_in(self._count, peer), _tag(tag))
        return self._submit("send", algorithm, tensors, False)

    def recv(self, tensors: list[Tensor], peer: int | None, tag: int = 0) -> Work:
        wanted = None if peer is None else place_in(self._count, peer)
        algorithm = partial(point_to_point.receive, checked(only(tensors)), wanted, _tag(tag))
        return self._submit("recv", algorithm, tensors, False)

    def recv_anysource(self, tensors: list[Tensor], tag: int = 0) -> Work:
        return self.recv(tensors, None, tag)

    def set_timeout(self, timeout: timedelta) -> None:
        self._timeout = timeout.total_seconds()

    def shutdown(self) -> None:
        self._close(partial(self._team.leave, _GRACE, await_collectives=True))

    def abort(self) -> None:
        self._close(partial(self._team.abandon, f"{self._team.name(self._place)} aborted the group"))

    # PyTorch keeps all of these in a C++ backend, which a group written in Python cannot have.
    def getBackendName(self) -> str:
        return NAME

    def getGroupName(self) -> str:
        return str(self._name)

    def setGroupName(self, name: str) -> None:
        self._name = name

    def getGroupDesc(self) -> str:
        return self._description

    def setGroupDesc(self, description: str) -> None:
        self._description = description

    def get_group_store(self) -> Any:
        return self._store

    @property
    def _device_types(self) -> list[torch.device]:
        return [torch.device("cpu")]

    def _close(self, request: Callable[[], None]) -> None:
        if os.getpid() == self._worker.process:
            self._worker.ask(request)
            self._team.closed.wait()
            self._closer.close()

    def _root(self, opts: Any) -> int:
        return place_in(self._count, getattr(opts, "rootRank", opts or 0))

    def _reduction(self, tensor: Tensor, opts: Any) -> Reduction:
        op = getattr(opts, "reduceOp", opts)
        return Reduction(dist.ReduceOp.SUM if op is None else op, tensor.dtype, self._count)

    def _all_reduce(self, tensor: Tensor, opts: Any) -> Algorithm:
        tensor, reduction = checked(tensor, sparse_too=True), self._reduction(tensor, opts)
        if tensor.is_sparse and reduction.name not in ("SUM", "AVG"):
            raise ArgumentError(f"mrc: a sparse tensor takes only SUM or AVG, not {reduction.name}")
        return partial(collectives.sparse_all_reduce if tensor.is_sparse else collectives.all_reduce, tensor, reduction)

    def _all_gather(self, outputs: Sequence[Tensor], tensor: Tensor) -> Algorithm:
        parts = listed(outputs, self._count)
        return partial(collectives.all_gather, parts, matching(tensor, parts, [self._place]))

    def _all_to_all(self, outputs: Parts, inputs: Parts, results: list[Tensor], opts: Any) -> Work:
        if outputs.dtype != inputs.dtype:
            raise ArgumentError(f"mrc: the input is of {inputs.dtype}, and the output of {outputs.dtype}")
        return self._collective("all_to_all", partial(collectives.all_to_all, outputs, inputs), results, opts)

    def _coalesced(self, name: str, algorithms: Sequence[Algorithm], results: list[Tensor], opts: Any) -> Work:
        return self._collective(name, partial(collectives.in_turn, algorithms), results, opts)

    def _collective(self, name: str, algorithm: Algorithm, results: list[Tensor], opts: Any) -> Work:
        return self._submit(name, algorithm, results, True, getattr(opts, "timeout", None))

    def _submit(
        self,
        name: str,
        algorithm: Algorithm,
        results: list[Tensor],
        is_collective: bool,
        timeout: timedelta | None = None,
    ) -> Work:
        """Options that have no timeout of their own hold a negative one."""
        seconds = timeout.total_seconds() if timeout is not None and timeout > timedelta(0) else self._timeout
        work = Work(name, list(results), patient=not is_collective)
        self._worker.ask(
            partial(self._team.submit, Operation(self._team, name, algorithm, work, seconds), is_collective)
        )
        return work


def _tag(tag: int) -> int:
    if not -(1 << 63) <= tag < 1 << 63:
        raise ArgumentError(f"mrc: a tag must fit in 64 bits, and {tag} does not")
    return int(tag)
