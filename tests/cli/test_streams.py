"""Output that is full or closed, or that lacks a character."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from support.runs import EXAMPLES, MRC, mrc

SIM = ["sim", EXAMPLES / "one-flow.toml", "--set=jobs.0.flows.0.size=4096"]
needs_full = pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")


def redirected(redirection, *arguments, **options):
    command = ["sh", "-c", f'"$@" {redirection}', "sh", *MRC, *map(str, arguments)]
    return subprocess.run(command, stderr=subprocess.PIPE, text=True, timeout=300, **options)


@needs_full
@pytest.mark.parametrize("arguments", [["--help"], ["example", "incast"], ["plan", "--gpus=8"]])
def test_a_full_standard_output_is_an_error(arguments):
    done = redirected("> /dev/full", *arguments)
    assert (done.returncode, done.stderr) == (2, "error: cannot write to standard output: no space left on device\n")


@needs_full
@pytest.mark.parametrize(("redirection", "status"), [("> /dev/full", 2), ("2> /dev/full", 0), (">&- 2>&-", 0)])
def test_the_files_are_written_whatever_becomes_of_the_output(tmp_path, redirection, status):
    done = redirected(redirection, *SIM, "--out", tmp_path)
    assert (done.returncode, (tmp_path / "report.html").exists()) == (status, True)


@pytest.mark.parametrize("arguments", [["--version"], SIM])
def test_a_reader_that_has_gone_ends_the_command_quietly(arguments):
    reader, writer = os.pipe()
    os.close(reader)
    done = redirected("", *arguments, stdout=writer)
    os.close(writer)
    assert (done.returncode, done.stderr) == (1, "")


def test_a_name_that_the_terminal_lacks_is_spelled_out_and_is_still_json():
    name = "é訓練\N{ROCKET}"
    shown = mrc(*SIM, f"--set=jobs.0.name={name}", PYTHONIOENCODING="ascii", COLUMNS="200")
    assert (shown.returncode, r"\xe9\u8a13\u7df4\U0001f680" in shown.stdout) == (0, True)
    done = mrc(*SIM, f"--set=jobs.0.name={name}", "--json", PYTHONIOENCODING="latin-1")
    assert (json.loads(done.stdout)["jobs"][0]["name"], done.stdout.isascii()) == (name, True)
