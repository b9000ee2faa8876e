// RUN: ballast-opt %s --ballast-bufferize | FileCheck %s
// RUN: ballast-run %s | FileCheck %s --check-prefix=RESULT
// RUN: ballast-run %s --reference | FileCheck %s --check-prefix=RESULT

// RESULT: result 0: F32 = 14.0
// RESULT: result 1: F32 = 14.0

ballast.parameter @w : tensor<3xf32> = dense<[1.0, 2.0, 3.0]>

// CHECK-LABEL: func @norm
// CHECK-NOT: memref.alloc{{.*}}3xf32
// CHECK: iterator_types = ["reduction"]
// CHECK: arith.mulf
// CHECK-NEXT: arith.addf
func.func @norm() -> tensor<f32> {
  %w = ballast.get @w : !ballast.ref<3xf32>
  %old = ballast.read %w : tensor<3xf32>
  %squares = arith.mulf %old, %old : tensor<3xf32>
  %zero = arith.constant dense<0.0> : tensor<f32>
  %sum = linalg.reduce { arith.addf } ins(%squares : tensor<3xf32>) outs(%zero : tensor<f32>)
      dimensions = [0]
  return %sum : tensor<f32>
}

// The squares stay before the write, since to fuse them would take a copy of the weight.
// CHECK-LABEL: func @norm_after_write
// CHECK-NOT: memref.copy
// CHECK: linalg.reduce
func.func @norm_after_write() -> tensor<f32> {
  %w = ballast.get @w : !ballast.ref<3xf32>
  %old = ballast.read %w : tensor<3xf32>
  %squares = arith.mulf %old, %old : tensor<3xf32>
  %new = arith.addf %old, %old : tensor<3xf32>
  ballast.inplace %w = %new : tensor<3xf32>
  %zero = arith.constant dense<0.0> : tensor<f32>
  %sum = linalg.reduce { arith.addf } ins(%squares : tensor<3xf32>) outs(%zero : tensor<f32>)
      dimensions = [0]
  return %sum : tensor<f32>
}

func.func @main() -> (tensor<f32>, tensor<f32>) {
  %first = call @norm() : () -> tensor<f32>
  %second = call @norm_after_write() : () -> tensor<f32>
  return %first, %second : tensor<f32>, tensor<f32>
}
