// RUN: ballast-opt %s --ballast-resolve-inplace --verify-diagnostics -o %t.mlir
// RUN: FileCheck %s --implicit-check-not=ballast.var < %t.mlir
// RUN: ballast-run %t.mlir --json --input [0,0] --input 3 | FileCheck %s --check-prefix=VALUE
// RUN: ballast-run %s --json --reference --input [0,0] --input 3 \
// RUN:   | FileCheck %s --check-prefix=VALUE
// VALUE{LITERAL}: "results":[[6, 6],[3, 3]],"stats"

// What is only read in a parallel loop, or starts there, still resolves.
// CHECK-COUNT-2: ballast.var %arg0
func.func @main(%x: tensor<2xi32>, %y: tensor<i32>) -> (tensor<2xi32>, tensor<2xi32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  // expected-remark @+1 {{it may be written inside 'scf.parallel', which cannot carry values}}
  %a = ballast.var %x : tensor<2xi32>
  // expected-remark @+1 {{it may be written inside 'scf.forall', which cannot carry values}}
  %b = ballast.var %x : tensor<2xi32>
  %shared = ballast.var %y : tensor<i32>
  // expected-note @+1 {{here}}
  scf.parallel (%i) = (%c0) to (%c2) step (%c1) {
    %local = ballast.var %y : tensor<i32>
    %old = ballast.read %local : tensor<i32>
    %new = arith.addi %old, %y : tensor<i32>
    ballast.inplace %local = %new : tensor<i32>
    %view = ballast.slice %a[%i] [1] [1] : !ballast.ref<2xi32> to !ballast.ref<i32>
    ballast.swap %view, %local : tensor<i32>
  }
  // expected-note @+1 {{here}}
  scf.forall (%i) in (2) {
    %value = ballast.read %shared : tensor<i32>
    %view = ballast.slice %b[%i] [1] [1] : !ballast.ref<2xi32> to !ballast.ref<i32>
    ballast.inplace %view = %value : tensor<i32>
  }
  %0 = ballast.read %a : tensor<2xi32>
  %1 = ballast.read %b : tensor<2xi32>
  return %0, %1 : tensor<2xi32>, tensor<2xi32>
}
