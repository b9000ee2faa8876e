// RUN: ballast-run %s --json --input true --input [9] | FileCheck %s --check-prefix=PARAMETER
// RUN: ballast-run %s --json --reference --input true --input [9] \
// RUN:   | FileCheck %s --check-prefix=PARAMETER
// RUN: ballast-run %s --json %on_double --input true --input [9] \
// RUN:   | FileCheck %s --check-prefix=PARAMETER
// PARAMETER{LITERAL}: "results":[[9.0],[2.0],[1.0]],"stats"
// RUN: ballast-run %s --json --input false --input [9] | FileCheck %s --check-prefix=VARIABLE
// RUN: ballast-run %s --json --reference --input false --input [9] \
// RUN:   | FileCheck %s --check-prefix=VARIABLE
// VARIABLE{LITERAL}: "results":[[1.0],[9.0],[1.0]],"stats"

// The chosen reference sees a restore like any other.
ballast.parameter @w : tensor<1xf32> = dense<1.0>
ballast.tag @t

func.func @main(%c: i1, %x: tensor<1xf32>) -> (tensor<1xf32>, tensor<1xf32>, !ballast.ref<1xf32>) {
  %two = arith.constant dense<2.0> : tensor<1xf32>
  %w = ballast.get @w : !ballast.ref<1xf32>
  %v = ballast.var %two : tensor<1xf32>
  %chosen = arith.select %c, %w, %v : !ballast.ref<1xf32>
  %other = arith.select %c, %v, %w : !ballast.ref<1xf32>
  ballast.backup @t
  ballast.inplace %chosen = %x : tensor<1xf32>
  %0 = ballast.read %w : tensor<1xf32>
  %1 = ballast.read %v : tensor<1xf32>
  ballast.restore @t
  %again = arith.select %c, %chosen, %other : !ballast.ref<1xf32>
  return %0, %1, %again : tensor<1xf32>, tensor<1xf32>, !ballast.ref<1xf32>
}
