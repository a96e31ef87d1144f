"""Plants one fault at a time in a copy of the engine, and names the first test that catches it."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

ROOT = Path(__file__).resolve().parents[2]
# The quick ones first. The copy has no compiled modules for test_compiled to compare with.
_FIRST = ["test_responder", "test_requester"]
_REST = {path.stem for path in ROOT.glob("tests/protocol/test_*.py")} - {*_FIRST, "test_compiled"}
TESTS = [f"tests/protocol/{name}.py" for name in (*_FIRST, *sorted(_REST))]

# The module of `protocol`, its text, and what takes that text's place
FAULTS = {
    "The responder's window is one short": ("receive/responder", "cack > self._mpr *", "cack >= self._mpr *"),
    "The requester's window is one too long": ("send/requester", "self.mpr * codes.MPR_UNIT:", "self.mpr * 128 + 1:"),
    "A duplicate is placed again": (
        "receive/responder",
        "outbox.duplicates += 1",
        "outbox; self._place(packet, psn)",
    ),
    "A Write completes one packet early": ("send/send_queue", "oldest.last_psn <= psn:", "oldest.last_psn <= psn + 1:"),
    "A SACK completes a Write": (
        "send/requester",
        "self.recovery.handle_sack(sack, cack, now)",
        "self.recovery.handle_sack(sack, cack, now); self.queue.complete_through(cack)",
    ),
    "A refused Write succeeds": ("send/requester", "complete_through(psn - refused)", "complete_through(psn)"),
    "A trimmed packet counts as arrived": (
        "receive/responder",
        "trimmed = packet.dscp >= codes.DSCP_TRIMMED",
        "trimmed = False",
    ),
    "The SACK bitmap is shifted by one": ("receive/responder", "base - window.cack", "base - window.cack + 1"),
    "PSNs do not wrap": ("receive/responder", "arithmetic.unwrap(packet.psn, self.window.cack + 1)", "packet.psn"),
    "A grown window keeps stale arrivals": ("receive/window", "self._notes[psn & self._mask] = 0", "pass"),
    "A Write may pass its region by a byte": ("receive/memory", "length - extent:", "length - extent + 1:"),
    "One WriteImm too many is in flight": ("send/send_queue", "_in_flight < self", "_in_flight <= self"),
    "One retry too many": ("send/timer", "self._retries <= self", "self._retries - 1 <= self"),
    "A lost packet stays in the congestion window": (
        "send/scoreboard",
        "self.bytes_in_flight -= self.size(psn)",
        "pass",
    ),
}


def first_failure(fault=None):
    with TemporaryDirectory() as scratch:
        package = Path(scratch, "softmrc")
        shutil.copytree(ROOT / "src/softmrc", package, ignore=shutil.ignore_patterns("*.so", "__pycache__"))
        if fault is not None:
            module, right, wrong = fault
            path = package / "protocol" / f"{module}.py"
            assert path.read_text().count(right) == 1, f"{module}.py should have `{right}` once"
            path.write_text(path.read_text().replace(right, wrong))
        command = [sys.executable, "-m", "pytest", "-xq", "--tb=no", "-p", "no:cacheprovider", *TESTS]
        done = subprocess.run(
            command, cwd=ROOT, env=os.environ | {"PYTHONPATH": scratch}, capture_output=True, text=True
        )
    assert done.returncode in (0, 1), done.stdout
    return re.search(r"(?m)^FAILED (\S+)", done.stdout)[1] if done.returncode else None


if __name__ == "__main__":
    if test := first_failure():
        sys.exit(f"{test} fails with no fault planted")
    missed = 0
    for name in sys.argv[1:] or FAULTS:
        test = first_failure(FAULTS[name])
        missed += test is None
        print(f"{name}: {test or 'NOT CAUGHT'}", flush=True)
    sys.exit(missed > 0)
