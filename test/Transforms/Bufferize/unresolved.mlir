// RUN: ballast-opt %s --ballast-bufferize=lend=false \
// RUN:   | FileCheck %s --implicit-check-not=ballast.buffer

// Captures are recorded first. Unresolved, each access goes through a buffer of its own.
// CHECK: ballast.parameter @w
// CHECK: @main(%[[X:.*]]: memref<2xf32>) -> memref<2xf32>
// CHECK: ballast.load %[[W:.*]] into %[[OLD:.*]] :
// CHECK: ballast.store %[[X]] into %[[W]]
// CHECK: return %[[OLD]]
func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
  %w = ballast.capture "w" : !ballast.ref<2xf32>
  %old = ballast.read %w : tensor<2xf32>
  ballast.inplace %w = %x : tensor<2xf32>
  return %old : tensor<2xf32>
}
