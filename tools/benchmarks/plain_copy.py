"""The machine's best plain copy and read, found among the variants of PlainCopy.cpp."""

import ctypes
import itertools
import re
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Variant:
    index: int
    name: str
    threads: int


def compile_library(build: Path) -> ctypes.CDLL:
    """Uses the build's compiler, but tunes for this CPU as the build must not."""
    cache = (build / "CMakeCache.txt").read_text()
    compiler = re.search(r"^CMAKE_CXX_COMPILER:\w+=(.+)$", cache, re.MULTILINE)
    source = Path(__file__).with_name("PlainCopy.cpp")
    flags = ["-std=c++20", "-O2", "-march=native", "-shared", "-fPIC", "-pthread"]
    with tempfile.TemporaryDirectory(dir=build) as folder:
        path = Path(folder).resolve() / "plain-copy.so"
        subprocess.run([compiler[1] if compiler else "c++", *flags, source, "-o", path], check=True)
        library = ctypes.CDLL(str(path))
    size, pointer = ctypes.c_size_t, ctypes.c_void_p
    library.plainCopyVariant.argtypes = [size]
    library.plainCopyVariant.restype = ctypes.c_char_p
    library.plainCopyOnlyReads.argtypes = [size]
    library.plainCopyOnlyReads.restype = ctypes.c_bool
    library.plainCopyAllocate.argtypes = [size, ctypes.c_int]
    library.plainCopyAllocate.restype = pointer
    library.plainCopyTime.argtypes = [size, size, pointer, pointer, size]
    library.plainCopyTime.restype = ctypes.c_double
    return library


class PlainCopy:
    """Copies one flat buffer of `size` bytes to another, or only reads it."""

    def __init__(self, build: Path, size: int) -> None:
        self.library = compile_library(build)
        self.size = size
        self.source: int = self.library.plainCopyAllocate(size, 1)
        self.target: int = self.library.plainCopyAllocate(size, 0)
        if not self.source or not self.target:
            raise RuntimeError(f"cannot allocate two buffers of {size} bytes")

    def time(self, variant: Variant) -> float:
        arguments = (variant.index, variant.threads, self.target, self.source, self.size)
        return float(self.library.plainCopyTime(*arguments))

    def verify(self, variant: Variant) -> None:
        ctypes.memset(self.target, 0, self.size)
        self.time(variant)
        if 0 in ctypes.string_at(self.target, self.size):
            raise RuntimeError(f"the plain copy '{variant.name}' left bytes out")

    def survey(self, threads: int, *, only_reads: bool) -> list[Variant]:
        """Every variant of that kind on 1 to `threads` threads, the fastest first."""
        names = itertools.takewhile(bool, map(self.library.plainCopyVariant, itertools.count()))
        variants = [
            Variant(index, name.decode(), count)
            for index, name in enumerate(names)
            if self.library.plainCopyOnlyReads(index) == only_reads
            for count in range(1, threads + 1)
        ]
        return sorted(variants, key=lambda variant: min(self.time(variant) for _ in range(3)))
