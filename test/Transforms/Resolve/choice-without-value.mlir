// RUN: ballast-opt %s --ballast-resolve-inplace --verify-diagnostics -o %t.mlir
// RUN: FileCheck %s --implicit-check-not=ballast.var < %t.mlir
// RUN: ballast-run %t.mlir --json --input false --input 3 | FileCheck %s --check-prefix=OTHER
// RUN: ballast-run %s --json --reference --input false --input 3 \
// RUN:   | FileCheck %s --check-prefix=OTHER
// OTHER: "results":[6],"stats"
// RUN: not ballast-run %t.mlir --input true --input 3 2>&1 | FileCheck %s --check-prefix=UNSET
// RUN: not ballast-run %s --reference --input true --input 3 2>&1 \
// RUN:   | FileCheck %s --check-prefix=UNSET
// UNSET: error: {{.*}}parameter 'w' has no value

ballast.parameter @w : tensor<i32>

// A parameter needs a value only where it is the chosen one.
// CHECK: scf.if
// CHECK-NEXT: ballast.require
func.func @main(%c: i1, %x: tensor<i32>) -> tensor<i32> {
  %w = ballast.get @w : !ballast.ref<i32>
  %local = ballast.var %x : tensor<i32>
  %chosen = arith.select %c, %w, %local : !ballast.ref<i32>
  %old = ballast.read %chosen : tensor<i32>
  %new = arith.addi %old, %x : tensor<i32>
  ballast.inplace %chosen = %new : tensor<i32>
  %0 = ballast.read %local : tensor<i32>
  return %0 : tensor<i32>
}
