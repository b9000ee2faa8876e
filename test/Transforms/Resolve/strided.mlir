// RUN: ballast-opt %s --ballast-resolve-inplace --verify-diagnostics -o %t.mlir
// RUN: FileCheck %s --implicit-check-not=ballast. < %t.mlir
// RUN: ballast-run %t.mlir --json --input 0 --input 3 | FileCheck %s --check-prefix=DIAGONAL
// RUN: ballast-run %s --json --reference --input 0 --input 3 | FileCheck %s --check-prefix=DIAGONAL
// DIAGONAL{LITERAL}: "results":[[[8, 2], [3, 9]]],"stats"
// RUN: ballast-run %t.mlir --json --input 2 --input -1 | FileCheck %s --check-prefix=BACKWARDS
// RUN: ballast-run %s --json --reference --input 2 --input -1 \
// RUN:   | FileCheck %s --check-prefix=BACKWARDS
// BACKWARDS{LITERAL}: "results":[[[1, 9], [8, 4]]],"stats"
// RUN: ballast-run %t.mlir --json --input 1 --input 0 | FileCheck %s --check-prefix=REPEATED
// RUN: ballast-run %s --json --reference --input 1 --input 0 | FileCheck %s --check-prefix=REPEATED
// REPEATED{LITERAL}: "results":[[[1, 9], [3, 4]]],"stats"
// RUN: not ballast-run %t.mlir --input 1 --input 3 2>&1 | FileCheck %s --check-prefix=PAST
// RUN: not ballast-run %s --reference --input 1 --input 3 2>&1 | FileCheck %s --check-prefix=PAST
// PAST: error: {{.*}}strided view is out of bounds
// RUN: not ballast-run %t.mlir --input 0 --input -1 2>&1 | FileCheck %s --check-prefix=BEFORE
// RUN: not ballast-run %s --reference --input 0 --input -1 2>&1 \
// RUN:   | FileCheck %s --check-prefix=BEFORE
// BEFORE: error: {{.*}}strided view is out of bounds

// CHECK: cf.assert {{.*}}strided view is out of bounds in tensor<2x2xi32>
func.func @main(%offset: index, %stride: index) -> tensor<2x2xi32> {
  %old = arith.constant dense<[[1, 2], [3, 4]]> : tensor<2x2xi32>
  %new = arith.constant dense<[8, 9]> : tensor<2xi32>
  %r = ballast.var %old : tensor<2x2xi32>
  %view = ballast.strided %r[%offset] [2] [%stride] : !ballast.ref<2x2xi32> to !ballast.ref<2xi32>
  ballast.inplace %view = %new : tensor<2xi32>
  %now = ballast.read %r : tensor<2x2xi32>
  return %now : tensor<2x2xi32>
}
