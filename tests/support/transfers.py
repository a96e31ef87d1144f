"""`mrc send` and `mrc recv` as processes."""

import json
import random
import socket
import subprocess
import time

from support.runs import MRC

PATIENCE = 120


def free_address(host="127.0.0.1"):
    with socket.create_server((host, 0), family=socket.AF_INET6 if ":" in host else socket.AF_INET) as server:
        return f"[{host}]:{server.getsockname()[1]}" if ":" in host else f"{host}:{server.getsockname()[1]}"


def make_file(path, size):
    dice = random.Random(size)
    with path.open("wb") as file:
        file.writelines(dice.randbytes(min(size - done, 1 << 20)) for done in range(0, size, 1 << 20))
    return path


class Processes:
    """Starts commands, and ends those that are left."""

    def __init__(self):
        self._started = []

    def start(self, *arguments, **options):
        return self.start_plain(*arguments, "--json", **options)

    def start_plain(self, *arguments, prefix=(), **options):
        command = [*prefix, *MRC, *map(str, arguments)]
        self._started.append(subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, **options))
        return self._started[-1]

    def close(self):
        for process in self._started:
            process.kill()
            process.wait()


def summary(process):
    out, errors = process.communicate(timeout=PATIENCE)
    assert process.returncode == 0, errors.decode()
    return json.loads(out)


def failure(process, status=1):
    process.wait(PATIENCE)
    out, errors = process.stdout.read(), process.stderr.read().decode()
    assert (process.returncode, out) == (status, b""), errors
    assert "Traceback" not in errors
    return errors


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)
