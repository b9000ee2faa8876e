// RUN: ballast-opt %s --ballast-resolve-inplace | FileCheck %s

// Code outside the module may look at any parameter, and change it.
ballast.parameter @w : tensor<1xf32> = dense<0.0>
func.func private @elsewhere()

// CHECK-LABEL: @main
// CHECK: ballast.inplace %[[W:.*]] = %arg0
// CHECK-NEXT: call @elsewhere
// CHECK-NEXT: %[[AFTER:.*]] = ballast.read %[[W]]
// CHECK-NEXT: return %[[AFTER]]
func.func @main(%x: tensor<1xf32>) -> tensor<1xf32> {
  %w = ballast.get @w : !ballast.ref<1xf32>
  ballast.inplace %w = %x : tensor<1xf32>
  call @elsewhere() : () -> ()
  %after = ballast.read %w : tensor<1xf32>
  return %after : tensor<1xf32>
}
