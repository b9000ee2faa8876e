// RUN: ballast-opt %s --ballast-resolve-inplace | FileCheck %s
// RUN: ballast-run %s --json --input [1,10,100,1000] --input 2 | FileCheck %s --check-prefix=VALUE
// RUN: ballast-run %s --json --reference --input [1,10,100,1000] --input 2 \
// RUN:   | FileCheck %s --check-prefix=VALUE
// RUN: ballast-run %s --json %on_double --input [1,10,100,1000] --input 2 \
// RUN:   | FileCheck %s --check-prefix=VALUE
// VALUE: "results":[1011.0,11.0],"stats"

// Each turn backs up and adds an element; the bad turn is rolled back.
ballast.parameter @w : tensor<f32> = dense<0.0>
ballast.tag @safe

// CHECK: scf.for {{.*}} iter_args(%[[CARRIED:.*]] = %
// CHECK-NEXT: ballast.inplace %[[W:.*]] = %[[CARRIED]]
// CHECK-NEXT: ballast.backup @safe
// CHECK: ballast.restore @safe
// CHECK-NEXT: %[[RESTORED:.*]] = ballast.read %[[W]]
// CHECK-NEXT: scf.yield %[[RESTORED]]
func.func @main(%steps: tensor<4xf32>, %bad: index) -> (tensor<f32>, tensor<f32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c4 = arith.constant 4 : index
  %w = ballast.get @w : !ballast.ref<f32>
  scf.for %i = %c0 to %c4 step %c1 {
    ballast.backup @safe
    %step = tensor.extract_slice %steps[%i] [1] [1] : tensor<4xf32> to tensor<f32>
    %old = ballast.read %w : tensor<f32>
    %new = arith.addf %old, %step : tensor<f32>
    ballast.inplace %w = %new : tensor<f32>
    %isBad = arith.cmpi eq, %i, %bad : index
    scf.if %isBad {
      ballast.restore @safe
    }
  }
  %now = ballast.read %w : tensor<f32>
  %saved = ballast.peek @safe, @w : tensor<f32>
  return %now, %saved : tensor<f32>, tensor<f32>
}
