// A scatter into a parameter copies the rows that it names, and nothing else.
// RUN: ballast-run %s --count-copies --json --input [[1,2],[3,4]] --input [[700],[5]] \
// RUN:   | FileCheck %s
// CHECK: "results":[3]
// CHECK-SAME: "copied_bytes":16

ballast.parameter @w : tensor<1000x2xi32> = dense<0>

func.func @main(%rows: tensor<2x2xi32>, %at: tensor<2x1xindex>) -> i32 {
  %w = ballast.get @w : !ballast.ref<1000x2xi32>
  %old = ballast.read %w : tensor<1000x2xi32>
  %new = tensor.scatter %rows into %old[%at] scatter_dims([0]) unique
      : (tensor<2x2xi32>, tensor<1000x2xi32>, tensor<2x1xindex>) -> tensor<1000x2xi32>
  ballast.inplace %w = %new : tensor<1000x2xi32>
  %c0 = arith.constant 0 : index
  %c5 = arith.constant 5 : index
  %x = tensor.extract %new[%c5, %c0] : tensor<1000x2xi32>
  return %x : i32
}
