"""Prints a program with a parameter of each element type, or with --inputs its arguments.

Two elements come from the initial value and the third from a scalar argument.
"""

import sys

TYPES = [("i1", "true, false, false", "true")]
for bits in (8, 16, 32, 64):
    half = 2 ** (bits - 1)
    TYPES.append((f"i{bits}", f"{-half}, {half - 1}, 0", "-1"))
    TYPES.append((f"ui{bits}", f"0, {2 * half - 1}, 0", f"{half}"))
TYPES += [
    ("index", "0, 4294967296, 0", "-1"),
    *((name, "1.5, -2.0, 0.0", "4") for name in ("f8E4M3FN", "f8E5M2")),
    ("f8E8M0FNU", "1.0, 2.0, 1.0", "4"),
    *((name, "1.5, -2.0, 0.0", "4") for name in ("f16", "bf16", "f32")),
    ("f64", "0.1, -2.0, 0.0", "4"),
    *((f"complex<f{bits}>", "(1., 2.), (3., 4.), (0., 0.)", "[5,6]") for bits in (32, 64, 16)),
    *((name, "1.5, -2.0, 0.0", "4") for name in ("f8E4M3FNUZ", "f8E5M2FNUZ")),
    *((name, "1.5, -2.0, 0.0", "4") for name in ("f4E2M1FN", "f6E2M3FN", "f6E3M2FN")),
]

if "--inputs" in sys.argv:
    print(*(f"--input={argument}" for _, _, argument in TYPES))
    sys.exit()

arguments, values, tensors, body = [], [], [], []
for n, (element, initial, _) in enumerate(TYPES):
    tensor = f"tensor<3x{element}>"
    print(f"ballast.parameter @p{n} : {tensor} = dense<[{initial}]>")
    print(f"ballast.tag @t{n} covers [@p{n}]")
    arguments.append(f"%x{n}: {element}")
    values.append(f"%saved{n}")
    tensors.append(tensor)
    body += [
        f"%r{n} = ballast.get @p{n} : !ballast.ref<3x{element}>",
        f"%old{n} = ballast.read %r{n} : {tensor}",
        f"%new{n} = tensor.insert %x{n} into %old{n}[%last] : {tensor}",
        f"ballast.inplace %r{n} = %new{n} : {tensor}",
        f"ballast.backup @t{n}",
        f"%saved{n} = ballast.peek @t{n}, @p{n} : {tensor}",
    ]
print(f"func.func @main({', '.join(arguments)}) -> ({', '.join(tensors)}) {{")
print("%last = arith.constant 2 : index", *body, sep="\n")
print(f"return {', '.join(values)} : {', '.join(tensors)}\n}}")
