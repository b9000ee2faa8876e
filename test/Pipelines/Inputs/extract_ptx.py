"""Prints the PTX that the LLVM-dialect module on stdin embeds."""

import re
import sys

(ptx,) = (text for text in re.findall(r'\("([^"]*)\\00"\)', sys.stdin.read()) if ".entry" in text)
print(re.sub(r"\\(\\|\w\w)", lambda m: "\\" if m[1] == "\\" else chr(int(m[1], 16)), ptx))
