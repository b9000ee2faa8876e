// RUN: ballast-run %s --input 2 | FileCheck %s
// RUN: ballast-run %s --input 2 --reference | FileCheck %s

// A corner starts where its parameter does, but its rows are not adjacent.
// CHECK{LITERAL}: result 0: I32[2, 2] = [[1, 2], [4, 5]]
// CHECK{LITERAL}: result 1: I32[2, 2] = [[1, 2], [4, 5]]
ballast.parameter @w : tensor<2x3xi32> = dense<[[1, 2, 3], [4, 5, 6]]>

func.func private @same(%x: tensor<2x?xi32>) -> tensor<2x?xi32> {
  return %x : tensor<2x?xi32>
}

func.func @main(%n: index) -> (tensor<2x?xi32>, tensor<2x?xi32>) {
  %w = ballast.get @w : !ballast.ref<2x3xi32>
  %all = ballast.read %w : tensor<2x3xi32>
  %corner = tensor.extract_slice %all[0, 0] [2, %n] [1, 1] : tensor<2x3xi32> to tensor<2x?xi32>
  %passed = call @same(%corner) : (tensor<2x?xi32>) -> tensor<2x?xi32>
  return %corner, %passed : tensor<2x?xi32>, tensor<2x?xi32>
}
