// RUN: ballast-opt %s --ballast-resolve-inplace --verify-diagnostics -o %t.mlir
// RUN: FileCheck %s --implicit-check-not=ballast. < %t.mlir
// RUN: ballast-run %t.mlir --json --input true --input 1 --input 10 \
// RUN:   | FileCheck %s --check-prefix=SWAPPED
// RUN: ballast-run %s --json --reference --input true --input 1 --input 10 \
// RUN:   | FileCheck %s --check-prefix=SWAPPED
// SWAPPED: "results":[10,1],"stats"
// RUN: ballast-run %t.mlir --json --input false --input 1 --input 10 \
// RUN:   | FileCheck %s --check-prefix=KEPT
// RUN: ballast-run %s --json --reference --input false --input 1 --input 10 \
// RUN:   | FileCheck %s --check-prefix=KEPT
// KEPT: "results":[1,10],"stats"

// CHECK: scf.if
// CHECK-NEXT: scf.yield %arg2, %arg1
// CHECK-NEXT: else
// CHECK-NEXT: scf.yield %arg1, %arg2
func.func @main(%c: i1, %x: tensor<i32>, %y: tensor<i32>) -> (tensor<i32>, tensor<i32>) {
  %a = ballast.var %x : tensor<i32>
  %b = ballast.var %y : tensor<i32>
  scf.if %c {
    ballast.swap %a, %b : tensor<i32>
  }
  %0 = ballast.read %a : tensor<i32>
  %1 = ballast.read %b : tensor<i32>
  return %0, %1 : tensor<i32>, tensor<i32>
}
