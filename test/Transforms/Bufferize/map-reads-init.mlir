// RUN: ballast-run %s | FileCheck %s
// RUN: ballast-run %s --reference | FileCheck %s
// CHECK: result 0: I32[2] = [9, 16]
// CHECK: result 1: I32[2] = [3, 4]

// The init is read, so neither a new buffer nor that of @squares can stand for it.
ballast.parameter @w : tensor<2xi32> = dense<[3, 4]>
ballast.parameter @squares : tensor<2xi32> = dense<0>

func.func @main() -> (tensor<2xi32>, tensor<2xi32>) {
  %w = ballast.get @w : !ballast.ref<2xi32>
  %squares = ballast.get @squares : !ballast.ref<2xi32>
  %old = ballast.read %w : tensor<2xi32>
  %new = linalg.map outs(%old : tensor<2xi32>) (%init: i32) {
    %square = arith.muli %init, %init : i32
    linalg.yield %square : i32
  }
  ballast.inplace %squares = %new : tensor<2xi32>
  return %new, %old : tensor<2xi32>, tensor<2xi32>
}
