import os
import secrets
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=200)
settings.load_profile("seeded")


# A shell that runs us in the background ignores SIGINT, and the commands that we start would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def reference_data():
    """The directory of other projects' vectors and results, which this repository does not hold."""
    directory = os.environ.get("SOFTMRC_REFERENCE_DATA")
    if not directory or not Path(directory, "htsim").is_dir():
        pytest.skip("needs SOFTMRC_REFERENCE_DATA to name a directory with htsim/ and mrc/vectors/")
    return Path(directory).resolve()


class Namespace:
    def __init__(self):
        self.name = f"softmrc-test-{secrets.token_hex(4)}"
        self.prefix = ["ip", "netns", "exec", self.name]

    def run(self, command):
        return subprocess.run([*self.prefix, "sh", "-ec", command], check=True, capture_output=True, text=True).stdout


@pytest.fixture
def namespace():
    if os.geteuid() != 0 or not (shutil.which("ip") and shutil.which("nft")):
        pytest.skip("needs root, iproute2 and nftables")
    made = []

    def make():
        space = Namespace()
        if subprocess.run(["ip", "netns", "add", space.name], capture_output=True).returncode:
            pytest.skip("needs permission to make network namespaces")
        made.append(space)
        space.run("ip link set lo up")
        return space

    yield make
    for space in made:
        subprocess.run(["ip", "netns", "delete", space.name], check=True)


@pytest.fixture
def saved(tmp_path):
    def save(content, name="file"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return save
