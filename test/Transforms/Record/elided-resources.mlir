// RUN: ballast-opt %s --ballast-record-parameters \
// RUN:   | FileCheck %s --implicit-check-not=ballast.parameter

// The printer gives this one name to every constant that it leaves out, so it identifies none.
// CHECK-COUNT-3: arith.constant dense_resource<__elided__>
func.func @main() -> (tensor<2xf32>, tensor<2xf32>, tensor<3xf32>) {
  %0 = arith.constant dense_resource<__elided__> : tensor<2xf32>
  %1 = arith.constant dense_resource<__elided__> : tensor<2xf32>
  %2 = arith.constant dense_resource<__elided__> : tensor<3xf32>
  return %0, %1, %2 : tensor<2xf32>, tensor<2xf32>, tensor<3xf32>
}
