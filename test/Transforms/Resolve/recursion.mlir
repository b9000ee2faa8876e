// RUN: ballast-opt %s --ballast-resolve-inplace --verify-diagnostics -o %t.mlir
// RUN: FileCheck %s --implicit-check-not=ballast. < %t.mlir
// RUN: ballast-run %t.mlir --json --input 3 --input 1 --input 10 \
// RUN:   | FileCheck %s --check-prefix=VALUE
// RUN: ballast-run %s --json --reference --input 3 --input 1 --input 10 \
// RUN:   | FileCheck %s --check-prefix=VALUE
// VALUE: "results":[32,21],"stats"

// The arguments change places at each level, which needs no second copy.
// CHECK: func.func private @fibonacci({{.*}}) -> (tensor<i32>, tensor<i32>)
// CHECK: call @fibonacci(
func.func private @fibonacci(%n: index, %to: !ballast.ref<i32>, %from: !ballast.ref<i32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %more = arith.cmpi ne, %n, %c0 : index
  scf.if %more {
    %amount = ballast.read %from : tensor<i32>
    %old = ballast.read %to : tensor<i32>
    %new = arith.addi %old, %amount : tensor<i32>
    ballast.inplace %to = %new : tensor<i32>
    %rest = arith.subi %n, %c1 : index
    func.call @fibonacci(%rest, %from, %to) : (index, !ballast.ref<i32>, !ballast.ref<i32>) -> ()
  }
  return
}

func.func @main(%n: index, %x: tensor<i32>, %y: tensor<i32>) -> (tensor<i32>, tensor<i32>) {
  %a = ballast.var %x : tensor<i32>
  %b = ballast.var %y : tensor<i32>
  call @fibonacci(%n, %a, %b) : (index, !ballast.ref<i32>, !ballast.ref<i32>) -> ()
  %0 = ballast.read %a : tensor<i32>
  %1 = ballast.read %b : tensor<i32>
  return %0, %1 : tensor<i32>, tensor<i32>
}
