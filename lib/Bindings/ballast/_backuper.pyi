from collections.abc import Sequence

class Allocation:
    """Uninitialised host memory, in huge pages if it is large."""

    def __init__(self, nbytes: int) -> None: ...
    @property
    def address(self) -> int: ...

class Host:
    """Threads that work on host memory, for one caller at a time. Nothing checks an address."""

    def __init__(self, threads: int) -> None: ...
    def copy(self, pairs: Sequence[tuple[int, int, int]]) -> None:
        """Takes (target, source, bytes). No pair may write what another one touches."""

    def equal(self, pairs: Sequence[tuple[int, int, int]]) -> list[bool]:
        """Takes (left, right, bytes)."""

    def hash(self, ranges: Sequence[tuple[int, int]]) -> list[int]:
        """Takes (address, bytes)."""
