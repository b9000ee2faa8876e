// RUN: ballast-run %s | FileCheck %s
// RUN: ballast-run %s %on_double | FileCheck %s

// In any other order, a part of the product would overflow, and 0 times that is NaN.
// CHECK: result 0: F32 = 0.0
func.func @main() -> tensor<f32> {
  %twos = arith.constant dense<2.0> : tensor<50000xf32>
  %zero = arith.constant dense<0.0> : tensor<f32>
  %product = linalg.reduce { arith.mulf } ins(%twos : tensor<50000xf32>) outs(%zero : tensor<f32>)
      dimensions = [0]
  return %product : tensor<f32>
}
