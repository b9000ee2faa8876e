// RUN: ballast-opt %s --ballast-resolve-inplace --verify-diagnostics -o %t.mlir
// RUN: FileCheck %s --implicit-check-not=ballast. < %t.mlir
// RUN: ballast-run %t.mlir --json --input 1 --input 10 | FileCheck %s --check-prefix=VALUE
// RUN: ballast-run %s --json --reference --input 1 --input 10 | FileCheck %s --check-prefix=VALUE
// VALUE: "results":[84,52],"stats"

func.func private @addTwice(%to: !ballast.ref<i32>, %from: !ballast.ref<i32>) {
  %first = ballast.read %from : tensor<i32>
  %old = ballast.read %to : tensor<i32>
  %new = arith.addi %old, %first : tensor<i32>
  ballast.inplace %to = %new : tensor<i32>
  %second = ballast.read %from : tensor<i32>
  %old1 = ballast.read %to : tensor<i32>
  %new1 = arith.addi %old1, %second : tensor<i32>
  ballast.inplace %to = %new1 : tensor<i32>
  return
}

// CHECK-LABEL: @main
// CHECK-NEXT: call @[[APART:.*]](%arg0, %arg1)
// CHECK-NEXT: call @[[APART]](
// CHECK-NEXT: call @addTwice{{.*}} : (tensor<i32>) -> tensor<i32>
func.func @main(%x: tensor<i32>, %y: tensor<i32>) -> (tensor<i32>, tensor<i32>) {
  %a = ballast.var %x : tensor<i32>
  %b = ballast.var %y : tensor<i32>
  call @addTwice(%a, %b) : (!ballast.ref<i32>, !ballast.ref<i32>) -> ()
  call @addTwice(%b, %a) : (!ballast.ref<i32>, !ballast.ref<i32>) -> ()
  call @addTwice(%a, %a) : (!ballast.ref<i32>, !ballast.ref<i32>) -> ()
  %0 = ballast.read %a : tensor<i32>
  %1 = ballast.read %b : tensor<i32>
  return %0, %1 : tensor<i32>, tensor<i32>
}
