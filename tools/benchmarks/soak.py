"""Checks that memory stays flat over many steps, and that a huge tensor survives a rollback."""

import argparse
import contextlib
import ctypes
import os
import random
import sys
from pathlib import Path

import numpy as np

from store import Store

CHUNK = 256 << 10
STEPS = 10_000
# By then the pools have seen the largest step.
WARM_STEPS = 1_000
ALLOWED_GROWTH = 1 << 20


def resident_bytes() -> int:
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def require(condition: bool, problem: str) -> None:
    if not condition:
        raise RuntimeError(problem)


def check_flat_memory(store: Store) -> str:
    """Each step writes other ranges, so the entries that tags share keep changing."""
    choose = random.Random(0)
    sizes = [choose.randrange(1, 4096) for _ in range(60)] + [3 * CHUNK + 5, 4 * CHUNK, CHUNK]
    live = {f"t{at}": np.zeros(size, np.uint8) for at, size in enumerate(sizes)}
    store.declare(
        {name: ("U8", each.shape) for name, each in live.items()}, ["ref", "old", "actor"]
    )
    for name, array in live.items():
        store.bind(name, store.describe("U8", array.shape, array.ctypes.data))
    expected = {name: array.copy() for name, array in live.items()}
    for tag in ("ref", "old", "actor"):
        store.backup(tag)

    warm = peak = 0
    for step in range(1, STEPS + 1):
        for tag in ("ref", "old", "actor"):
            store.restore(tag)
        # Now and then everything, which is the most that tags can come to hold.
        is_full = step % 250 < 2
        for name in list(live) if is_full else choose.sample(list(live), 8):
            first = 0 if is_full else choose.randrange(live[name].size)
            end = live[name].size if is_full else min(live[name].size, first + 999)
            live[name][first:end] += 1
            expected[name][first:end] += 1
            store.report_writes([store.prepare_report(name, first, end - first)])
        if step % 100 == 50:
            store.drop("old")
        store.copy("actor", "old")
        store.backup("actor")
        if step <= WARM_STEPS:
            warm = max(warm, resident_bytes())
        else:
            peak = max(peak, resident_bytes())

    store.restore("ref")
    require(not any(array.any() for array in live.values()), "tag 'ref' has changed")
    store.restore("actor")
    require(all(np.array_equal(live[name], expected[name]) for name in live), "an update was lost")
    figures = (
        f"at most {warm / 1e6:.1f} MB resident in the first {WARM_STEPS:,}, then {peak / 1e6:.1f}"
    )
    require(peak - warm <= ALLOWED_GROWTH, f"memory grew: {figures}")
    return f"{STEPS:,} steps moved {store.bytes_moved() / 1e9:.1f} GB, with {figures}."


def check_huge_tensor(store: Store) -> str:
    """Its bytes pass 2^32 too. A prime period shows any chunk that lands in the wrong place."""
    count = 2**31 + 2**20 + 3
    period = np.arange(65521, dtype=np.uint16)
    live = np.resize(period, count)
    store.declare({"huge": ("U16", live.shape)}, ["good"])
    store.bind("huge", store.describe("U16", live.shape, live.ctypes.data))
    store.backup("good")
    require(store.bytes_moved() == live.nbytes, "the backup did not move every byte once")

    for first in (2**30 - 1, 2**31 - 1, count - 2):
        live[first : first + 2] ^= 0xFFFF
        store.report_writes([store.prepare_report("huge", 2 * first, 4)])
    store.restore("good")
    moved = store.bytes_moved() - live.nbytes
    require(moved == 4 * CHUNK + live.nbytes % CHUNK, f"the rollback moved {moved} bytes")

    def require_whole() -> None:
        block = np.tile(period, 256)
        for first in range(0, count, block.size):
            part = live[first : first + block.size]
            require(np.array_equal(part, block[: part.size]), f"wrong values after {first}")

    require_whole()
    ctypes.memset(live.ctypes.data, 0, live.nbytes)
    store.report_writes([store.prepare_report("huge", 0, live.nbytes)])
    store.restore("good")
    require_whole()
    return (
        f"A tensor of {count:,} elements ({live.nbytes / 1e9:.1f} GB) was restored exactly: "
        f"by {moved:,} bytes after three small writes, and whole after it was cleared."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=Path("build"), help="Ballast's build folder")
    options = parser.parse_args()
    try:
        for check in (check_flat_memory, check_huge_tensor):
            with contextlib.closing(Store(options.build)) as store:
                print(check(store), flush=True)
    except (MemoryError, OSError, RuntimeError) as error:
        sys.exit(f"soak.py: {error}")


if __name__ == "__main__":
    main()
