// RUN: ballast-run %s --json --input [1,2,3] | FileCheck %s --check-prefix=VALUE
// RUN: ballast-run %s --json --reference --input [1,2,3] | FileCheck %s --check-prefix=VALUE
// RUN: ballast-run %s --json %on_double --input [1,2,3] | FileCheck %s --check-prefix=VALUE
// VALUE{LITERAL}: "results":[[2.0, 4.0, 3.0],[2.0, 4.0]],"stats"

// The callee's two arguments overlap each other, and a parameter that it also names.
ballast.parameter @w : tensor<3xf32> = dense<0.0>

func.func private @double(%target: !ballast.ref<2xf32>, %source: !ballast.ref<2xf32>)
    -> tensor<2xf32> {
  %old = ballast.read %source : tensor<2xf32>
  %twice = arith.addf %old, %old : tensor<2xf32>
  ballast.inplace %target = %twice : tensor<2xf32>
  %w = ballast.get @w : !ballast.ref<3xf32>
  %front = ballast.slice %w[0] [2] [1] : !ballast.ref<3xf32> to !ballast.ref<2xf32>
  %seen = ballast.read %front : tensor<2xf32>
  return %seen : tensor<2xf32>
}

func.func @main(%x: tensor<3xf32>) -> (tensor<3xf32>, tensor<2xf32>) {
  %w = ballast.get @w : !ballast.ref<3xf32>
  ballast.inplace %w = %x : tensor<3xf32>
  %front = ballast.slice %w[0] [2] [1] : !ballast.ref<3xf32> to !ballast.ref<2xf32>
  %seen = call @double(%front, %front) : (!ballast.ref<2xf32>, !ballast.ref<2xf32>) -> tensor<2xf32>
  %now = ballast.read %w : tensor<3xf32>
  return %now, %seen : tensor<3xf32>, tensor<2xf32>
}
