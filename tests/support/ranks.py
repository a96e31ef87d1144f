"""Runs a function of a test module on several ranks.

PyTorch takes seconds to import, so one server imports it and forks each rank. The test process never does, and its
`torch` and `dist` are imported on first use.
"""

import gc
import importlib
import importlib.util
import inspect
import multiprocessing
import os
import runpy
import sys
import time
import traceback
from contextlib import ExitStack, contextmanager
from datetime import timedelta
from multiprocessing.connection import wait
from tempfile import TemporaryDirectory

import pytest

needs_torch = pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="needs softmrc[torch]")

_PATIENCE = 300
# The server cannot find this module, as it lacks the tests' path, so it is given what the tests import.
_PRELOADED = ["pytest", "softmrc.torch", "torch._dynamo", "torch.distributed.fsdp", "torch.distributed.checkpoint"]


class _Lazy:
    def __init__(self, name):
        self._name = name

    def __getattr__(self, name):
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(importlib.import_module(self._name), name)


torch, dist = _Lazy("torch"), _Lazy("torch.distributed")


class Rank:
    """What a rank's function is given. `directory` is shared with the others."""

    def __init__(self, number, count, directory):
        self.number, self.count, self.directory = number, count, directory
        self._groups = 0

    def join(self, backend="mrc", timeout=120, **options):
        self._groups += 1
        if "store" not in options:
            options.setdefault("init_method", f"file://{self.directory}/store{self._groups}")
        dist.init_process_group(
            backend, rank=self.number, world_size=self.count, timeout=timedelta(seconds=timeout), **options
        )

    @contextmanager
    def joined(self, *arguments, **options):
        self.join(*arguments, **options)
        yield
        dist.destroy_process_group()

    def announce(self, name):
        """Says something to the others without the group."""
        os.close(os.open(f"{self.directory}/{name}", os.O_CREAT))

    def await_announcement(self, name):
        while not os.access(f"{self.directory}/{name}", os.F_OK):
            time.sleep(0.01)


def run_ranks(count, function, *arguments):
    """What each rank returned, or None for one that ended without returning. Any exception fails the test."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(_PRELOADED)
    with TemporaryDirectory() as directory, ExitStack() as stack:
        pipes = {}
        for number in range(count):
            ours, theirs = context.Pipe(duplex=False)
            job = (inspect.getfile(function), function.__name__, Rank(number, count, directory), arguments, theirs)
            process = context.Process(target=_serve, args=job)
            process.start()
            stack.callback(process.join)
            stack.callback(process.kill)
            theirs.close()
            pipes[ours] = number
        results = [None] * count
        while pipes:
            ready = wait(pipes, _PATIENCE)
            assert ready, f"ranks {list(pipes.values())} hang"
            for pipe in ready:
                number = pipes.pop(pipe)
                try:
                    failure, results[number] = pipe.recv()
                except EOFError:
                    continue
                assert failure is None, f"rank {number}: {failure}"
        return results


def on_ranks(*counts, joined=True):
    """Makes a test of a function that every rank runs, by default inside a group."""

    def decorate(body):
        @pytest.mark.parametrize("count", counts)
        def test(count):
            assert run_ranks(count, body, joined) == ["done"] * count

        def program(rank, joined):
            with rank.joined() if joined else ExitStack():
                body(rank)
            return "done"

        test.program = program
        return test

    return decorate


def _serve(path, name, rank, arguments, pipe):
    gc.freeze()  # or each rank would scan, and so copy, all of the server's objects
    try:
        for variable in [variable for variable in os.environ if variable.startswith("SOFTMRC_")]:
            del os.environ[variable]
        os.environ["GLOO_SOCKET_IFNAME"] = "lo" if sys.platform == "linux" else "lo0"
        importlib.import_module("softmrc.torch")
        torch.set_num_threads(1)
        function = runpy.run_path(path)[name]
        pipe.send((None, getattr(function, "program", function)(rank, *arguments)))
    except BaseException:
        pipe.send((traceback.format_exc(), None))
