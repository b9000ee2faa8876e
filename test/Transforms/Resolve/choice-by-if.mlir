// RUN: ballast-opt %s --ballast-resolve-inplace --verify-diagnostics -o %t.mlir
// RUN: FileCheck %s --implicit-check-not=ballast. < %t.mlir
// RUN: ballast-run %t.mlir --json --input true --input 1 --input 10 \
// RUN:   | FileCheck %s --check-prefix=OUTER
// RUN: ballast-run %s --json --reference --input true --input 1 --input 10 \
// RUN:   | FileCheck %s --check-prefix=OUTER
// OUTER: "results":[2,2],"stats"
// RUN: ballast-run %t.mlir --json --input false --input 1 --input 10 \
// RUN:   | FileCheck %s --check-prefix=INNER
// RUN: ballast-run %s --json --reference --input false --input 1 --input 10 \
// RUN:   | FileCheck %s --check-prefix=INNER
// INNER: "results":[1,20],"stats"

// The variable of the else region outlives it, as a result beside the selector.
// CHECK: scf.if %arg0 -> (tensor<i32>, index)
func.func @main(%c: i1, %x: tensor<i32>, %y: tensor<i32>) -> (tensor<i32>, tensor<i32>) {
  %outer = ballast.var %x : tensor<i32>
  %chosen = scf.if %c -> !ballast.ref<i32> {
    scf.yield %outer : !ballast.ref<i32>
  } else {
    %inner = ballast.var %y : tensor<i32>
    scf.yield %inner : !ballast.ref<i32>
  }
  %old = ballast.read %chosen : tensor<i32>
  %new = arith.addi %old, %old : tensor<i32>
  ballast.inplace %chosen = %new : tensor<i32>
  %0 = ballast.read %outer : tensor<i32>
  %1 = ballast.read %chosen : tensor<i32>
  return %0, %1 : tensor<i32>, tensor<i32>
}
