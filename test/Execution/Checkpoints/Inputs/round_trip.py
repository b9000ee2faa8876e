"""Takes each file in a folder through a backup, a restore in another process, and a save."""

import json
import subprocess
import sys
from pathlib import Path

from safetensors import deserialize

FUNCTIONS = """
ballast.tag @kept_tag
func.func @back_up() {
  ballast.backup @kept_tag
  return
}
func.func @restore() {
  ballast.restore @kept_tag
  return
}
"""


def run(*command, statuses=(0,)):
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode in statuses, f"{command}: {done.stderr}"
    return done.stdout


def checkpoint(*arguments):
    command = ["ballast-checkpoint", *arguments, "--skip-unknown", "--json"]
    return json.loads(run(*command, statuses=(0, 1) if arguments[0] == "diff" else (0,)))


def check(file, scratch):
    program, backed, kept, restored = (
        scratch / name for name in ("program.mlir", "backed", "kept", "restored")
    )
    program.write_text(checkpoint("declare", file)["mlir"] + FUNCTIONS)
    runner = ("ballast-run", program, "--skip-unknown", "--strict")
    run(*runner, "--entry=back_up", f"--params={file}", f"--save={backed}")
    checkpoint("convert", backed, kept, "--tag=kept_tag")
    run(*runner, "--entry=restore", f"--tag=kept_tag={kept}", f"--save={restored}")
    assert deserialize(restored.read_bytes())

    # A store has the storages that only views name, and the components of nested tensors.
    details = checkpoint("list", file)["details"].values()
    allowed = {(entry["view"]["of"], "only_second") for entry in details if "view" in entry}
    allowed |= {(entry.get("component_of"), "layout") for entry in details}
    # MLIR has no type for zero points that are fractions, so the parts are declared.
    allowed.add(("fractional", "layout"))
    for difference in checkpoint("diff", file, restored)["differences"]:
        assert (difference["name"], difference["kind"]) in allowed, f"{file}: {difference}"
    # Integers of 2 and 4 bits are saved as bytes.
    declared = program.read_text().replace("u8<0:3>", "u8").replace("u8<0:15>", "u8")
    assert checkpoint("declare", restored)["mlir"] + FUNCTIONS == declared, file


folder, scratch = map(Path, sys.argv[1:])
scratch.mkdir(exist_ok=True)
# A meta tensor has no value to back up.
names = json.loads((folder / "expected.json").read_text()).keys() - {"meta.pt"}
for name in sorted(names):
    check(folder / name, scratch)
print(len(names), "files came back whole")
