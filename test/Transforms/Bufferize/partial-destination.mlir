// RUN: ballast-run %s --input 7 | FileCheck %s
// RUN: ballast-run %s --input 7 --reference | FileCheck %s

// The elements that the op does not reach keep their values.
// CHECK{LITERAL}: result 0: I32[2, 2] = [[7, 2], [3, 7]]
// CHECK{LITERAL}: result 1: I32[2, 2] = [[1, 2], [3, 4]]
ballast.parameter @w : tensor<2x2xi32> = dense<[[1, 2], [3, 4]]>

func.func @main(%x: i32) -> (tensor<2x2xi32>, tensor<2x2xi32>) {
  %w = ballast.get @w : !ballast.ref<2x2xi32>
  %old = ballast.read %w : tensor<2x2xi32>
  %new = linalg.generic {indexing_maps = [affine_map<(i) -> (i, i)>], iterator_types = ["parallel"]}
      outs(%old : tensor<2x2xi32>) {
  ^bb0(%element: i32):
    linalg.yield %x : i32
  } -> tensor<2x2xi32>
  return %new, %old : tensor<2x2xi32>, tensor<2x2xi32>
}
