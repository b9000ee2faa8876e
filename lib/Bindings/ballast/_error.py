"""The exception that every part of the package raises."""


class Error(RuntimeError):
    """A failure of Ballast. The message names its cause."""

    __module__ = "ballast"
