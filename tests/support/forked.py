"""`mrc` in a fork of the test's process, which spares it a third of a second of imports."""

import gc
import importlib
import os
import sys
import time
import traceback

from softmrc.cli.main import main

# The commands import these only when they run.
for name in ("report.perf", "report.transfer", "device.transfer.sender", "device.transfer.receiver"):
    importlib.import_module(f"softmrc.{name}")


def forked(arguments, before=None):
    """Options for Popen, whose child then runs the command in place of an exec. `before` runs in the child."""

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
