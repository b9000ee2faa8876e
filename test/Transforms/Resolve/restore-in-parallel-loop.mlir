// RUN: ballast-opt %s --ballast-resolve-inplace --verify-diagnostics -o %t.mlir
// RUN: FileCheck %s < %t.mlir
// RUN: ballast-run %t.mlir --json --input 0 --input true | FileCheck %s --check-prefix=RESTORED
// RUN: ballast-run %s --json --reference --input 0 --input true \
// RUN:   | FileCheck %s --check-prefix=RESTORED
// RESTORED: "results":[1],"stats"
// RUN: ballast-run %t.mlir --json --input 0 --input false | FileCheck %s --check-prefix=KEPT
// RUN: ballast-run %s --json --reference --input 0 --input false | FileCheck %s --check-prefix=KEPT
// KEPT: "results":[2],"stats"

ballast.parameter @w : tensor<i32> = dense<1>
ballast.tag @t

// The parallel loop cannot carry what its restore writes.
// CHECK: ballast.inplace
// CHECK-NEXT: scf.forall
// CHECK-NEXT: scf.if %{{.*}} {
// CHECK-NEXT: ballast.restore
// CHECK: ballast.read
func.func @main(%first: index, %undo: i1) -> tensor<i32> {
  %two = arith.constant dense<2> : tensor<i32>
  // expected-remark @+1 {{parameter @w stays in memory, because it may be written inside}}
  %w = ballast.get @w : !ballast.ref<i32>
ballast.backup @t
  ballast.inplace %w = %two : tensor<i32>
  // expected-note @+1 {{here}}
  scf.forall (%i) = (%first) to (1) step (1) {
    scf.if %undo {
      ballast.restore @t
    }
  }
  %0 = ballast.read %w : tensor<i32>
  return %0 : tensor<i32>
}
