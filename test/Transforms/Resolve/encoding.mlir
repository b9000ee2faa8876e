// RUN: ballast-opt %s --ballast-resolve-inplace --verify-diagnostics -o %t.mlir
// RUN: FileCheck %s --implicit-check-not=ballast. < %t.mlir
// RUN: ballast-run %t.mlir --json --input 1 | FileCheck %s --check-prefix=VALUE
// RUN: ballast-run %s --json --reference --input 1 | FileCheck %s --check-prefix=VALUE
// VALUE{LITERAL}: "results":[[[1, 9], [8, 4]]],"stats"

!grid = !ballast.ref<2x2xi32, "packed">

// CHECK: return %{{.*}} : tensor<2x2xi32, "packed">
func.func @main(%i: index) -> tensor<2x2xi32, "packed"> {
  %old = arith.constant dense<[[1, 2], [3, 4]]> : tensor<2x2xi32, "packed">
  %new = arith.constant dense<[8, 9]> : tensor<2xi32, "packed">
  %r = ballast.var %old : tensor<2x2xi32, "packed">
  %columns = ballast.transpose %r [1, 0] : !grid to !grid
  %view = ballast.strided %columns[%i] [2] [1] : !grid to !ballast.ref<2xi32, "packed">
  ballast.inplace %view = %new : tensor<2xi32, "packed">
  %now = ballast.read %r : tensor<2x2xi32, "packed">
  return %now : tensor<2x2xi32, "packed">
}
