// RUN: ballast-opt %s --ballast-bufferize --verify-diagnostics \
// RUN:   | FileCheck %s --implicit-check-not=alloc --implicit-check-not=copy

ballast.parameter @w : tensor<2xf32> = dense<[10.0, 20.0]>
ballast.tag @t

#each = affine_map<(i) -> (i)>

// RUN: ballast-run %s --json --entry step --input [2,4] --input 0.5 --repeat 2 \
// RUN:   | FileCheck %s --check-prefix=STEP
// RUN: ballast-run %s --json --reference --entry step --input [2,4] --input 0.5 --repeat 2 \
// RUN:   | FileCheck %s --check-prefix=STEP
// RUN: ballast-run %s --json %on_double --entry step --input [2,4] --input 0.5 --repeat 2 \
// RUN:   | FileCheck %s --check-prefix=STEP
// STEP: "results":[16.0],"stats"
// CHECK-LABEL: @step
// CHECK: %[[W:.*]] = ballast.buffer
// CHECK: ballast.backup
// CHECK: linalg.generic {{.*}} outs(%[[W]] :
func.func @step(%gradient: tensor<2xf32>, %rate: f32) -> f32 {
  %c1 = arith.constant 1 : index
  %w = ballast.get @w : !ballast.ref<2xf32>
  ballast.backup @t
  %old = ballast.read %w : tensor<2xf32>
  %new = linalg.generic {indexing_maps = [#each, #each], iterator_types = ["parallel"]}
      ins(%gradient : tensor<2xf32>) outs(%old : tensor<2xf32>) {
  ^bb0(%g: f32, %value: f32):
    %change = arith.mulf %g, %rate : f32
    %next = arith.subf %value, %change : f32
    linalg.yield %next : f32
  } -> tensor<2xf32>
  ballast.inplace %w = %new : tensor<2xf32>
  %last = tensor.extract %new[%c1] : tensor<2xf32>
  return %last : f32
}

// RUN: ballast-run %s --json --entry steps --input [2,4] --input 3 \
// RUN:   | FileCheck %s --check-prefix=LOOP
// RUN: ballast-run %s --json --reference --entry steps --input [2,4] --input 3 \
// RUN:   | FileCheck %s --check-prefix=LOOP
// RUN: ballast-run %s --json %on_double --entry steps --input [2,4] --input 3 \
// RUN:   | FileCheck %s --check-prefix=LOOP
// LOOP: "results":[8.0],"stats"
// CHECK-LABEL: @steps
// CHECK: %[[W:.*]] = ballast.buffer
// CHECK: scf.for
// CHECK: linalg.generic {{.*}} outs(%[[W]] :
func.func @steps(%gradient: tensor<2xf32>, %count: index) -> f32 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %w = ballast.get @w : !ballast.ref<2xf32>
  scf.for %i = %c0 to %count step %c1 {
    %old = ballast.read %w : tensor<2xf32>
    %new = arith.subf %old, %gradient : tensor<2xf32>
    ballast.inplace %w = %new : tensor<2xf32>
  }
  %now = ballast.read %w : tensor<2xf32>
  %last = tensor.extract %now[%c1] : tensor<2xf32>
  return %last : f32
}
