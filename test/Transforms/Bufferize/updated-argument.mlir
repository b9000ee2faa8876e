// RUN: ballast-opt %s --ballast-bufferize --verify-diagnostics \
// RUN:   | FileCheck %s --implicit-check-not=alloc --implicit-check-not=copy
// RUN: ballast-run %s --json --count-copies --input [10,20] \
// RUN:   | FileCheck %s --check-prefixes=VALUE,VALUE-BYTES
// RUN: ballast-run %s --json --reference --input [10,20] | FileCheck %s --check-prefix=VALUE
// RUN: ballast-run %s --json %on_double --input [10,20] | FileCheck %s --check-prefix=VALUE
// VALUE: "results":[13,44],"stats"
// VALUE-BYTES: "copied_bytes":0}

// One callee updates a whole parameter, a row and a column, each where it is.
ballast.parameter @bias : tensor<2xi32> = dense<[1, -7]>
ballast.parameter @w : tensor<2x2xi32> = dense<[[1, 2], [3, 4]]>

// CHECK-LABEL: @add
// CHECK: %[[BUFFER:.*]] = ballast.strided_buffer
// CHECK: linalg.generic {{.*}} outs(%[[BUFFER]] :
func.func private @add(%r: !ballast.ref<2xi32>, %change: tensor<2xi32>) {
  %old = ballast.read %r : tensor<2xi32>
  %new = arith.addi %old, %change : tensor<2xi32>
  ballast.inplace %r = %new : tensor<2xi32>
  return
}

func.func @main(%change: tensor<2xi32>) -> (i32, i32) {
  %c1 = arith.constant 1 : index
  %bias = ballast.get @bias : !ballast.ref<2xi32>
  %w = ballast.get @w : !ballast.ref<2x2xi32>
  %row = ballast.slice %w[1, 0] [1, 2] [1, 1] : !ballast.ref<2x2xi32> to !ballast.ref<2xi32>
  %column = ballast.slice %w[0, 1] [2, 1] [1, 1] : !ballast.ref<2x2xi32> to !ballast.ref<2xi32>
  call @add(%bias, %change) : (!ballast.ref<2xi32>, tensor<2xi32>) -> ()
  call @add(%row, %change) : (!ballast.ref<2xi32>, tensor<2xi32>) -> ()
  call @add(%column, %change) : (!ballast.ref<2xi32>, tensor<2xi32>) -> ()
  %biasNow = ballast.read %bias : tensor<2xi32>
  %wNow = ballast.read %w : tensor<2x2xi32>
  %lastBias = tensor.extract %biasNow[%c1] : tensor<2xi32>
  %corner = tensor.extract %wNow[%c1, %c1] : tensor<2x2xi32>
  return %lastBias, %corner : i32, i32
}
