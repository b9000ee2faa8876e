// RUN: ballast-opt %s --ballast-resolve-inplace --verify-diagnostics -o %t.mlir
// RUN: FileCheck %s < %t.mlir
// RUN: ballast-run %t.mlir --json --input 10 | FileCheck %s --check-prefix=VALUE
// RUN: ballast-run %s --json --reference --input 10 | FileCheck %s --check-prefix=VALUE
// VALUE: "results":[11],"stats"

ballast.parameter @w : tensor<i32> = dense<1>

// No caller can get this reference, so the parameter still resolves.
// CHECK: func.func private @weight() {
func.func private @weight() -> !ballast.ref<i32> {
  %w = ballast.get @w : !ballast.ref<i32>
  return %w : !ballast.ref<i32>
}

// CHECK-LABEL: @main
// CHECK: %[[SUM:.*]] = arith.addi
// CHECK: return %[[SUM]]
func.func @main(%x: tensor<i32>) -> tensor<i32> {
  %w = ballast.get @w : !ballast.ref<i32>
  %old = ballast.read %w : tensor<i32>
  %new = arith.addi %old, %x : tensor<i32>
  ballast.inplace %w = %new : tensor<i32>
  %0 = ballast.read %w : tensor<i32>
  return %0 : tensor<i32>
}
