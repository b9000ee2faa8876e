// RUN: ballast-opt %s --ballast-tensors-to-buffers | FileCheck %s --implicit-check-not=tensor

// A layout reaches the second argument only in the second iteration. The strides that all buffers
// agree on stay in the type, and the third argument stays dense.
// CHECK: scf.for
// CHECK-SAME: -> (memref<2xf32, strided<[1], offset: ?>>, memref<2xf32, strided<[1], offset: ?>>, memref<2xf32>)
func.func @rotated(%n: index, %x: tensor<2xf32>, %long: tensor<8xf32>) -> f32 {
  %r:3 = scf.for %i = %n to %n step %n iter_args(%a = %x, %b = %x, %c = %x)
      -> (tensor<2xf32>, tensor<2xf32>, tensor<2xf32>) {
    %slice = tensor.extract_slice %long[%i] [2] [1] : tensor<8xf32> to tensor<2xf32>
    scf.yield %slice, %a, %c : tensor<2xf32>, tensor<2xf32>, tensor<2xf32>
  }
  %element = tensor.extract %r#1[%n] : tensor<2xf32>
  return %element : f32
}
