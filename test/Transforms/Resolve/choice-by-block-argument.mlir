// RUN: ballast-opt %s --ballast-resolve-inplace --verify-diagnostics -o %t.mlir
// RUN: FileCheck %s --implicit-check-not=ballast. < %t.mlir
// RUN: ballast-run %t.mlir --json --input 0 --input 1 --input 10 \
// RUN:   | FileCheck %s --check-prefix=FIRST
// RUN: ballast-run %s --json --reference --input 0 --input 1 --input 10 \
// RUN:   | FileCheck %s --check-prefix=FIRST
// FIRST: "results":[2,10,100],"stats"
// RUN: ballast-run %t.mlir --json --input 1 --input 1 --input 10 \
// RUN:   | FileCheck %s --check-prefix=SECOND
// RUN: ballast-run %s --json --reference --input 1 --input 1 --input 10 \
// RUN:   | FileCheck %s --check-prefix=SECOND
// SECOND: "results":[1,20,100],"stats"
// RUN: ballast-run %t.mlir --json --input 2 --input 1 --input 10 \
// RUN:   | FileCheck %s --check-prefix=THIRD
// RUN: ballast-run %s --json --reference --input 2 --input 1 --input 10 \
// RUN:   | FileCheck %s --check-prefix=THIRD
// THIRD: "results":[1,10,200],"stats"

!ref = !ballast.ref<i32>

// Three edges of one branch lead to one block.
// CHECK: ^bb1(%[[SELECTOR:.*]]: index):
// CHECK: scf.index_switch %[[SELECTOR]]
func.func @main(%case: i32, %x: tensor<i32>, %y: tensor<i32>)
    -> (tensor<i32>, tensor<i32>, tensor<i32>) {
  %hundred = arith.constant dense<100> : tensor<i32>
  %a = ballast.var %x : tensor<i32>
  %b = ballast.var %y : tensor<i32>
  %c = ballast.var %hundred : tensor<i32>
  cf.switch %case : i32, [
    default: ^double(%c : !ref),
    0: ^double(%a : !ref),
    1: ^double(%b : !ref)
  ]
^double(%chosen: !ref):
  %old = ballast.read %chosen : tensor<i32>
  %new = arith.addi %old, %old : tensor<i32>
  ballast.inplace %chosen = %new : tensor<i32>
  %0 = ballast.read %a : tensor<i32>
  %1 = ballast.read %b : tensor<i32>
  %2 = ballast.read %c : tensor<i32>
  return %0, %1, %2 : tensor<i32>, tensor<i32>, tensor<i32>
}
