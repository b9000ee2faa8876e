"""Prints a program that adds its argument to the rows of a parameter, in turn."""

import sys

ROW, TABLE = "2xi32", "3x2xi32"
print(f"ballast.parameter @w : tensor<{TABLE}> = dense<0>")
print(f"func.func @main(%x: tensor<{ROW}>) -> tensor<{ROW}> {{")
print(f"%w = ballast.get @w : !ballast.ref<{TABLE}>")
for i in range(int(sys.argv[1])):
    types = f"!ballast.ref<{TABLE}> to !ballast.ref<{ROW}>"
    print(f"%row{i} = ballast.slice %w[{i % 3}, 0] [1, 2] [1, 1] : {types}")
    print(f"%old{i} = ballast.read %row{i} : tensor<{ROW}>")
    print(f"%new{i} = arith.addi %old{i}, %x : tensor<{ROW}>")
    print(f"ballast.inplace %row{i} = %new{i} : tensor<{ROW}>")
print(f"return %new0 : tensor<{ROW}>\n}}")
