from snapshot.table import PINNED, table


def test_every_result_is_the_pinned_one():
    """If you meant to change behaviour, run `make snapshot` and read the diff."""
    assert table().splitlines() == PINNED.read_text().splitlines()
