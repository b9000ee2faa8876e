// RUN: ballast-opt %s --ballast-resolve-inplace --verify-diagnostics -o %t.mlir
// RUN: FileCheck %s --implicit-check-not=ballast. < %t.mlir
// RUN: ballast-run %t.mlir --json --input true --input 1 --input 10 \
// RUN:   | FileCheck %s --check-prefix=EARLY
// RUN: ballast-run %s --json --reference --input true --input 1 --input 10 \
// RUN:   | FileCheck %s --check-prefix=EARLY
// EARLY: "results":[1],"stats"
// RUN: ballast-run %t.mlir --json --input false --input 1 --input 10 \
// RUN:   | FileCheck %s --check-prefix=LATE
// RUN: ballast-run %s --json --reference --input false --input 1 --input 10 \
// RUN:   | FileCheck %s --check-prefix=LATE
// LATE: "results":[11],"stats"

// Each exit yields the state that it has reached.
// CHECK: scf.execute_region -> tensor<i32>
// CHECK: scf.yield %arg1
// CHECK: %[[SUM:.*]] = arith.addi
// CHECK-NEXT: scf.yield %[[SUM]]
func.func @main(%skip: i1, %x: tensor<i32>, %y: tensor<i32>) -> tensor<i32> {
  %r = ballast.var %x : tensor<i32>
  scf.execute_region {
    cf.cond_br %skip, ^early, ^late
  ^early:
    scf.yield
  ^late:
    %old = ballast.read %r : tensor<i32>
    %new = arith.addi %old, %y : tensor<i32>
    ballast.inplace %r = %new : tensor<i32>
    scf.yield
  }
  %0 = ballast.read %r : tensor<i32>
  return %0 : tensor<i32>
}
