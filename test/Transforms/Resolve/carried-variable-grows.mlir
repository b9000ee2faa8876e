// RUN: ballast-opt %s --ballast-resolve-inplace --canonicalize \
// RUN:   | ballast-run - --input 2 | FileCheck %s
// RUN: ballast-run %s --input 2 --reference | FileCheck %s
// CHECK: result 0: I32[3] = [4, 5, 6]

// The loop starts with no variable, and canonicalization must not keep that shape.
ballast.parameter @w : tensor<?xi32> = dense<[1, 2]> : tensor<2xi32>

func.func @main(%n: index) -> tensor<?xi32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %w = ballast.get @w : !ballast.ref<?xi32>
  %last = scf.for %i = %c0 to %n step %c1 iter_args(%r = %w) -> !ballast.ref<?xi32> {
    %three = arith.constant dense<[4, 5, 6]> : tensor<3xi32>
    %any = tensor.cast %three : tensor<3xi32> to tensor<?xi32>
    %variable = ballast.var %any : tensor<?xi32>
    scf.yield %variable : !ballast.ref<?xi32>
  }
  %value = ballast.read %last : tensor<?xi32>
  return %value : tensor<?xi32>
}
