// RUN: ballast-opt %s --ballast-resolve-inplace | FileCheck %s
// RUN: ballast-run %s --json --input [1,3] --repeat 2 | FileCheck %s --check-prefix=VALUE
// RUN: ballast-run %s --json --reference --input [1,3] --repeat 2 \
// RUN:   | FileCheck %s --check-prefix=VALUE
// VALUE{LITERAL}: "results":[[2.0, 6.0],[4.0, 36.0],[1.0, 3.0]],"stats"

// Each read is the value written last, and no write changes an earlier read or the operand.
// CHECK: @main(%[[X:.*]]: tensor<2xf32>)
// CHECK-NEXT: %[[SUM:.*]] = arith.addf %[[X]], %[[X]]
// CHECK-NEXT: %[[SQUARE:.*]] = arith.mulf %[[SUM]], %[[SUM]]
// CHECK-NEXT: return %[[SUM]], %[[SQUARE]], %[[X]]
func.func @main(%x: tensor<2xf32>) -> (tensor<2xf32>, tensor<2xf32>, tensor<2xf32>) {
  %r = ballast.var %x : tensor<2xf32>
  %first = ballast.read %r : tensor<2xf32>
  %sum = arith.addf %first, %first : tensor<2xf32>
  ballast.inplace %r = %sum : tensor<2xf32>
  %second = ballast.read %r : tensor<2xf32>
  %square = arith.mulf %second, %second : tensor<2xf32>
  ballast.inplace %r = %square : tensor<2xf32>
  %third = ballast.read %r : tensor<2xf32>
  return %second, %third, %first : tensor<2xf32>, tensor<2xf32>, tensor<2xf32>
}
