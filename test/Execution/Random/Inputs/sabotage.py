"""compare.py with a deliberate fault: sabotage.py KIND FIRST COUNT ..."""

import multiprocessing
import signal
import sys

import compare
from driver import Driver
from paths import FUNCTIONALIZE, PIPELINES


def lose_writes(driver, request):
    lines = request["text"].splitlines()
    request["text"] = "\n".join(line for line in lines if "ballast.inplace" not in line)


def skip_resolution(driver, request):
    request["passes"] = request["passes"].replace(FUNCTIONALIZE, "cse")


def crash(driver, request):
    request["text"] = """
        func.func private @abort()
        func.func @main() { call @abort() : () -> () return }"""
    request["inputs"] = []


def hang(driver, request):
    driver.process.send_signal(signal.SIGSTOP)
    driver.timeout = 0.1


# Each damages the first request that has these passes.
KINDS = {
    "wrong-reference": (lose_writes, PIPELINES["reference"]),
    "wrong-host": (lose_writes, PIPELINES["host"]),
    "wrong-functionalize": (lose_writes, FUNCTIONALIZE),
    "unresolved": (skip_resolution, FUNCTIONALIZE),
    "crash": (crash, PIPELINES["host"]),
    "hang": (hang, PIPELINES["host"]),
}


class SabotagedDriver(Driver):
    damage, passes = KINDS[sys.argv.pop(1)]

    def ask(self, **request):
        if self.passes not in request.get("passes", "").split(","):
            return super().ask(**request)
        self.passes, timeout = None, self.timeout
        self.damage(request)
        try:
            return super().ask(**request)
        finally:
            self.timeout = timeout


# Workers have to inherit the replacement.
multiprocessing.set_start_method("fork")
compare.Driver = SabotagedDriver
sys.exit(compare.main())
