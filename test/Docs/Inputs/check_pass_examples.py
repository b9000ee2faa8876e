"""Runs each pass on its documented input, and compares with its documented output."""

import re
import subprocess
import sys
from pathlib import Path


def opt(text, *flags):
    command = ["ballast-opt", *flags]
    return subprocess.run(command, input=text, stdout=subprocess.PIPE, text=True, check=True).stdout


count = 0
for section in Path(sys.argv[1]).read_text().split("\n### `")[1:]:
    flag = section.split("`")[0]
    for before, options, after in re.findall(
        r"```mlir\n(.*?)```\s+becomes(?:, with `(.*?)`,)?\s+```mlir\n(.*?)```", section, re.S
    ):
        if (got := opt(before, f"{flag}={options}")) != opt(after):
            sys.exit(f"{flag} gives\n{got}")
        count += 1
print(f"{count} examples hold")
