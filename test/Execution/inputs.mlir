// RUN: %python %S/Inputs/tensors.py %t.npy x=[[1,2],[3,4]]

// A tensor is a value: each call gets the same one.
// RUN: ballast-run %s --json --entry tensor --input @%t.npy --repeat 3 \
// RUN:   | FileCheck %s --check-prefix=TENSOR
// RUN: ballast-run %s --json --reference --entry tensor --input @%t.npy --repeat 3 \
// RUN:   | FileCheck %s --check-prefix=TENSOR
// RUN: ballast-run %s --json %on_double --entry tensor --input @%t.npy --repeat 3 \
// RUN:   | FileCheck %s --check-prefix=TENSOR
// TENSOR{LITERAL}: "results":[[[2.0, 4.0], [6.0, 8.0]]],"stats"
func.func @tensor(%x: tensor<?x2xf32>) -> tensor<?x2xf32> {
  %y = arith.addf %x, %x : tensor<?x2xf32>
  return %y : tensor<?x2xf32>
}

// A reference is storage: each call gets what the last one left.
// RUN: ballast-run %s --json --entry reference --input @%t.npy --repeat 3 \
// RUN:   | FileCheck %s --check-prefix=STORAGE
// RUN: ballast-run %s --json --reference --entry reference --input @%t.npy --repeat 3 \
// RUN:   | FileCheck %s --check-prefix=STORAGE
// RUN: ballast-run %s --json %on_double --entry reference --input @%t.npy --repeat 3 \
// RUN:   | FileCheck %s --check-prefix=STORAGE
// STORAGE{LITERAL}: "results":[[[8.0, 24.0], [16.0, 32.0]]],"stats"
func.func @reference(%r: !ballast.ref<?x2xf32>) -> !ballast.ref<2x?xf32> {
  %old = ballast.read %r : tensor<?x2xf32>
  %new = arith.addf %old, %old : tensor<?x2xf32>
  ballast.inplace %r = %new : tensor<?x2xf32>
  %t = ballast.transpose %r [1, 0] : !ballast.ref<?x2xf32> to !ballast.ref<2x?xf32>
  return %t : !ballast.ref<2x?xf32>
}

// Neither an argument nor a constant is the callee's to give away or to free.
// RUN: ballast-run %s --json --entry unowned --input [1,2] --repeat 2 \
// RUN:   | FileCheck %s --check-prefix=UNOWNED
// RUN: ballast-run %s --json --reference --entry unowned --input [1,2] --repeat 2 \
// RUN:   | FileCheck %s --check-prefix=UNOWNED
// RUN: ballast-run %s --json %on_double --entry unowned --input [1,2] --repeat 2 \
// RUN:   | FileCheck %s --check-prefix=UNOWNED
// UNOWNED{LITERAL}: "results":[[1.0, 2.0],[1.0, 2.0],[5.0]],"stats"
func.func @unowned(%x: tensor<2xf32>) -> (tensor<2xf32>, tensor<2xf32>, tensor<1xf32>) {
  %five = arith.constant dense<5.0> : tensor<1xf32>
  return %x, %x, %five : tensor<2xf32>, tensor<2xf32>, tensor<1xf32>
}
