// RUN: ballast-opt %s --ballast-prepare-tensors --ballast-fuse-updates | FileCheck %s

// CHECK: linalg.generic
// CHECK-NOT: linalg.generic
// CHECK: arith.mulf
// CHECK-NEXT: arith.subf
// CHECK-NOT: linalg.generic
// CHECK: ballast.inplace {{.*}} {ballast.in_place}
func.func @step(%w: !ballast.ref<4xf32>, %g: tensor<4xf32>, %rate: tensor<4xf32>) {
  %old = ballast.read %w : tensor<4xf32>
  %step = arith.mulf %g, %rate : tensor<4xf32>
  %new = arith.subf %old, %step : tensor<4xf32>
  ballast.inplace %w = %new {ballast.in_place} : tensor<4xf32>
  return
}
