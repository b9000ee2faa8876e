// RUN: ballast-run %s --json --repeat 2 | FileCheck %s --check-prefix=VALUE
// RUN: ballast-run %s --json --reference --repeat 2 | FileCheck %s --check-prefix=VALUE
// VALUE: "results":[6.0],"stats"

// A value computed from a parameter, and never written to it, must not use its buffer.
ballast.parameter @w : tensor<2xf32> = dense<3.0>

func.func @main() -> f32 {
  %c0 = arith.constant 0 : index
  %w = ballast.get @w : !ballast.ref<2xf32>
  %value = ballast.read %w : tensor<2xf32>
  %twice = arith.addf %value, %value : tensor<2xf32>
  ballast.inplace %w = %value : tensor<2xf32>
  %element = tensor.extract %twice[%c0] : tensor<2xf32>
  return %element : f32
}
