// RUN: ballast-opt %s --ballast-bufferize --verify-diagnostics \
// RUN:   | FileCheck %s --implicit-check-not=alloc --implicit-check-not=copy
// RUN: ballast-run %s --json --count-copies --input [1,2] --input 3 \
// RUN:   | FileCheck %s --check-prefixes=VALUE,BYTES
// RUN: ballast-run %s --json --reference --input [1,2] --input 3 \
// RUN:   | FileCheck %s --check-prefix=VALUE
// VALUE: "results":[26],"stats"
// BYTES: "copied_bytes":0}

// The sum is computed in the loop's own buffer, though that is its second operand.
ballast.parameter @w : tensor<2xi32> = dense<[10, 20]>

// CHECK: scf.while
func.func @main(%x: tensor<2xi32>, %n: index) -> i32 {
  %c0 = arith.constant 0 : index
  %one = arith.constant 1 : index
  %w = ballast.get @w : !ballast.ref<2xi32>
  %old = ballast.read %w : tensor<2xi32>
  %done:2 = scf.while (%i = %c0, %t = %old) : (index, tensor<2xi32>) -> (index, tensor<2xi32>) {
    %more = arith.cmpi ult, %i, %n : index
    scf.condition(%more) %i, %t : index, tensor<2xi32>
  } do {
  ^body(%i: index, %t: tensor<2xi32>):
    %next = arith.addi %i, %one : index
    %sum = arith.addi %x, %t : tensor<2xi32>
    scf.yield %next, %sum : index, tensor<2xi32>
  }
  ballast.inplace %w = %done#1 : tensor<2xi32>
  %c1 = arith.constant 1 : index
  %now = ballast.read %w : tensor<2xi32>
  %last = tensor.extract %now[%c1] : tensor<2xi32>
  return %last : i32
}
