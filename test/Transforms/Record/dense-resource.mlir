// RUN: ballast-opt %s --ballast-record-parameters | FileCheck %s
// RUN: ballast-run %s --json | FileCheck %s --check-prefix=VALUE
// RUN: ballast-run %s --json --reference | FileCheck %s --check-prefix=VALUE
// VALUE{LITERAL}: "results":[[10, 14]],"stats"

// CHECK: ballast.parameter @fc.bias : tensor<2xi8> = dense_resource<fc.bias>
// CHECK-NEXT: @main
// CHECK-NOT: arith.constant
func.func @main() -> tensor<2xi8> {
  %0 = arith.constant dense_resource<fc.bias> : tensor<2xi8>
  %1 = arith.constant dense_resource<fc.bias> : tensor<2xi8>
  %sum = arith.addi %0, %1 : tensor<2xi8>
  return %sum : tensor<2xi8>
}

{-# dialect_resources: {builtin: {fc.bias: "0x010000000507"}} #-}
