// RUN: ballast-opt %s --loop-invariant-code-motion | FileCheck %s

ballast.parameter @w : tensor<2x2xf32>
ballast.tag @t

// CHECK-LABEL: @safeViewsMove
// CHECK-NEXT: ballast.get
// CHECK-NEXT: ballast.transpose
// CHECK-NEXT: ballast.reshape
// CHECK-NEXT: ballast.slice
// CHECK-NEXT: ballast.strided
// CHECK-NEXT: ballast.bitcast
// CHECK-NEXT: scf.for
// CHECK-NEXT: ballast.inplace
func.func @safeViewsMove(%n: index, %step: index, %x: tensor<2xf32>) {
  scf.for %i = %step to %n step %step {
    %w = ballast.get @w : !ballast.ref<2x2xf32>
    %t = ballast.transpose %w [1, 0] : !ballast.ref<2x2xf32> to !ballast.ref<2x2xf32>
    %flat = ballast.reshape %t : !ballast.ref<2x2xf32> to !ballast.ref<4xf32>
    %half = ballast.slice %flat[2] [2] [1] : !ballast.ref<4xf32> to !ballast.ref<2xf32>
    %diagonal = ballast.strided %w[0] [2] [3] : !ballast.ref<2x2xf32> to !ballast.ref<2xf32>
    %bits = ballast.bitcast %diagonal : !ballast.ref<2xf32> to !ballast.ref<2xi32>
    ballast.inplace %half = %x : tensor<2xf32>
  }
  return
}

// The loop may not run, and then these may not fail.
// CHECK-LABEL: @viewsThatMayFailStay
// CHECK-NEXT: scf.for
// CHECK-NEXT: ballast.slice
// CHECK-NEXT: ballast.slice
// CHECK-NEXT: ballast.reshape
// CHECK-NEXT: ballast.rows
// CHECK-NEXT: ballast.strided
// CHECK-NEXT: ballast.strided
func.func @viewsThatMayFailStay(%n: index, %step: index, %fixed: !ballast.ref<4xf32>,
    %any: !ballast.ref<?xf32>, %rows: tensor<2xi64>) {
  scf.for %i = %step to %n step %step {
    %0 = ballast.slice %fixed[%n] [2] [1] : !ballast.ref<4xf32> to !ballast.ref<2xf32>
    %1 = ballast.slice %any[0] [2] [1] : !ballast.ref<?xf32> to !ballast.ref<2xf32>
    %2 = ballast.reshape %any : !ballast.ref<?xf32> to !ballast.ref<2xf32>
    %3 = ballast.rows %fixed[%rows : tensor<2xi64>] : !ballast.ref<4xf32> to !ballast.ref<2xf32>
    %4 = ballast.strided %fixed[0] [2] [%n] : !ballast.ref<4xf32> to !ballast.ref<2xf32>
    %5 = ballast.strided %any[0] [2] [1] : !ballast.ref<?xf32> to !ballast.ref<2xf32>
  }
  return
}

// CHECK-LABEL: @stateStays
// CHECK-NEXT: scf.for
// CHECK-NEXT: ballast.var
// CHECK-NEXT: ballast.read
// CHECK-NEXT: ballast.peek
// CHECK-NEXT: ballast.has_backup
// CHECK-NEXT: ballast.backup
func.func @stateStays(%n: index, %step: index, %r: !ballast.ref<2xf32>, %x: tensor<2xf32>) {
  scf.for %i = %step to %n step %step {
    %0 = ballast.var %x : tensor<2xf32>
    %1 = ballast.read %r : tensor<2xf32>
    %2 = ballast.peek @t, @w : tensor<2x2xf32>
    %3 = ballast.has_backup @t
    ballast.backup @t
  }
  return
}
