import subprocess
import sys

import pytest

PROGRAM = """
import atexit, sys
from douane.components.program import run_program

class Module:
    def __del__(self):
        print("torn down")

def main():
    atexit.register(print, "handled", end="")
    {ending}

module = Module()
run_program(main)
"""


@pytest.mark.parametrize(
    ("ending", "status"),
    [("pass", 0), ("sys.exit()", 0), ("sys.exit(75)", 75), ("sys.exit('no')", 1), ("1 / 0", 1)],
)
def test_a_program_runs_its_exit_handlers_and_ends_with_its_status_and_no_teardown(ending, status):
    ended = subprocess.run([sys.executable, "-c", PROGRAM.format(ending=ending)], capture_output=True)
    assert (ended.returncode, ended.stdout) == (status, b"handled")
