// RUN: ballast-opt %s --ballast-bufferize --verify-diagnostics \
// RUN:   | FileCheck %s --implicit-check-not=alloc --implicit-check-not=copy
// RUN: ballast-run %s --json --count-copies --input [1,2] \
// RUN:   | FileCheck %s --check-prefixes=VALUE,BYTES
// RUN: ballast-run %s --json --reference --input [1,2] \
// RUN:   | FileCheck %s --check-prefix=VALUE
// VALUE: "results":[26],"stats"
// BYTES: "copied_bytes":0}

// Upstream bufferizes no `affine.for` of tensors.
ballast.parameter @w : tensor<2xi32> = dense<[10, 20]>

// CHECK: scf.for
func.func @main(%x: tensor<2xi32>) -> i32 {
  %w = ballast.get @w : !ballast.ref<2xi32>
  %old = ballast.read %w : tensor<2xi32>
  %new = affine.for %i = 0 to 3 iter_args(%t = %old) -> tensor<2xi32> {
    %sum = arith.addi %t, %x : tensor<2xi32>
    affine.yield %sum : tensor<2xi32>
  }
  ballast.inplace %w = %new : tensor<2xi32>
  %c1 = arith.constant 1 : index
  %now = ballast.read %w : tensor<2xi32>
  %last = tensor.extract %now[%c1] : tensor<2xi32>
  return %last : i32
}
