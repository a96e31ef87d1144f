"""The programs and system calls that the lab is built with."""

import ctypes
import os
import shutil
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path

from softmrc.errors import InputError, RunError

_C_LIBRARY = ctypes.CDLL(None, use_errno=True)
_PACKAGES = {"ip": "iproute2", "tc": "iproute2", "clang": "clang"}
_CAP_NET_ADMIN, _CAP_SYS_ADMIN = 12, 21


def missing(*programs: str) -> list[str]:
    """What would keep a command from working, as the ends of sentences."""
    if sys.platform != "linux":
        return ["Linux"]
    lacks = []
    if os.geteuid() != 0:
        lacks.append("root (run it with sudo)")
    elif not _has_capabilities(_CAP_NET_ADMIN, _CAP_SYS_ADMIN):
        lacks.append("root with CAP_NET_ADMIN and CAP_SYS_ADMIN (a container must be privileged)")
    packages = dict.fromkeys(_PACKAGES[program] for program in programs if shutil.which(program) is None)
    return lacks + [f"{package} (install it, and have it on the PATH)" for package in packages]


def require(lacks: list[str]) -> None:
    if lacks:
        raise InputError(f"the lab needs {', and '.join(lacks)}; nothing was changed")


def _has_capabilities(*numbers: int) -> bool:
    with Path("/proc/self/status").open("rb") as status:
        held = next(int(line.split()[1], 16) for line in status if line.startswith(b"CapEff:"))
    return all(held >> number & 1 for number in numbers)


def run(*command: str, text: str = "") -> str:
    """Its output. `text` is its input."""
    done = subprocess.run(command, input=text, capture_output=True, text=True, errors="replace", close_fds=False)
    if done.returncode != 0:
        complaint = "; ".join(done.stderr.strip().splitlines()[-2:]) or f"status {done.returncode}"
        raise RunError(f"`{' '.join(command[:6])}` failed: {complaint}")
    return done.stdout


def batch(program: str, namespace: str | None, commands: Iterable[str]) -> str:
    """Many commands of `ip` or `tc`, in one process."""
    where = ("-n", namespace) if namespace else ()
    return run(program, *where, "-batch", "-", text="".join(f"{command}\n" for command in commands))


def call(function: str, *arguments: object) -> None:
    """A function of the C library that Python 3.11 has no name for."""
    if getattr(_C_LIBRARY, function)(*arguments) != 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def mount(source: str, target: os.PathLike[str] | str, kind: str = "", flags: int = 0) -> None:
    call("mount", os.fsencode(source), os.fsencode(target), kind.encode() or None, ctypes.c_ulong(flags), None)
