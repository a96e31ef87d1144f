"""`mrc` in a fork of the test's process, which spares it a third of a second of imports."""

import gc
import importlib
import os
import pkgutil
import sys
import time
import traceback
from functools import cache

from softmrc import Result, Scenario
from softmrc.cli.main import main

_OTHER_PROGRAMS = ("__main__", "examples", "torch", "worker")


def _import_all(package):
    for module in pkgutil.iter_modules(getattr(importlib.import_module(package), "__path__", [])):
        if module.name not in _OTHER_PROGRAMS:
            _import_all(f"{package}.{module.name}")


@cache
def _prepare():
    """Does once what the commands put off until they run, and so each fork would do again."""
    _import_all("softmrc")
    for model in (Result, Scenario):
        model.model_rebuild()


def forked(arguments, before=None):
    """Options for Popen, whose child then runs the command in place of an exec. `before` runs in the child."""
    _prepare()

    def run():
        status = 1
        try:
            gc.freeze()  # or the parent's garbage would close descriptors that are no longer its own
            gc.enable()
            os.closerange(3, os.sysconf("SC_OPEN_MAX"))  # Popen takes the end of its pipe to mean success
            sys.argv = ["mrc", *arguments]
            if before is not None:
                before()
            main()
        except SystemExit as ending:
            status = ending.code or 0
        except BaseException:
            traceback.print_exc()
        finally:
            sys.stderr.flush()
            os._exit(status)

    return {"preexec_fn": run, "restore_signals": False}


def hurry(*clocks):
    """Make these of the time module's clocks run 50 times as fast, from this moment on."""
    for clock in clocks:
        real = getattr(time, clock)
        start = real()
        setattr(time, clock, lambda real=real, start=start: start + 50 * (real() - start))
