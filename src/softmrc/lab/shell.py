"""Runs a program on one of a lab's hosts."""

import os
import shutil
import signal
import socket
import sys
from pathlib import Path
from typing import NoReturn

from softmrc.errors import InputError
from softmrc.files import explaining
from softmrc.lab import namespaces, system
from softmrc.lab.handle import LabHandle

_NEW_MOUNTS, _NEW_HOST_NAME = 0x20000, 0x4000000
_BIND, _RECURSIVE, _FOLLOWER = 0x1000, 0x4000, 0x80000


def exec_on_host(handle: LabHandle, host: str, command: list[str]) -> NoReturn:
    """This process turns into the program, which so gets its signals and gives its exit status."""
    system.require(system.missing("ip"))
    gpus = handle.running()["fabric"]["gpus"]
    if host not in (f"gpu{number}" for number in range(gpus)):
        raise InputError(f"the lab has no host '{host}'; its hosts are gpu0{f' to gpu{gpus - 1}' * (gpus > 1)}")
    if not namespaces.is_live(handle.namespace(host)):
        raise InputError(f"{host}'s namespace is gone; remove what is left with {handle.command('down')}")
    # sudo drops a virtual environment from the path, and `mrc` with it.
    os.environ["PATH"] = os.pathsep.join([*os.get_exec_path(), str(Path(sys.executable).parent)])
    if shutil.which(command[0]) is None:
        raise InputError(f"cannot run '{command[0]}': there is no such program, or it is not executable")
    os.environ.update(SOFTMRC_HOST=str(handle.host_file(host)), SOFTMRC_LAB=handle.name)
    with explaining(f"cannot enter {host}"):
        system.call("unshare", _NEW_MOUNTS | _NEW_HOST_NAME)
        system.mount("none", "/", flags=_RECURSIVE | _FOLLOWER)  # so that no one else sees the next mount
        system.mount(str(handle.host_names), "/etc/hosts", flags=_BIND)
        socket.sethostname(host)
        for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(ignored_by_python, signal.SIG_DFL)
        os.execvp("ip", ["ip", "netns", "exec", handle.namespace(host), *command])
