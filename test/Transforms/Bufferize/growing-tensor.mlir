// RUN: ballast-run %s --input [7] --input 3 | FileCheck %s
// RUN: ballast-run %s --input [7] --input 3 --reference | FileCheck %s

// A loop's tensor need not keep the static shape that it was cast from.
// CHECK: result 0: I32[4] = [7, 7, 7, 7]
func.func @main(%token: tensor<1xi32>, %steps: index) -> tensor<?xi32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %prompt = tensor.cast %token : tensor<1xi32> to tensor<?xi32>
  %text = scf.for %i = %c0 to %steps step %c1 iter_args(%sofar = %prompt) -> tensor<?xi32> {
    %longer = tensor.concat dim(0) %sofar, %token : (tensor<?xi32>, tensor<1xi32>) -> tensor<?xi32>
    scf.yield %longer : tensor<?xi32>
  }
  return %text : tensor<?xi32>
}
