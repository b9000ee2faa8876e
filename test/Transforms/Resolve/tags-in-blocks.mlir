// RUN: ballast-opt %s --ballast-resolve-inplace --verify-diagnostics -o %t.mlir
// RUN: FileCheck %s < %t.mlir
// RUN: ballast-run %t.mlir --json --input true --input 10 | FileCheck %s --check-prefix=UNDONE
// RUN: ballast-run %s --json --reference --input true --input 10 \
// RUN:   | FileCheck %s --check-prefix=UNDONE
// UNDONE: "results":[11,11],"stats"
// RUN: ballast-run %t.mlir --json --input false --input 10 | FileCheck %s --check-prefix=KEPT
// RUN: ballast-run %s --json --reference --input false --input 10 \
// RUN:   | FileCheck %s --check-prefix=KEPT
// KEPT: "results":[21,11],"stats"

ballast.parameter @w : tensor<i32> = dense<1>
ballast.tag @t

// CHECK: ballast.inplace
// CHECK-NEXT: ballast.backup @t
// CHECK: ballast.restore @t
// CHECK-NEXT: %[[RESTORED:.*]] = ballast.read
// CHECK-NEXT: cf.br ^{{.*}}(%[[RESTORED]] :
func.func @main(%undo: i1, %x: tensor<i32>) -> (tensor<i32>, tensor<i32>) {
  %w = ballast.get @w : !ballast.ref<i32>
  %old = ballast.read %w : tensor<i32>
  %new = arith.addi %old, %x : tensor<i32>
  ballast.inplace %w = %new : tensor<i32>
  cf.br ^try
^try:
  ballast.backup @t
  %old1 = ballast.read %w : tensor<i32>
  %new1 = arith.addi %old1, %x : tensor<i32>
  ballast.inplace %w = %new1 : tensor<i32>
  cf.cond_br %undo, ^undo, ^done
^undo:
  ballast.restore @t
  cf.br ^done
^done:
  %now = ballast.read %w : tensor<i32>
  %saved = ballast.peek @t, @w : tensor<i32>
  return %now, %saved : tensor<i32>, tensor<i32>
}
