// RUN: ballast-opt %s --ballast-bufferize --verify-diagnostics \
// RUN:   | FileCheck %s --implicit-check-not=alloc --implicit-check-not=copy
// RUN: ballast-run %s --json --count-copies --input [3,4] --input true --repeat 2 \
// RUN:   | FileCheck %s --check-prefixes=VALUE,BYTES
// RUN: ballast-run %s --json --reference --input [3,4] --input true --repeat 2 \
// RUN:   | FileCheck %s --check-prefix=VALUE
// VALUE: "results":[4],"stats"
// BYTES: "copied_bytes":0}

// Both new values are chosen, and that of @w needs the old one of @m, which is
// written first.
ballast.parameter @w : tensor<2xi32> = dense<[10, 20]>
ballast.parameter @m : tensor<2xi32> = dense<[1, 2]>

// CHECK-COUNT-2: linalg.generic
func.func @main(%g: tensor<2xi32>, %finite: i1) -> i32 {
  %w = ballast.get @w : !ballast.ref<2xi32>
  %m = ballast.get @m : !ballast.ref<2xi32>
  %w0 = ballast.read %w : tensor<2xi32>
  %m0 = ballast.read %m : tensor<2xi32>
  %m1 = arith.addi %m0, %g : tensor<2xi32>
  %w1 = arith.subi %w0, %m1 : tensor<2xi32>
  %m2 = arith.select %finite, %m1, %m0 : tensor<2xi32>
  %w2 = arith.select %finite, %w1, %w0 : tensor<2xi32>
  ballast.inplace %m = %m2 : tensor<2xi32>
  ballast.inplace %w = %w2 : tensor<2xi32>
  %c1 = arith.constant 1 : index
  %now = ballast.read %w : tensor<2xi32>
  %last = tensor.extract %now[%c1] : tensor<2xi32>
  return %last : i32
}
