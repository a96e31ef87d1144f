from contextlib import closing

import pytest

from support.devices import Devices
from support.forked import forked
from support.transfers import Processes


@pytest.fixture
def devices():
    with Devices() as made:
        yield made


@pytest.fixture
def start():
    with closing(Processes()) as processes:

        def start(*arguments, fresh=False, before=None, as_json=True, **options):
            """A `fresh` one, or one under a prefix, is run as a user runs it."""
            words = [*map(str, arguments), *["--json"] * as_json]
            if not (fresh or "prefix" in options):
                options |= forked(words, before)
            return processes.start_plain(*words, **options)

        yield start


@pytest.fixture
def output(tmp_path):
    """Alone in its directory, so that a test can see anything left behind."""
    (tmp_path / "received").mkdir()
    return tmp_path / "received/copy"
