"""Prints a program that passes a reference down a chain of `calls` or `blocks`, then writes it."""

import sys

REF, TENSOR = "!ballast.ref<1xf32>", "tensor<1xf32>"
kind, length = sys.argv[1], int(sys.argv[2])


def call(i):
    return f"call @f{i}(%r, %y) : ({REF}, {TENSOR}) -> ()"


print(f"func.func @main(%x: {TENSOR}, %y: {TENSOR}) -> {TENSOR} {{")
print(f"%r = ballast.var %x : {TENSOR}")
if kind == "calls":
    print(call(0))
else:
    passed = "%r"
    for i in range(length):
        print(f"cf.br ^b{i}({passed} : {REF})\n^b{i}(%r{i}: {REF}):")
        passed = f"%r{i}"
    print(f"ballast.inplace {passed} = %y : {TENSOR}")
print(f"%now = ballast.read %r : {TENSOR}\nreturn %now : {TENSOR}\n}}")

if kind == "calls":
    for i in range(length):
        body = call(i + 1) if i + 1 < length else f"ballast.inplace %r = %y : {TENSOR}"
        print(f"func.func private @f{i}(%r: {REF}, %y: {TENSOR}) {{\n{body}\nreturn\n}}")
