"""A failed check reaches the caller with its message, and the state stays usable."""

import subprocess
import sys

sys.path.insert(0, sys.argv[1])
from iree_program import IreeProgram

command = ["ballast-opt", sys.argv[2], "--ballast-functionalize", "--ballast-prepare-for-backend"]
program = IreeProgram(subprocess.check_output(command, text=True), {"w": [5, 6]})
try:
    program.call("restore", program.convert_inputs("restore", [1]))
except RuntimeError as error:
    print(str(error).replace("\n", " "))
program.call("backup", [])
print("then it holds", *program.call("peek", []))
