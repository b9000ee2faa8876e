"""Fails unless each CUDA call in the IR on stdin is checked. Prints the functions called."""

import re
import sys

called = set()
source = sys.stdin.read()
for call in re.finditer(r"(?:(%\w+) = )?(?:(?:func\.)?call @(cuda\w+)|llvm\.call %\w+)\(", source):
    # The one function that is called through a pointer.
    status, name = call[1], call[2] or "cudaMemcpyBatchAsync"
    check = (
        rf".*\n(?:.*\n)?? *(%\w+) = .*call @ballastCudaCheck\(%\w+, {status},"
        r".*\n(?:.*\n)?? *(%\w+) = arith.cmpi eq, \1,.*\n *cf.assert \2,"
    )
    if not re.match(check, source[call.end() :]):
        sys.exit(f"the status of {name} is not checked")
    called.add(name)
print(*sorted(called))
