// RUN: ballast-opt %s --symbol-dce | FileCheck %s --implicit-check-not=@unused

// State outlives calls, so it stays when its last user goes.
// CHECK: ballast.parameter @w
// CHECK-NEXT: ballast.tag @t
ballast.parameter @w : tensor<2xf32>
ballast.tag @t

func.func private @unused() -> !ballast.ref<2xf32> {
  %w = ballast.get @w : !ballast.ref<2xf32>
  ballast.backup @t
  return %w : !ballast.ref<2xf32>
}
