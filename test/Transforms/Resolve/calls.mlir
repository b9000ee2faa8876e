// RUN: ballast-opt %s --ballast-resolve-inplace | FileCheck %s
// RUN: ballast-run %s --json --input [3] | FileCheck %s --check-prefix=VALUE
// RUN: ballast-run %s --json --reference --input [3] | FileCheck %s --check-prefix=VALUE
// VALUE{LITERAL}: "results":[[3.0],[6.0]],"stats"

// A parameter goes through memory around the calls that touch it, however deep, and no others.
ballast.parameter @w : tensor<1xf32> = dense<0.0>

func.func private @double() {
  %w = ballast.get @w : !ballast.ref<1xf32>
  %old = ballast.read %w : tensor<1xf32>
  %new = arith.addf %old, %old : tensor<1xf32>
  ballast.inplace %w = %new : tensor<1xf32>
  return
}

func.func private @outer() {
  call @double() : () -> ()
  return
}

func.func private @unrelated() attributes {no_inline} {
  return
}

// CHECK-LABEL: @main
// CHECK-NEXT: %[[W:.*]] = ballast.get @w
// CHECK-NEXT: call @unrelated
// CHECK-NEXT: ballast.inplace %[[W]] = %arg0
// CHECK-NEXT: call @outer
// CHECK-NEXT: %[[AFTER:.*]] = ballast.read %[[W]]
// CHECK-NEXT: return %arg0, %[[AFTER]]
func.func @main(%x: tensor<1xf32>) -> (tensor<1xf32>, tensor<1xf32>) {
  %w = ballast.get @w : !ballast.ref<1xf32>
  ballast.inplace %w = %x : tensor<1xf32>
  call @unrelated() : () -> ()
  %before = ballast.read %w : tensor<1xf32>
  call @outer() : () -> ()
  %after = ballast.read %w : tensor<1xf32>
  return %before, %after : tensor<1xf32>, tensor<1xf32>
}
