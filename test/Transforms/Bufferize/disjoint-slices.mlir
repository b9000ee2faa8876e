// RUN: ballast-run %s --in-place --count-copies --repeat 2 | FileCheck %s --check-prefixes=CHECK,BYTES
// RUN: ballast-run %s --reference --repeat 2 | FileCheck %s
// CHECK: result 0: I32[4] = [-13, -22, -81, -256]
// BYTES: bytes copied by the program: 0

ballast.parameter @w : tensor<4xi32> = dense<[1, 2, 3, 4]>

// The first half takes in the second, and the second is squared.
func.func @main() -> tensor<4xi32> {
  %r = ballast.get @w : !ballast.ref<4xi32>
  %w = ballast.read %r : tensor<4xi32>
  %a = tensor.extract_slice %w[0] [2] [1] : tensor<4xi32> to tensor<2xi32>
  %b = tensor.extract_slice %w[2] [2] [1] : tensor<4xi32> to tensor<2xi32>
  %sum = arith.addi %a, %b : tensor<2xi32>
  %square = arith.muli %b, %b : tensor<2xi32>
  %half = tensor.insert_slice %sum into %w[0] [2] [1] : tensor<2xi32> into tensor<4xi32>
  %new = tensor.insert_slice %square into %half[2] [2] [1] : tensor<2xi32> into tensor<4xi32>
  ballast.inplace %r = %new : tensor<4xi32>
  %zero = arith.constant dense<0> : tensor<4xi32>
  %negated = arith.subi %zero, %new : tensor<4xi32>
  return %negated : tensor<4xi32>
}
