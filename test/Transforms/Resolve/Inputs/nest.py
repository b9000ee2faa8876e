"""Prints a program with one write under the given number of `scf.if`s."""

import sys

depth = int(sys.argv[1])
print("func.func @main(%c: i1, %x: tensor<1xf32>, %y: tensor<1xf32>) -> tensor<1xf32> {")
print("%r = ballast.var %x : tensor<1xf32>")
print("scf.if %c {\n" * depth + "ballast.inplace %r = %y : tensor<1xf32>" + "\n}" * depth)
print("%now = ballast.read %r : tensor<1xf32>\nreturn %now : tensor<1xf32>\n}")
