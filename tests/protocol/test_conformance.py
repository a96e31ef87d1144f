"""docs/conformance.md names tests that exist, and accounts for every requirement."""

import re
from collections import Counter

from support.runs import ROOT

PAGE = (ROOT / "docs/conformance.md").read_text()
TEST = re.compile(r"`([^`]*)::([^`]*)`")
# Whether a row with this verdict names tests, and whether it gives a reason
EVIDENCE = {"Yes": (True, False), "Partly": (True, True), "No": (False, True)}
ROWS = [
    [cell.strip() for cell in line.strip("|").split("|")]
    for line in PAGE.splitlines()
    if line.startswith("|") and not line.startswith(("| Where |", "|---"))
]


def defined_in(name):
    path = ROOT / "tests" / name
    return re.findall(r"^def (test_\w+)\(", path.read_text(), re.MULTILINE) if path.is_file() else []


def test_every_test_that_the_page_names_exists():
    named = TEST.findall(PAGE)
    assert len(named) == PAGE.count("::") > 0
    defined = {file: defined_in(file) for file in dict(named)}
    assert [f"{file}::{test}" for file, test in named if test not in defined[file]] == []


def test_what_is_met_has_a_test_and_what_is_not_has_a_reason():
    def evidence(cell):
        return bool(TEST.search(cell)), bool(TEST.sub("", cell).strip(",. "))

    assert [requirement for _, requirement, verdict, cell in ROWS if evidence(cell) != EVIDENCE.get(verdict)] == []


def test_the_totals_are_those_of_the_rows():
    count = Counter(verdict for _, _, verdict, _ in ROWS)
    assert (
        f"Of {len(ROWS)} requirements, {count['Yes']} are met, {count['Partly']} partly and {count['No']} not" in PAGE
    )
