// RUN: ballast-opt %s --ballast-bufferize --verify-diagnostics \
// RUN:   | FileCheck %s --implicit-check-not=alloc --implicit-check-not=copy
// RUN: ballast-run %s --json --count-copies --input [2,4] --input 0.5 --repeat 2 \
// RUN:   | FileCheck %s --check-prefixes=VALUE,VALUE-BYTES
// RUN: ballast-run %s --json --reference --input [2,4] --input 0.5 --repeat 2 \
// RUN:   | FileCheck %s --check-prefix=VALUE
// RUN: ballast-run %s --json %on_double --input [2,4] --input 0.5 --repeat 2 \
// RUN:   | FileCheck %s --check-prefix=VALUE
// VALUE: "results":[7.75],"stats"
// VALUE-BYTES: "copied_bytes":0}

// With weight decay: 20 becomes 20 - (4 + 20 / 2) / 2 = 13, and then 7.75.
ballast.parameter @w : tensor<2xf32> = dense<[10.0, 20.0]>

// CHECK: %[[W:.*]] = ballast.buffer
// CHECK: linalg.generic {{.*}} outs(%[[W]] :
// CHECK-NOT: linalg.generic
func.func @main(%gradient: tensor<2xf32>, %rate: f32) -> f32 {
  %c1 = arith.constant 1 : index
  %decay = arith.constant dense<0.5> : tensor<2xf32>
  %rates = tensor.splat %rate : tensor<2xf32>
  %w = ballast.get @w : !ballast.ref<2xf32>
  %old = ballast.read %w : tensor<2xf32>
  %penalty = arith.mulf %old, %decay : tensor<2xf32>
  %total = arith.addf %gradient, %penalty : tensor<2xf32>
  %change = arith.mulf %rates, %total : tensor<2xf32>
  %new = arith.subf %old, %change : tensor<2xf32>
  ballast.inplace %w = %new : tensor<2xf32>
  %last = tensor.extract %new[%c1] : tensor<2xf32>
  return %last : f32
}
