// RUN: ballast-opt %s --ballast-bufferize --verify-diagnostics \
// RUN:   | FileCheck %s --implicit-check-not=alloc --implicit-check-not=copy
// RUN: ballast-run %s --json --count-copies --input [1,-3] --repeat 2 \
// RUN:   | FileCheck %s --check-prefixes=VALUE,VALUE-BYTES
// RUN: ballast-run %s --json --reference --input [1,-3] --repeat 2 \
// RUN:   | FileCheck %s --check-prefix=VALUE
// RUN: ballast-run %s --json %on_double --input [1,-3] --repeat 2 \
// RUN:   | FileCheck %s --check-prefix=VALUE
// VALUE: "results":[21.5,-2.25,6.75],"stats"
// VALUE-BYTES: "copied_bytes":0}

// Both decay rates are 1/2 and epsilon is 1. Corrected for bias, the moments of a steady gradient
// g are g and its square, so each step subtracts g / (|g| + 1).
ballast.parameter @w : tensor<2xf32> = dense<[10.0, 20.0]>
ballast.parameter @m : tensor<2xf32> = dense<0.0>
ballast.parameter @v : tensor<2xf32> = dense<0.0>
ballast.parameter @step : tensor<f32> = dense<0.0>

// One loop for each parameter, although all is computed before the first write.
// CHECK-COUNT-4: linalg.generic
// CHECK-NOT: linalg.generic
func.func @main(%gradient: tensor<2xf32>) -> (f32, f32, f32) {
  %c1 = arith.constant 1 : index
  %one = arith.constant 1.0 : f32
  %half = arith.constant 0.5 : f32
  %tick = arith.constant dense<1.0> : tensor<f32>
  %halves = arith.constant dense<0.5> : tensor<2xf32>
  %epsilon = arith.constant dense<1.0> : tensor<2xf32>
  %w = ballast.get @w : !ballast.ref<2xf32>
  %m = ballast.get @m : !ballast.ref<2xf32>
  %v = ballast.get @v : !ballast.ref<2xf32>
  %step = ballast.get @step : !ballast.ref<f32>
  %oldW = ballast.read %w : tensor<2xf32>
  %oldM = ballast.read %m : tensor<2xf32>
  %oldV = ballast.read %v : tensor<2xf32>
  %oldStep = ballast.read %step : tensor<f32>

  %newStep = arith.addf %oldStep, %tick : tensor<f32>
  %count = tensor.extract %newStep[] : tensor<f32>
  %bias = math.powf %half, %count : f32
  %correction = arith.subf %one, %bias : f32
  %corrections = tensor.splat %correction : tensor<2xf32>

  %sumM = arith.addf %gradient, %oldM : tensor<2xf32>
  %newM = arith.mulf %halves, %sumM : tensor<2xf32>
  %square = arith.mulf %gradient, %gradient : tensor<2xf32>
  %sumV = arith.addf %square, %oldV : tensor<2xf32>
  %newV = arith.mulf %halves, %sumV : tensor<2xf32>
  %mean = arith.divf %newM, %corrections : tensor<2xf32>
  %variance = arith.divf %newV, %corrections : tensor<2xf32>
  %deviation = math.sqrt %variance : tensor<2xf32>
  %scale = arith.addf %deviation, %epsilon : tensor<2xf32>
  %change = arith.divf %mean, %scale : tensor<2xf32>
  %newW = arith.subf %oldW, %change : tensor<2xf32>

  ballast.inplace %w = %newW : tensor<2xf32>
  ballast.inplace %m = %newM : tensor<2xf32>
  ballast.inplace %v = %newV : tensor<2xf32>
  ballast.inplace %step = %newStep : tensor<f32>
  %lastW = tensor.extract %newW[%c1] : tensor<2xf32>
  %lastM = tensor.extract %newM[%c1] : tensor<2xf32>
  %lastV = tensor.extract %newV[%c1] : tensor<2xf32>
  return %lastW, %lastM, %lastV : f32, f32, f32
}
