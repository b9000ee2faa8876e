// RUN: ballast-run %s --json | FileCheck %s --check-prefix=VALUE
// RUN: ballast-run %s --json --reference | FileCheck %s --check-prefix=VALUE
// VALUE{LITERAL}: "results":[[1.0, 2.0]],"stats"

// What a callee hands back may still be the parameter's buffer.
ballast.parameter @w : tensor<2xf32> = dense<[1.0, 2.0]>

func.func private @identity(%x: tensor<2xf32>) -> tensor<2xf32> {
  return %x : tensor<2xf32>
}

func.func @main() -> tensor<2xf32> {
  %w = ballast.get @w : !ballast.ref<2xf32>
  %zeros = arith.constant dense<0.0> : tensor<2xf32>
  %old = ballast.read %w : tensor<2xf32>
  %same = call @identity(%old) : (tensor<2xf32>) -> tensor<2xf32>
  ballast.inplace %w = %zeros : tensor<2xf32>
  return %same : tensor<2xf32>
}
