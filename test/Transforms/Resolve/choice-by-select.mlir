// RUN: ballast-opt %s --ballast-resolve-inplace --verify-diagnostics -o %t.mlir
// RUN: FileCheck %s --implicit-check-not=ballast. < %t.mlir
// RUN: ballast-run %t.mlir --json --input true --input 1 --input 10 \
// RUN:   | FileCheck %s --check-prefix=FIRST
// RUN: ballast-run %s --json --reference --input true --input 1 --input 10 \
// RUN:   | FileCheck %s --check-prefix=FIRST
// FIRST: "results":[2,10],"stats"
// RUN: ballast-run %t.mlir --json --input false --input 1 --input 10 \
// RUN:   | FileCheck %s --check-prefix=SECOND
// RUN: ballast-run %s --json --reference --input false --input 1 --input 10 \
// RUN:   | FileCheck %s --check-prefix=SECOND
// SECOND: "results":[1,20],"stats"

// CHECK: arith.select %arg0, {{.*}} : index
func.func @main(%c: i1, %x: tensor<i32>, %y: tensor<i32>) -> (tensor<i32>, tensor<i32>) {
  %a = ballast.var %x : tensor<i32>
  %b = ballast.var %y : tensor<i32>
  %chosen = arith.select %c, %a, %b : !ballast.ref<i32>
  %old = ballast.read %chosen : tensor<i32>
  %new = arith.addi %old, %old : tensor<i32>
  ballast.inplace %chosen = %new : tensor<i32>
  %0 = ballast.read %a : tensor<i32>
  %1 = ballast.read %b : tensor<i32>
  return %0, %1 : tensor<i32>, tensor<i32>
}
