from contextlib import closing

import pytest

from support.devices import Devices
from support.transfers import Processes


@pytest.fixture
def devices():
    with Devices() as made:
        yield made


@pytest.fixture
def start():
    with closing(Processes()) as processes:
        yield processes.start


@pytest.fixture
def output(tmp_path):
    """Alone in its directory, so that a test can see anything left behind."""
    (tmp_path / "received").mkdir()
    return tmp_path / "received/copy"
