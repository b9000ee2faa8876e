// RUN: ballast-run %s --json --input 1 --input [5] | FileCheck %s --check-prefix=RESTORED
// RUN: ballast-run %s --json --reference --input 1 --input [5] \
// RUN:   | FileCheck %s --check-prefix=RESTORED
// RESTORED{LITERAL}: "results":[[5.0],[1.0]],"stats"
// RUN: ballast-run %s --json --input 0 --input [5] | FileCheck %s --check-prefix=KEPT
// RUN: ballast-run %s --json --reference --input 0 --input [5] | FileCheck %s --check-prefix=KEPT
// KEPT{LITERAL}: "results":[[5.0],[5.0]],"stats"

// The restore is in one case of a switch. The other keeps the write before it.
ballast.parameter @w : tensor<1xf32> = dense<1.0>
ballast.tag @t

func.func @main(%case: index, %x: tensor<1xf32>) -> (tensor<1xf32>, tensor<1xf32>) {
  %w = ballast.get @w : !ballast.ref<1xf32>
  ballast.backup @t
  ballast.inplace %w = %x : tensor<1xf32>
  %before = ballast.read %w : tensor<1xf32>
  scf.index_switch %case
  case 1 {
    ballast.restore @t
    scf.yield
  }
  default {
    scf.yield
  }
  %after = ballast.read %w : tensor<1xf32>
  return %before, %after : tensor<1xf32>, tensor<1xf32>
}
