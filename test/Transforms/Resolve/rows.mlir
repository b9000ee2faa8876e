// RUN: ballast-opt %s --ballast-resolve-inplace --verify-diagnostics -o %t.mlir
// RUN: FileCheck %s --implicit-check-not=ballast. < %t.mlir
// RUN: ballast-run %t.mlir --json --input [2,0,2] | FileCheck %s --check-prefix=REPEATED
// RUN: ballast-run %s --json --reference --input [2,0,2] | FileCheck %s --check-prefix=REPEATED
// REPEATED{LITERAL}: "results":[[8, 2, 9],[9, 8, 9]],"stats"
// RUN: not ballast-run %t.mlir --input [0,3,1] 2>&1 | FileCheck %s --check-prefix=PAST
// RUN: not ballast-run %s --reference --input [0,3,1] 2>&1 | FileCheck %s --check-prefix=PAST
// PAST: error: {{.*}}out of bounds
// RUN: not ballast-run %t.mlir --input [0,-1,1] 2>&1 | FileCheck %s --check-prefix=NEGATIVE
// RUN: not ballast-run %s --reference --input [0,-1,1] 2>&1 | FileCheck %s --check-prefix=NEGATIVE
// NEGATIVE: error: {{.*}}out of bounds

// Of two writes to one row, the last wins.
// CHECK: cf.assert {{.*}}a row is out of bounds in tensor<3xi32>
func.func @main(%indices: tensor<3xi64>) -> (tensor<3xi32>, tensor<3xi32>) {
  %old = arith.constant dense<[1, 2, 3]> : tensor<3xi32>
  %new = arith.constant dense<[7, 8, 9]> : tensor<3xi32>
  %r = ballast.var %old : tensor<3xi32>
  %rows = ballast.rows %r[%indices : tensor<3xi64>] : !ballast.ref<3xi32> to !ballast.ref<3xi32>
  ballast.inplace %rows = %new : tensor<3xi32>
  %0 = ballast.read %r : tensor<3xi32>
  %1 = ballast.read %rows : tensor<3xi32>
  return %0, %1 : tensor<3xi32>, tensor<3xi32>
}
