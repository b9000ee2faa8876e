"""Calls Ballast's command-line tools for the examples."""

import argparse
import json
import subprocess
import sys
from pathlib import Path
from typing import Any


class Tools:
    """The built tools. When one fails, the example ends with that tool's message."""

    def __init__(self, options: argparse.Namespace) -> None:
        self._directory: Path = options.bin.absolute()
        self._device: str = options.device

    @staticmethod
    def add_options(parser: argparse.ArgumentParser, *, has_devices: bool = True) -> None:
        parser.set_defaults(device="cpu")
        if has_devices:
            parser.add_argument("--device", choices=["cpu", "cuda"], help="where the program runs")
        parser.add_argument(
            "--bin",
            type=Path,
            default=Path(__file__).resolve().parents[2] / "build" / "bin",
            metavar="DIR",
            help="where ballast-run is (default: build/bin)",
        )

    def call(self, tool: str, *arguments: str | Path) -> str:
        """Returns what the tool printed."""
        path = self._directory / tool
        if not path.is_file():
            sys.exit(f"error: {path} is missing; run 'tools/quickstart build'")
        done = subprocess.run([path, *arguments], stdout=subprocess.PIPE, encoding="utf-8")
        if done.returncode < 0:
            sys.exit(f"error: {tool} was ended by signal {-done.returncode}")
        if done.returncode:
            sys.exit(done.returncode)
        return done.stdout

    def run(self, program: Path, *arguments: str | Path) -> Any:
        """Compiles and runs a program, and returns ballast-run's report."""
        return json.loads(
            self.call("ballast-run", program, "--json", "--device", self._device, *arguments)
        )


def format_bytes(count: int) -> str:
    for unit, size in (("GB", 10**9), ("MB", 10**6), ("kB", 10**3)):
        if count >= size:
            return f"{count / size:.2f} {unit}"
    return f"{count} bytes"


def print_traffic(stats: dict[str, Any]) -> None:
    print("Bytes moved:")
    for operation in ("backup", "restore", "copy"):
        print(f"  {operation:8} {format_bytes(stats[f'{operation}_bytes'])}")
    print(f"The tags held at most {format_bytes(stats['snapshot_peak_bytes'])}.")
