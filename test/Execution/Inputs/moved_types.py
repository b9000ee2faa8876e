"""Runs each element type through references, views, swaps and a tag, with and without elements.

Usage: moved_types.py [OPTIONS OF ballast-run]
"""

import json
import subprocess
import sys

REAL = [1.5, -2.0, 0.25, 4.0]
COMPLEX = [[1.0, 2.0], [3.0, 4.0], [5.0, 6.0], [7.0, 8.0]]
VALUES: dict[str, list] = {
    "i1": [True, True, False, False],
    **dict.fromkeys(("f8E4M3FN", "f8E5M2", "f16", "bf16"), REAL),
    **dict.fromkeys(("complex<f32>", "complex<f64>"), COMPLEX),
}

FUNCTION = """
ballast.parameter @p{n} : {t} = {zeros}
ballast.tag @t{n} covers [@p{n}]
func.func private @swap{n}(%a: {r}, %b: {r}) {{
  ballast.swap %a, %b : {t}
  return
}}
func.func private @move{n}(%x: {t}, %outside: {r}) -> ({t}, {r}) {{
  %p = ballast.get @p{n} : {r}
  %v = ballast.var %x : {t}
  call @swap{n}(%p, %v) : ({r}, {r}) -> ()
  ballast.backup @t{n}
  %back = ballast.slice %p[{last}] [{size}] [-1] : {r} to {r}
  call @swap{n}(%back, %outside) : ({r}, {r}) -> ()
  ballast.restore @t{n}
  %restored = ballast.read %p : {t}
  return %restored, %outside : {t}, {r}
}}
"""

program, arguments, body, names, types, inputs, expected = [], [], [], [], [], [], []
cases = [(element, values) for element, full in VALUES.items() for values in (full, [])]
for n, (element, values) in enumerate(cases):
    size = len(values)
    t, r = f"tensor<{size}x{element}>", f"!ballast.ref<{size}x{element}>"
    zero = "false" if element == "i1" else "(0.0, 0.0)" if "complex" in element else "0.0"
    zeros = f"dense<{zero}>" if values else "dense<>"
    program.append(FUNCTION.format(n=n, t=t, r=r, zeros=zeros, size=size, last=max(size - 1, 0)))
    arguments.append(f"%x{n}: {t}, %outside{n}: {r}")
    body.append(f"%y{n}:2 = call @move{n}(%x{n}, %outside{n}) : ({t}, {r}) -> ({t}, {r})")
    names.append(f"%y{n}#0, %y{n}#1")
    types.append(f"{t}, {r}")
    inputs += [f"--input={json.dumps(values)}"] * 2
    expected += [values, values[::-1]]
program += [
    f"func.func @main({', '.join(arguments)}) -> ({', '.join(types)}) {{",
    *body,
    f"return {', '.join(names)} : {', '.join(types)}\n}}",
]

command = ["ballast-run", "-", "--json", *inputs, *sys.argv[1:]]
output = subprocess.check_output(command, input="\n".join(program), text=True)
results = json.loads(output)["results"]
if results != expected:
    sys.exit(f"expected {expected}\nbut got {results}")
