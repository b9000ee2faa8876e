// RUN: ballast-opt %s --ballast-resolve-inplace --verify-diagnostics -o %t.mlir
// RUN: FileCheck %s < %t.mlir
// RUN: ballast-run %t.mlir --json --input 0 | FileCheck %s --check-prefix=SAME
// RUN: ballast-run %s --json --reference --input 0 | FileCheck %s --check-prefix=SAME
// SAME: "results":[1],"stats"
// RUN: not ballast-run %t.mlir --input 5 2>&1 | FileCheck %s --check-prefix=CHANGED
// RUN: not ballast-run %s --reference --input 5 2>&1 | FileCheck %s --check-prefix=CHANGED
// CHANGED: error: {{.*}}parameter 'w' has changed since the backup

ballast.parameter @w : tensor<i32> = dense<1>
ballast.tag @hashes verify_only

// This restore looks at the parameter, so the write through the argument must reach memory first.
// CHECK: ballast.inplace
// CHECK-NEXT: ballast.restore @hashes
func.func private @addAndVerify(%r: !ballast.ref<i32>, %x: tensor<i32>) {
  %old = ballast.read %r : tensor<i32>
  %new = arith.addi %old, %x : tensor<i32>
  ballast.inplace %r = %new : tensor<i32>
  ballast.restore @hashes
  return
}

func.func @main(%x: tensor<i32>) -> tensor<i32> {
  %w = ballast.get @w : !ballast.ref<i32>
  ballast.backup @hashes
  call @addAndVerify(%w, %x) : (!ballast.ref<i32>, tensor<i32>) -> ()
  %0 = ballast.read %w : tensor<i32>
  return %0 : tensor<i32>
}
