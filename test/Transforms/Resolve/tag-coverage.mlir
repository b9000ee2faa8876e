// RUN: ballast-opt %s --ballast-resolve-inplace | FileCheck %s

ballast.parameter @inside : tensor<1xf32> = dense<1.0>
ballast.parameter @outside : tensor<2xf32> = dense<2.0>
ballast.tag @some covers [@inside]
ballast.tag @hashes verify_only

// A tag op leaves alone what its tag does not cover.
// RUN: ballast-run %s --json --entry partial --input [5] --input [6,7] \
// RUN:   | FileCheck %s --check-prefix=PARTIAL
// RUN: ballast-run %s --json --reference --entry partial --input [5] --input [6,7] \
// RUN:   | FileCheck %s --check-prefix=PARTIAL
// PARTIAL{LITERAL}: "results":[[1.0],[6.0, 7.0]],"stats"
// CHECK-LABEL: @partial
// CHECK-NOT: ballast.inplace {{.*}} : tensor<2xf32>
// CHECK: ballast.restore @some
// CHECK-NOT: ballast.read {{.*}} : tensor<2xf32>
// CHECK: return
func.func @partial(%x: tensor<1xf32>, %y: tensor<2xf32>) -> (tensor<1xf32>, tensor<2xf32>) {
  %inside = ballast.get @inside : !ballast.ref<1xf32>
  %outside = ballast.get @outside : !ballast.ref<2xf32>
  ballast.inplace %outside = %y : tensor<2xf32>
  ballast.backup @some
  ballast.inplace %inside = %x : tensor<1xf32>
  ballast.restore @some
  %0 = ballast.read %inside : tensor<1xf32>
  %1 = ballast.read %outside : tensor<2xf32>
  return %0, %1 : tensor<1xf32>, tensor<2xf32>
}

// This restore looks at the parameters, so a write has to reach memory before it.
// RUN: ballast-run %s --json --entry verified --input [1] | FileCheck %s --check-prefix=SAME
// RUN: ballast-run %s --json --reference --entry verified --input [1] \
// RUN:   | FileCheck %s --check-prefix=SAME
// SAME: "results":[],"stats"
// RUN: not ballast-run %s --entry verified --input [5] 2>&1 | FileCheck %s --check-prefix=CHANGED
// RUN: not ballast-run %s --reference --entry verified --input [5] 2>&1 \
// RUN:   | FileCheck %s --check-prefix=CHANGED
// RUN: not ballast-run %s %on_double --entry verified --input [5] 2>&1 \
// RUN:   | FileCheck %s --check-prefix=CHANGED
// CHANGED: error: {{.*}}parameter 'inside' has changed
func.func @verified(%x: tensor<1xf32>) {
  %inside = ballast.get @inside : !ballast.ref<1xf32>
  ballast.backup @hashes
  ballast.inplace %inside = %x : tensor<1xf32>
  ballast.restore @hashes
  return
}
