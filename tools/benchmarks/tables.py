"""Times merging a million keys into a table of a million, of which half are the same."""

import argparse
import ctypes
import json
import random
import time
from collections.abc import Callable
from pathlib import Path

from store import Store

WIDTH = 8
RUNS = 3
KINDS: dict[str, Callable[[int], object]] = {
    "integers": lambda number: number * 7919,
    "strings": lambda number: f"user_{number:09d}",
    "tuples": lambda number: [f"rig{number % 100}", number // 100],
}
Reader = ctypes.CFUNCTYPE(ctypes.c_char_p, ctypes.c_void_p, *[ctypes.c_int64] * 3, ctypes.c_void_p)


class Source(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("element", ctypes.c_int),
        ("rank", ctypes.c_int32),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("keys", ctypes.c_void_p),
        ("digest", ctypes.c_void_p),
        ("merge", ctypes.c_int64 * 3),
    )


def shuffled_keys(key: Callable[[int], object], first: int, count: int) -> str:
    numbers = random.Random(first).sample(range(first, first + count), count)
    return json.dumps([key(number) for number in numbers])


def time_merge(build: Path, ours: str, theirs: bytes, count: int, *, tagged: bool) -> float:
    """From the JSON text to the merged table."""
    store = Store(build)
    manifest = {
        "version": 1,
        "device": "host",
        "parameters": [{"name": "t", "element": "F32", "shape": [-1, WIDTH], "keys": ours}],
        "tags": [{"name": "ref", "covers": [0]}],
    }
    program, keys = ctypes.c_void_p(), ctypes.c_void_p()
    text = json.dumps(manifest).encode()
    store.call("ballastProgramLoad", store.handle, text, None, ctypes.byref(program))
    store.library.ballastProgramRelease(program)
    if tagged:
        store.backup("ref")
    rows = ctypes.create_string_buffer(b"\x01" * (count * WIDTH * 4))
    value = store.describe("F32", [count, WIDTH], ctypes.addressof(rows))

    def read(_context: int, _index: int, offset: int, size: int, target: int) -> None:
        ctypes.memmove(target, value.data + offset, size)

    start = time.perf_counter()
    store.call("ballastKeysParse", theirs, ctypes.c_int64(len(theirs)), ctypes.byref(keys))
    source = Source(b"t", value.element, value.rank, value.shape, keys)
    sources = ctypes.byref(source), ctypes.c_int64(1)
    store.call("ballastStoreLoad", store.handle, None, *sources, Reader(read), None)
    seconds = time.perf_counter() - start

    if list(source.merge) != [count // 2] * 3:
        raise RuntimeError(f"the merge reported {list(source.merge)}")
    store.library.ballastKeysRelease(keys)
    store.close()
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=Path("build"))
    build, count = parser.parse_args().build, 1_000_000
    print("| Keys | Merge (s) | With a tag to remap (s) |\n|---|--:|--:|")
    for kind, key in KINDS.items():
        ours, theirs = shuffled_keys(key, 0, count), shuffled_keys(key, count // 2, count).encode()
        alone, with_tag = (
            min(time_merge(build, ours, theirs, count, tagged=tagged) for _ in range(RUNS))
            for tagged in (False, True)
        )
        print(f"| {kind} | {alone:.2f} | {with_tag:.2f} |")


if __name__ == "__main__":
    main()
