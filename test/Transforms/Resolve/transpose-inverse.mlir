// RUN: ballast-run %s --json --input [[[1,2]],[[3,4]],[[5,6]]] | FileCheck %s --check-prefix=VALUE
// RUN: ballast-run %s --json --reference --input [[[1,2]],[[3,4]],[[5,6]]] \
// RUN:   | FileCheck %s --check-prefix=VALUE
// VALUE{LITERAL}: "results":[[[[1.0, 3.0, 5.0], [2.0, 4.0, 6.0]]]],"stats"

// A rotation of three dimensions is not its own inverse.
ballast.parameter @w : tensor<1x2x3xf32> = dense<0.0>

func.func @main(%x: tensor<3x1x2xf32>) -> tensor<1x2x3xf32> {
  %w = ballast.get @w : !ballast.ref<1x2x3xf32>
  %t = ballast.transpose %w [2, 0, 1] : !ballast.ref<1x2x3xf32> to !ballast.ref<3x1x2xf32>
  ballast.inplace %t = %x : tensor<3x1x2xf32>
  %now = ballast.read %w : tensor<1x2x3xf32>
  return %now : tensor<1x2x3xf32>
}
