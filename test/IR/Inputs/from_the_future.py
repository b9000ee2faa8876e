"""Prints bytecode of version 1 of the dialect with that number changed to 99."""

import sys
from pathlib import Path


def small_varint(number):
    return bytes([number << 1 | 1])


def version_section(number):
    """Its id, its length, and the version."""
    return b"\x07" + small_varint(1) + small_varint(number)


data = Path(sys.argv[1]).read_bytes()
assert version_section(1) in data
sys.stdout.buffer.write(data.replace(version_section(1), version_section(99), 1))
