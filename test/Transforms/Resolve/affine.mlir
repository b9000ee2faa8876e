// RUN: ballast-opt %s --ballast-resolve-inplace --verify-diagnostics -o %t.mlir
// RUN: FileCheck %s --implicit-check-not=ballast. < %t.mlir
// RUN: ballast-run %t.mlir --json --input 5 --input 1 --input 10 | FileCheck %s --check-prefix=FIVE
// RUN: ballast-run %s --json --reference --input 5 --input 1 --input 10 \
// RUN:   | FileCheck %s --check-prefix=FIVE
// FIVE: "results":[31],"stats"
// RUN: ballast-run %t.mlir --json --input 0 --input 1 --input 10 | FileCheck %s --check-prefix=NONE
// RUN: ballast-run %s --json --reference --input 0 --input 1 --input 10 \
// RUN:   | FileCheck %s --check-prefix=NONE
// NONE: "results":[1],"stats"

// The branch gains an else region, which yields the state unchanged.
// CHECK: affine.for {{.*}} iter_args(%[[CARRIED:.*]] = %arg1)
// CHECK-NEXT: affine.if
// CHECK: else
// CHECK-NEXT: affine.yield %[[CARRIED]]
func.func @main(%n: index, %x: tensor<i32>, %y: tensor<i32>) -> tensor<i32> {
  %r = ballast.var %x : tensor<i32>
  affine.for %i = 0 to %n {
    affine.if affine_set<(i) : (i - 2 >= 0)>(%i) {
      %old = ballast.read %r : tensor<i32>
      %new = arith.addi %old, %y : tensor<i32>
      ballast.inplace %r = %new : tensor<i32>
    }
  }
  %0 = ballast.read %r : tensor<i32>
  return %0 : tensor<i32>
}
