// RUN: ballast-opt %s --ballast-resolve-inplace --verify-diagnostics -o %t.mlir
// RUN: FileCheck %s --implicit-check-not=ballast. < %t.mlir
// RUN: ballast-run %t.mlir --json --input 3 --input 1 --input 0 | FileCheck %s --check-prefix=ODD
// RUN: ballast-run %s --json --reference --input 3 --input 1 --input 0 \
// RUN:   | FileCheck %s --check-prefix=ODD
// ODD: "results":[4,8,8],"stats"
// RUN: ballast-run %t.mlir --json --input 2 --input 1 --input 0 | FileCheck %s --check-prefix=EVEN
// RUN: ballast-run %s --json --reference --input 2 --input 1 --input 0 \
// RUN:   | FileCheck %s --check-prefix=EVEN
// EVEN: "results":[4,2,4],"stats"

!ref = !ballast.ref<i32>

// The loop exchanges two selectors.
// CHECK: scf.for {{.*}} -> (index, index, tensor<i32>, tensor<i32>)
func.func @main(%n: index, %x: tensor<i32>, %y: tensor<i32>)
    -> (tensor<i32>, tensor<i32>, tensor<i32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %a = ballast.var %x : tensor<i32>
  %b = ballast.var %y : tensor<i32>
  %last:2 = scf.for %i = %c0 to %n step %c1 iter_args(%front = %a, %back = %b) -> (!ref, !ref) {
    %old = ballast.read %front : tensor<i32>
    %new = arith.addi %old, %old : tensor<i32>
    ballast.inplace %back = %new : tensor<i32>
    scf.yield %back, %front : !ref, !ref
  }
  %0 = ballast.read %a : tensor<i32>
  %1 = ballast.read %b : tensor<i32>
  %2 = ballast.read %last#0 : tensor<i32>
  return %0, %1, %2 : tensor<i32>, tensor<i32>, tensor<i32>
}
