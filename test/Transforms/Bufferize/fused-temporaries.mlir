// RUN: ballast-opt %s --ballast-prepare-tensors --ballast-fuse-updates | FileCheck %s

// CHECK-LABEL: func @chain
// CHECK: linalg.generic
// CHECK-NOT: linalg.generic
// CHECK: ballast.invoke
func.func @chain(%x: tensor<?xf32>, %y: tensor<?xf32>) {
  %a = arith.mulf %x, %y : tensor<?xf32>
  %b = arith.addf %a, %y : tensor<?xf32>
  ballast.invoke ordered "f" ins(%b : tensor<?xf32>)
  return
}

// Fused, the product would keep two tensors alive during the kernel.
// CHECK-LABEL: func @across_a_kernel
// CHECK: arith.mulf
// CHECK: ballast.invoke
func.func @across_a_kernel(%x: tensor<4xf32>, %y: tensor<4xf32>) -> tensor<4xf32> {
  %a = arith.mulf %x, %y : tensor<4xf32>
  %z = ballast.invoke "f" -> tensor<4xf32>
  %b = arith.addf %a, %z : tensor<4xf32>
  return %b : tensor<4xf32>
}

// Fused, the negation would need a copy of the old value.
// CHECK-LABEL: func @across_an_update
// CHECK: arith.negf
// CHECK: arith.mulf
func.func @across_an_update(%w: !ballast.ref<4xf32>) -> tensor<4xf32> {
  %old = ballast.read %w : tensor<4xf32>
  %a = arith.negf %old : tensor<4xf32>
  %new = arith.mulf %old, %old : tensor<4xf32>
  %b = arith.addf %a, %new : tensor<4xf32>
  ballast.inplace %w = %new : tensor<4xf32>
  return %b : tensor<4xf32>
}
