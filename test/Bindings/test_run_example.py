"""Runs docs/examples/grpo_kills.py, which compares a killed run with an uninterrupted one."""

import subprocess
import sys
from pathlib import Path

import pytest


def test_a_killed_run_ends_with_the_same_bits_and_moves_to_three_ranks():
    pytest.importorskip("transformers")
    script = Path(__file__).parents[2] / "docs/examples/grpo_kills.py"
    done = subprocess.run(
        [sys.executable, script, "--kills", "3"],
        capture_output=True,
        text=True,
        timeout=300,
        check=False,
    )
    assert done.returncode == 0, done.stderr
    for line in ("NaN, rolled back", "so has an uninterrupted run", "on 3 ranks"):
        assert line in done.stdout
