"""Follows a page: saves each program whose first line names a file, and runs each command."""

import re
import subprocess
import sys
from pathlib import Path

Path("build").mkdir()
Path("build/bin").symlink_to(sys.argv[2])


def normalize(output):
    return re.sub(r"in [\d.]+ s", "in some time", output).strip()


count = 0
for language, body in re.findall(r"```(\w+)\n(.*?)```", Path(sys.argv[1]).read_text(), re.S):
    if name := re.match(r"// (\w+\.mlir)\n", body):
        Path(name[1]).write_text(body)
    if language != "console":
        continue
    for command, shown in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", body, re.M):
        done = subprocess.run(
            command,
            shell=True,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            check=False,
        )
        if normalize(done.stdout) != normalize(shown):
            sys.exit(f"$ {command}\nprints\n{done.stdout}")
        count += 1
print(f"{count} commands print what the page shows")
