// RUN: ballast-opt %s --ballast-copy-at-every-write | FileCheck %s

// CHECK: ballast.load
// CHECK: %[[COPY:.*]] = bufferization.alloc_tensor() copy
// CHECK-NEXT: tensor.insert %arg1 into %[[COPY]]
// CHECK: ballast.store
func.func @set(%r: !ballast.ref<f32>, %x: f32) {
  %old = ballast.read %r : tensor<f32>
  %new = tensor.insert %x into %old[] : tensor<f32>
  ballast.inplace %r = %new : tensor<f32>
  return
}
