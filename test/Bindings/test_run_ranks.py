"""A run of FSDP2 and tensor parallelism moves between world sizes, under torchrun with gloo."""

import os
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).parent


def test_a_run_moves_between_world_sizes(tmp_path):
    path = os.pathsep.join([str(HERE), *sys.path])
    for stage, count in enumerate([2, 3, 1, 4]):
        launcher = ["-m", "torch.distributed.run", "--standalone", f"--nproc-per-node={count}"]
        done = subprocess.run(
            [
                sys.executable,
                *launcher * (count > 1),
                HERE / "Inputs/sharded_run.py",
                tmp_path,
                str(stage),
            ],
            env=os.environ | {"PYTHONPATH": path, "OMP_NUM_THREADS": "1"},
            capture_output=True,
            text=True,
            timeout=240,
            check=False,
        )
        assert done.returncode == 0, f"{count} ranks: {done.stderr}"
