// Two references trade places in each turn, and one takes the sum: 1 1 2 3 5 8 13.
// RUN: ballast-run %s --json --entry carried --input 5 | FileCheck %s --check-prefix=CARRIED
// RUN: ballast-run %s --json --reference --entry carried --input 5 \
// RUN:   | FileCheck %s --check-prefix=CARRIED
// RUN: ballast-run %s --json %on_double --entry carried --input 5 \
// RUN:   | FileCheck %s --check-prefix=CARRIED
// CARRIED: "results":[13],"stats"
func.func @carried(%n: index) -> !ballast.ref<i32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %one = arith.constant dense<1> : tensor<i32>
  %a = ballast.var %one : tensor<i32>
  %b = ballast.var %one : tensor<i32>
  %last:2 = scf.for %i = %c0 to %n step %c1 iter_args(%older = %a, %newer = %b)
      -> (!ballast.ref<i32>, !ballast.ref<i32>) {
    %0 = ballast.read %older : tensor<i32>
    %1 = ballast.read %newer : tensor<i32>
    %sum = arith.addi %0, %1 : tensor<i32>
    ballast.inplace %older = %sum : tensor<i32>
    scf.yield %newer, %older : !ballast.ref<i32>, !ballast.ref<i32>
  }
  return %last#1 : !ballast.ref<i32>
}

// Each turn makes new storage, so the argument that started the chain never changes.
// RUN: ballast-run %s --json --entry blocks --input 1 --input 4 \
// RUN:   | FileCheck %s --check-prefix=BLOCKS
// RUN: ballast-run %s --json --reference --entry blocks --input 1 --input 4 \
// RUN:   | FileCheck %s --check-prefix=BLOCKS
// RUN: ballast-run %s --json %on_double --entry blocks --input 1 --input 4 \
// RUN:   | FileCheck %s --check-prefix=BLOCKS
// BLOCKS: "results":[1,16],"stats"
func.func @blocks(%start: !ballast.ref<i32>, %n: index) -> (!ballast.ref<i32>, !ballast.ref<i32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  cf.br ^test(%start, %n : !ballast.ref<i32>, index)
^test(%current: !ballast.ref<i32>, %left: index):
  %done = arith.cmpi eq, %left, %c0 : index
  cf.cond_br %done, ^exit, ^body
^body:
  %old = ballast.read %current : tensor<i32>
  %twice = arith.addi %old, %old : tensor<i32>
  %next = ballast.var %twice : tensor<i32>
  %fewer = arith.subi %left, %c1 : index
  cf.br ^test(%next, %fewer : !ballast.ref<i32>, index)
^exit:
  return %start, %current : !ballast.ref<i32>, !ballast.ref<i32>
}

// RUN: ballast-run %s --json --entry forall --input [1,2,3] | FileCheck %s --check-prefix=FORALL
// RUN: ballast-run %s --json --reference --entry forall --input [1,2,3] \
// RUN:   | FileCheck %s --check-prefix=FORALL
// RUN: ballast-run %s --json %on_double --entry forall --input [1,2,3] \
// RUN:   | FileCheck %s --check-prefix=FORALL
// FORALL{LITERAL}: "results":[[2, 4, 6]],"stats"
func.func @forall(%r: !ballast.ref<3xi32>) -> tensor<3xi32> {
  scf.forall (%i) in (3) {
    %element = ballast.slice %r[%i] [1] [1] : !ballast.ref<3xi32> to !ballast.ref<i32>
    %old = ballast.read %element : tensor<i32>
    %twice = arith.addi %old, %old : tensor<i32>
    ballast.inplace %element = %twice : tensor<i32>
  }
  %now = ballast.read %r : tensor<3xi32>
  return %now : tensor<3xi32>
}
