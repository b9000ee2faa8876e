// RUN: ballast-opt %s --ballast-bufferize --verify-diagnostics \
// RUN:   | FileCheck %s --implicit-check-not=alloc --implicit-check-not=copy
// RUN: ballast-run %s --json --count-copies --input [1,3] \
// RUN:   | FileCheck %s --check-prefixes=VALUE,BYTES
// RUN: ballast-run %s --json --reference --input [1,3] \
// RUN:   | FileCheck %s --check-prefix=VALUE
// VALUE: "results":[11],"stats"
// BYTES: "copied_bytes":0}

// An optimizer that is a function of tensors updates its caller's buffer.
ballast.parameter @w : tensor<2xi32> = dense<[10, 20]>

// CHECK: func.func private @step(%arg0: memref<2xi32>, %arg1: memref<2xi32>) {
func.func private @step(%w: tensor<2xi32>, %g: tensor<2xi32>) -> tensor<2xi32> {
  %change = arith.muli %g, %g : tensor<2xi32>
  %new = arith.subi %w, %change : tensor<2xi32>
  return %new : tensor<2xi32>
}

func.func @main(%g: tensor<2xi32>) -> i32 {
  %w = ballast.get @w : !ballast.ref<2xi32>
  %old = ballast.read %w : tensor<2xi32>
  %new = call @step(%old, %g) : (tensor<2xi32>, tensor<2xi32>) -> tensor<2xi32>
  ballast.inplace %w = %new : tensor<2xi32>
  %c1 = arith.constant 1 : index
  %now = ballast.read %w : tensor<2xi32>
  %last = tensor.extract %now[%c1] : tensor<2xi32>
  return %last : i32
}
