// RUN: ballast-opt %s --ballast-place-tensors | FileCheck %s --check-prefix=KEPT
// RUN: ballast-run %s | FileCheck %s
// CHECK: result 0: I32 = 7

// The op is unused, but the loan in its body is still looked at, so the op must not be erased.
// KEPT: linalg.map
// KEPT: bufferization.to_tensor
// KEPT: linalg.yield
ballast.parameter @w : tensor<i32> = dense<7>
func.func @main() -> i32 {
  %w = ballast.get @w : !ballast.ref<i32>
  %first = ballast.read %w : tensor<i32>
  %x = tensor.extract %first[] : tensor<i32>
  %empty = tensor.empty() : tensor<2xi32>
  %unused = linalg.map outs(%empty : tensor<2xi32>) (%out: i32) {
    %now = ballast.read %w : tensor<i32>
    %element = tensor.extract %now[] : tensor<i32>
    linalg.yield %element : i32
  }
  return %x : i32
}
