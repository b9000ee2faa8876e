"""Prints a file as a Windows editor would save it: CRLF, in the encoding given."""

import sys
from pathlib import Path

text = Path(sys.argv[1]).read_text(encoding="utf-8")
sys.stdout.buffer.write(("\ufeff" + text.replace("\n", "\r\n")).encode(sys.argv[2]))
