// RUN: ballast-opt %s --ballast-resolve-inplace | FileCheck %s --implicit-check-not=ballast.inplace
// RUN: ballast-run %s --json --input [1,2] --repeat 2 | FileCheck %s --check-prefix=VALUE
// RUN: ballast-run %s --json --reference --input [1,2] --repeat 2 \
// RUN:   | FileCheck %s --check-prefix=VALUE
// VALUE{LITERAL}: "results":[[7.0, 16.0]],"stats"

// Two gets are one root, read once and written once. What is only read is not written.
ballast.parameter @scale : tensor<2xf32> = dense<[1.0, 2.0]>
ballast.parameter @w : tensor<2xf32> = dense<[3.0, 4.0]>

// CHECK: %[[W:.*]] = ballast.get @w
// CHECK-NEXT: ballast.read %[[W]]
// CHECK: %[[LAST:.*]] = arith.addf
// CHECK-NEXT: %[[NEW:.*]] = arith.addf %[[LAST]]
// CHECK-NEXT: ballast.inplace %[[W]] = %[[NEW]]
// CHECK-NEXT: return %[[NEW]]
func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
  %w = ballast.get @w : !ballast.ref<2xf32>
  %same = ballast.get @w : !ballast.ref<2xf32>
  %scale = ballast.get @scale : !ballast.ref<2xf32>
  %s = ballast.read %scale : tensor<2xf32>
  %step = arith.mulf %s, %x : tensor<2xf32>
  %0 = ballast.read %w : tensor<2xf32>
  %1 = arith.addf %0, %step : tensor<2xf32>
  ballast.inplace %w = %1 : tensor<2xf32>
  %2 = ballast.read %same : tensor<2xf32>
  %3 = arith.addf %2, %x : tensor<2xf32>
  ballast.inplace %same = %3 : tensor<2xf32>
  return %3 : tensor<2xf32>
}
