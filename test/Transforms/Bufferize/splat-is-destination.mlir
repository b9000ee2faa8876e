// RUN: ballast-run %s --input 3 | FileCheck %s
// RUN: ballast-run %s --input 3 --reference | FileCheck %s
// CHECK: result 0: I32[2] = [9, 9]

// A broadcast is fused where it is an input, and still starts the destination.
ballast.parameter @w : tensor<2xi32> = dense<0>
#each = affine_map<(i) -> (i)>

func.func @main(%x: tensor<i32>) -> tensor<2xi32> {
  %w = ballast.get @w : !ballast.ref<2xi32>
  %empty = tensor.empty() : tensor<2xi32>
  %all = linalg.broadcast ins(%x : tensor<i32>) outs(%empty : tensor<2xi32>) dimensions = [0]
  %new = linalg.generic {indexing_maps = [#each, #each], iterator_types = ["parallel"]}
      ins(%all : tensor<2xi32>) outs(%all : tensor<2xi32>) {
  ^bb0(%in: i32, %old: i32):
    %product = arith.muli %in, %old : i32
    linalg.yield %product : i32
  } -> tensor<2xi32>
  ballast.inplace %w = %new : tensor<2xi32>
  %now = ballast.read %w : tensor<2xi32>
  return %now : tensor<2xi32>
}
