// RUN: ballast-opt %s --ballast-resolve-inplace --verify-diagnostics -o %t.mlir
// RUN: FileCheck %s --implicit-check-not=ballast. < %t.mlir
// RUN: ballast-run %t.mlir --json --input [1,2] | FileCheck %s --check-prefix=VALUE
// RUN: ballast-run %s --json --reference --input [1,2] | FileCheck %s --check-prefix=VALUE
// VALUE: "results":[6,[2, 4]],"stats"

// CHECK: scf.parallel
// CHECK: scf.forall
func.func @main(%x: tensor<2xi32>) -> (i32, tensor<2xi32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %zero = arith.constant 0 : i32
  %r = ballast.var %x : tensor<2xi32>
  %twice = arith.addi %x, %x : tensor<2xi32>
  ballast.inplace %r = %twice : tensor<2xi32>
  %total = scf.parallel (%i) = (%c0) to (%c2) step (%c1) init (%zero) -> i32 {
    %all = ballast.read %r : tensor<2xi32>
    %element = tensor.extract %all[%i] : tensor<2xi32>
    scf.reduce(%element : i32) {
    ^add(%lhs: i32, %rhs: i32):
      %sum = arith.addi %lhs, %rhs : i32
      scf.reduce.return %sum : i32
    }
  }
  %copy = scf.forall (%i) in (2) shared_outs(%out = %x) -> tensor<2xi32> {
    %view = ballast.slice %r[%i] [1] [1] : !ballast.ref<2xi32> to !ballast.ref<1xi32>
    %part = ballast.read %view : tensor<1xi32>
    scf.forall.in_parallel {
      tensor.parallel_insert_slice %part into %out[%i] [1] [1] : tensor<1xi32> into tensor<2xi32>
    }
  }
  return %total, %copy : i32, tensor<2xi32>
}
