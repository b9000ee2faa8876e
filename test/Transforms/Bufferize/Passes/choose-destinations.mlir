// RUN: ballast-opt %s --ballast-choose-destinations | FileCheck %s

// CHECK-LABEL: @carried
// CHECK: iter_args(%[[ARGUMENT:.*]] = %
// CHECK-NEXT: linalg.exp {{.*}} outs(%[[ARGUMENT]] :
func.func @carried(%n: index, %x: tensor<4xf32>) -> tensor<4xf32> {
  %empty = tensor.empty() : tensor<4xf32>
  %r = scf.for %i = %n to %n step %n iter_args(%t = %x) -> tensor<4xf32> {
    %new = linalg.exp ins(%t : tensor<4xf32>) outs(%empty : tensor<4xf32>) -> tensor<4xf32>
    scf.yield %new : tensor<4xf32>
  }
  return %r : tensor<4xf32>
}

// The slice must not be written before its bounds are checked.
// CHECK-LABEL: @checked
// CHECK-NOT: tensor.extract_slice
func.func @checked(%x: f32, %t: tensor<8xf32>, %i: index, %inside: i1) -> tensor<8xf32> {
  %empty = tensor.empty() : tensor<2xf32>
  %new = linalg.fill ins(%x : f32) outs(%empty : tensor<2xf32>) -> tensor<2xf32>
  cf.assert %inside, "out of bounds"
  %u = tensor.insert_slice %new into %t[%i] [2] [1] : tensor<2xf32> into tensor<8xf32>
  return %u : tensor<8xf32>
}
