// RUN: ballast-opt %s --ballast-resolve-inplace --verify-diagnostics -o %t.mlir
// RUN: FileCheck %s --implicit-check-not=ballast. < %t.mlir
// RUN: ballast-run %t.mlir --json --input 1 --input 10 | FileCheck %s --check-prefix=VALUE
// RUN: ballast-run %s --json --reference --input 1 --input 10 | FileCheck %s --check-prefix=VALUE
// VALUE: "results":[11,10],"stats"

// CHECK: @add(%{{.*}}: tensor<i32>, %{{.*}}: tensor<i32>) -> tensor<i32> {
func.func private @add(%to: !ballast.ref<i32>, %from: !ballast.ref<i32>) {
  %amount = ballast.read %from : tensor<i32>
  %old = ballast.read %to : tensor<i32>
  %new = arith.addi %old, %amount : tensor<i32>
  ballast.inplace %to = %new : tensor<i32>
  return
}

func.func @main(%x: tensor<i32>, %y: tensor<i32>) -> (tensor<i32>, tensor<i32>) {
  %a = ballast.var %x : tensor<i32>
  %b = ballast.var %y : tensor<i32>
  call @add(%a, %b) : (!ballast.ref<i32>, !ballast.ref<i32>) -> ()
  %0 = ballast.read %a : tensor<i32>
  %1 = ballast.read %b : tensor<i32>
  return %0, %1 : tensor<i32>, tensor<i32>
}
