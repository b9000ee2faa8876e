// RUN: ballast-opt %s --ballast-resolve-inplace --verify-diagnostics -o %t.mlir
// RUN: FileCheck %s --implicit-check-not=ballast. < %t.mlir
// RUN: ballast-run %t.mlir --json --input 0 --input 1 --input 10 \
// RUN:   | FileCheck %s --check-prefix=FIRST
// RUN: ballast-run %s --json --reference --input 0 --input 1 --input 10 \
// RUN:   | FileCheck %s --check-prefix=FIRST
// FIRST: "results":[11,10],"stats"
// RUN: ballast-run %t.mlir --json --input 5 --input 1 --input 10 \
// RUN:   | FileCheck %s --check-prefix=SECOND
// RUN: ballast-run %s --json --reference --input 5 --input 1 --input 10 \
// RUN:   | FileCheck %s --check-prefix=SECOND
// SECOND: "results":[1,11],"stats"
// RUN: ballast-run %t.mlir --json --input 2 --input 1 --input 10 \
// RUN:   | FileCheck %s --check-prefix=NEITHER
// RUN: ballast-run %s --json --reference --input 2 --input 1 --input 10 \
// RUN:   | FileCheck %s --check-prefix=NEITHER
// NEITHER: "results":[1,10],"stats"

// CHECK: scf.index_switch %{{.*}} -> tensor<i32>, tensor<i32>
func.func @main(%case: index, %x: tensor<i32>, %y: tensor<i32>) -> (tensor<i32>, tensor<i32>) {
  %a = ballast.var %x : tensor<i32>
  %b = ballast.var %y : tensor<i32>
  scf.index_switch %case
  case 0 {
    %old = ballast.read %a : tensor<i32>
    %new = arith.addi %old, %y : tensor<i32>
    ballast.inplace %a = %new : tensor<i32>
    scf.yield
  }
  case 5 {
    %old1 = ballast.read %b : tensor<i32>
    %new1 = arith.addi %old1, %x : tensor<i32>
    ballast.inplace %b = %new1 : tensor<i32>
    scf.yield
  }
  default {
    scf.yield
  }
  %0 = ballast.read %a : tensor<i32>
  %1 = ballast.read %b : tensor<i32>
  return %0, %1 : tensor<i32>, tensor<i32>
}
