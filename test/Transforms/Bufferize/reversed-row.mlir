// RUN: ballast-run %s --input 1 | FileCheck %s
// RUN: ballast-run %s --input 1 --reference | FileCheck %s

// The reversal is read whole before any of the row is written.
// CHECK{LITERAL}: result 0: I32[2, 3] = [[1, 2, 3], [6, 5, 4]]
ballast.parameter @w : tensor<2x3xi32> = dense<[[1, 2, 3], [4, 5, 6]]>

func.func @main(%i: index) -> tensor<2x3xi32> {
  %w = ballast.get @w : !ballast.ref<2x3xi32>
  %row = ballast.slice %w[%i, 0] [1, 3] [1, 1] : !ballast.ref<2x3xi32> to !ballast.ref<3xi32>
  %backwards = ballast.slice %row[2] [3] [-1] : !ballast.ref<3xi32> to !ballast.ref<3xi32>
  %value = ballast.read %backwards : tensor<3xi32>
  ballast.inplace %row = %value : tensor<3xi32>
  %all = ballast.read %w : tensor<2x3xi32>
  return %all : tensor<2x3xi32>
}
