"""Sets OpenBLAS up for the programs that this process starts."""

import ctypes
import os
import sys
from pathlib import Path

# What OpenBLAS falls back to on an x86 processor that is newer than itself.
FALLBACK_KERNELS = {"Prescott", "Barcelona"}


def configure_blas(library: str, threads: int) -> str:
    """Returns the library's name, with that of its kernels if it tells them."""
    for variable in ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS"):
        os.environ[variable] = str(threads)
    try:
        blas = ctypes.CDLL(library)
    except OSError as error:
        sys.exit(f"error: cannot use {library!r} as a BLAS: {error}")
    if not hasattr(blas, "openblas_get_corename"):
        return library
    blas.openblas_get_corename.restype = ctypes.c_char_p
    kernels = blas.openblas_get_corename().decode()
    features = set(Path("/proc/cpuinfo").read_text().split())
    if kernels in FALLBACK_KERNELS and {"avx2", "fma"} <= features:
        kernels = os.environ.setdefault("OPENBLAS_CORETYPE", "Haswell")
    return f"{library} ({kernels} kernels)"
