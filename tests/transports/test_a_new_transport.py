"""A transport is one folder and one line in a table."""

import subprocess
import sys

from softmrc import Scenario

KEYS = """
from typing import ClassVar, Literal
from softmrc.scenario.transport import Variant
from softmrc.transports.roce.keys import RoceTransport

class Lossy(RoceTransport):
    title: ClassVar = "Lossy"
    kind: Literal["lossy"]
    pfc: bool = False
    flavour: int = 1

    @classmethod
    def variants(cls, given, planes, plane_counts):
        return [Variant("Lossy, as it comes", given, 1)]
"""
COMMAND = """
from softmrc.scenario import transport
transport._TRANSPORTS["lossy"] = "lossy:Lossy"
from softmrc.cli.main import main
main()
"""
SCENARIO = '[fabric]\ngpus = 8\n[[jobs]]\npattern = "permutation"\nsize = "64KiB"\n'


def test_one_line_brings_its_keys_its_words_and_its_place_in_a_comparison(tmp_path):
    (tmp_path / "lossy.py").write_text(KEYS)
    (tmp_path / "my.toml").write_text(SCENARIO)

    def mrc(*arguments):
        return subprocess.run([sys.executable, "-c", COMMAND, *arguments], cwd=tmp_path, capture_output=True, text=True)

    assert "Lossy, routing ecmp, congestion dcqcn" in mrc("sim", "my.toml", "--set", "transport.kind=lossy").stdout
    assert 'flavour: is for kind = "lossy"' in mrc("sim", "my.toml", "--set", "transport.flavour=2").stderr
    assert '"Lossy, as it comes"' in mrc("compare", "my.toml", "--json").stdout


def test_another_kinds_keys_can_be_read_and_given_at_their_defaults():
    table = {"fabric": {"gpus": 8}, "transport": {"kind": "roce", "evs": 256, "sack_bytes": "16KiB"}}
    assert Scenario.from_dict(table).transport.paths == "resilient"
    assert Scenario.from_dict(table | {"transport": {"reconverge": "1s"}}).transport.pfc is True
