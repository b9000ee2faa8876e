// RUN: ballast-run %s --in-place --input [1,2] --input 1 --input [2] --repeat 2 | FileCheck %s
// RUN: ballast-run %s --in-place --input [1,2] --input 1 --input [2] --repeat 2 %on_double \
// RUN:   | FileCheck %s
// RUN: ballast-run %s --reference --input [1,2] --input 1 --input [2] --repeat 2 | FileCheck %s
// CHECK{LITERAL}: result 0: F32[3, 2] = [[0.0, 0.0], [1.0, 4.0], [1.0, 4.0]]
// CHECK: result 1: F32[2] = [2.0, 4.0]

// RUN: not ballast-run %s --in-place --reference 2>&1 | FileCheck %s --check-prefix=FLAGS
// FLAGS: --reference copies at every access

ballast.parameter @cache : tensor<3x2xf32> = dense<0.0> attributes {ballast.in_place}
ballast.parameter @w : tensor<2xf32> = dense<[1.0, 1.0]>

func.func @main(%x: tensor<2xf32>, %at: index, %rows: tensor<1xindex>)
    -> (tensor<3x2xf32>, tensor<2xf32>) {
  %cache = ballast.get @cache : !ballast.ref<3x2xf32>
  %w = ballast.get @w : !ballast.ref<2xf32>

  // Appending moves a row, which is no copy of the cache, wherever the row was computed.
  %key = arith.mulf %x, %x : tensor<2xf32>
  %row = ballast.slice %cache[%at, 0] [1, 2] [1, 1] : !ballast.ref<3x2xf32> to !ballast.ref<2xf32>
  ballast.inplace %row = %key {ballast.in_place} : tensor<2xf32>
  %listed = ballast.rows %cache[%rows : tensor<1xindex>]
      : !ballast.ref<3x2xf32> to !ballast.ref<1x2xf32>
  %keys = tensor.expand_shape %key [[0, 1]] output_shape [1, 2]
      : tensor<2xf32> into tensor<1x2xf32>
  ballast.inplace %listed = %keys {ballast.in_place} : tensor<1x2xf32>

  %old = ballast.read %w : tensor<2xf32>
  %sum = arith.addf %x, %old : tensor<2xf32>
  %new = arith.mulf %old, %x : tensor<2xf32>
  ballast.inplace %w = %new {ballast.in_place} : tensor<2xf32>

  %now = ballast.read %cache : tensor<3x2xf32>
  %seen = math.absf %now : tensor<3x2xf32>
  return %seen, %sum : tensor<3x2xf32>, tensor<2xf32>
}
