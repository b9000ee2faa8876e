// RUN: ballast-opt %s --ballast-place-tensors | FileCheck %s

// The bound is a constant that nothing has folded. The loop replaces only half of the argument, so
// its copy needs the argument's elements.
// CHECK-LABEL: @half
// CHECK: bufferization.alloc_tensor() copy(%arg0)
func.func @half(%t: tensor<4xf32>, %x: f32) -> tensor<4xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %end = arith.addi %c1, %c1 : index
  %r = scf.for %i = %c0 to %end step %c1 iter_args(%o = %t) -> tensor<4xf32> {
    %u = tensor.insert %x into %o[%i] : tensor<4xf32>
    scf.yield %u : tensor<4xf32>
  }
  return %r : tensor<4xf32>
}

// CHECK-LABEL: @all
// CHECK: bufferization.alloc_tensor() : tensor<4xf32>
func.func @all(%t: tensor<4xf32>, %x: f32) -> tensor<4xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %end = arith.addi %c2, %c2 : index
  %r = scf.for %i = %c0 to %end step %c1 iter_args(%o = %t) -> tensor<4xf32> {
    %u = tensor.insert %x into %o[%i] : tensor<4xf32>
    scf.yield %u : tensor<4xf32>
  }
  return %r : tensor<4xf32>
}
