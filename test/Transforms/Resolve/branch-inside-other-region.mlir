// RUN: ballast-opt %s --ballast-resolve-inplace | FileCheck %s
// RUN: ballast-opt %s --ballast-resolve-inplace | ballast-run - --input 0 --input true \
// RUN:   | FileCheck %s --check-prefix=RESTORED
// RUN: ballast-run %s --input 0 --input true --reference | FileCheck %s --check-prefix=RESTORED
// RUN: ballast-run %s --input 0 --input false | FileCheck %s --check-prefix=KEPT
// RESTORED: result 0: I32 = 1
// KEPT: result 0: I32 = 2

ballast.parameter @w : tensor<i32> = dense<1>
ballast.tag @t

// The switch is handled as a whole, so the branch inside it carries nothing.
// CHECK: scf.index_switch
// CHECK: scf.if %{{.*}} {
// CHECK-NOT: tensor<i32>
// CHECK: default
// CHECK: ballast.read
func.func @main(%case: index, %undo: i1) -> tensor<i32> {
  %two = arith.constant dense<2> : tensor<i32>
  %w = ballast.get @w : !ballast.ref<i32>
  ballast.backup @t
  ballast.inplace %w = %two : tensor<i32>
  scf.index_switch %case
  case 0 {
    scf.if %undo {
      ballast.restore @t
    }
    scf.yield
  }
  default {
    scf.yield
  }
  %now = ballast.read %w : tensor<i32>
  return %now : tensor<i32>
}
