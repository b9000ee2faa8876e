"""Talks to ballast-random-driver, and outlives it if it crashes or hangs."""

import json
import os
import select
import signal
import subprocess
import tempfile
from collections import Counter

# An MLIR context never frees its attributes, so a process serves only so many requests.
REQUESTS_PER_PROCESS = 3000


class FaultError(Exception):
    """Says in one line what went wrong."""


class Driver:
    def __init__(self, executable, timeout):
        self.executable, self.timeout = executable, timeout
        self.process = self.log = None
        self.served = 0
        # The CPU time of each step.
        self.seconds = Counter()

    def start(self):
        self.log = tempfile.TemporaryFile()  # noqa: SIM115
        self.served = 0
        self.process = subprocess.Popen(
            [self.executable],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self.log,
            # Symbolizing a stack trace takes seconds.
            env=os.environ | {"LLVM_DISABLE_SYMBOLIZATION": "1"},
        )

    def stop(self):
        if self.process:
            self.process.kill()
            self.process.communicate()
            self.log.close()
            self.process = None

    def describe_exit(self):
        status = self.process.wait()
        self.log.seek(0)
        words = self.log.read().decode(errors="replace").partition("PLEASE submit")[0]
        cause = signal.Signals(-status).name if status < 0 else f"status {status}"
        return f"crashed with {cause} {' '.join(words.split())[:200]}".strip()

    def ask(self, **request):
        """The reply to a request, as Driver.cpp describes them."""
        if not self.process or self.served == REQUESTS_PER_PROCESS:
            self.stop()
            self.start()
        self.served += 1
        self.process.stdin.write(json.dumps(request).encode() + b"\n")
        self.process.stdin.flush()
        answers = select.select([self.process.stdout], [], [], self.timeout)[0]
        line = self.process.stdout.readline() if answers else b""
        if not line:
            cause = self.describe_exit() if answers else f"gave no answer in {self.timeout:g} s"
            self.stop()
            raise FaultError(cause)
        reply = json.loads(line)
        self.seconds.update(reply["seconds"])
        if "error" in reply:
            raise FaultError(reply["error"].partition("\n")[0][:300])
        return reply
