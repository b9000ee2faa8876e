"""Prints what the NumPy check finds wrong: check_steps.py START SAVED STEPS."""

import sys
from pathlib import Path

from rl_check import find_differences, map_tensors

start, saved = (map_tensors(Path(name)) for name in sys.argv[1:3])
print("\n".join(find_differences(start, saved, int(sys.argv[3]))))
