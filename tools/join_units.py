"""Writes a compilation database in which each folder of `lib` is one unit.

clang-tidy spends several seconds on the headers of each unit, whatever its own length. The price of
joining them is that two files of a folder cannot use one private name.
"""

import json
import re
import sys
from pathlib import Path

root, build, output = (Path(argument).resolve() for argument in sys.argv[1:])
output.mkdir(exist_ok=True)
folders: dict[tuple[Path, str, frozenset[str]], list[dict[str, str]]] = {}
units: dict[str, dict[str, str]] = {}
for entry in json.loads((build / "compile_commands.json").read_text()):
    file = Path(entry["file"])
    if not file.is_relative_to(root) or file.is_relative_to(build):
        continue
    if file.is_relative_to(root / "lib") and not file.is_relative_to(root / "lib/Bindings"):
        flags = entry["command"].rpartition(" -o ")[0]
        # A directive would reach the files that follow.
        usings = frozenset(re.findall(r"^using namespace mlir::.*", file.read_text(), re.MULTILINE))
        folders.setdefault((file.parent, flags, usings), []).append(entry)
    else:
        units.setdefault(entry["file"], entry)

for number, entries in enumerate(folders.values()):
    joined = output / f"{Path(entries[0]['file']).parent.name}{number}.cpp"
    includes = (f'#include "{entry["file"]}" // NOLINT\n' for entry in entries)
    joined.write_text("".join(includes))
    command = entries[0]["command"].replace(entries[0]["file"], str(joined))
    units[str(joined)] = entries[0] | {"file": str(joined), "command": command}
(output / "compile_commands.json").write_text(json.dumps(list(units.values())))
