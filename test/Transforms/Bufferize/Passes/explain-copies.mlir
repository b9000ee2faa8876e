// RUN: ballast-opt %s --ballast-explain-copies --verify-diagnostics -o /dev/null
// RUN: not ballast-opt %s --ballast-explain-copies=in-place 2>&1 | FileCheck %s
// CHECK: error: cannot stay in place: a 'tensor<2xf32>' is copied out of parameter @w

ballast.parameter @w : tensor<4xf32>

func.func @halves() {
  %w = ballast.get @w : !ballast.ref<4xf32>
  %low = ballast.slice %w[0] [2] [1] : !ballast.ref<4xf32> to !ballast.ref<2xf32>
  %high = ballast.slice %w[2] [2] [1] : !ballast.ref<4xf32> to !ballast.ref<2xf32>
  // expected-remark @below {{because 'ballast.swap' exchanges views element by element}}
  ballast.swap %low, %high : tensor<2xf32>
  return
}
