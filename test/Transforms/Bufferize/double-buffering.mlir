// RUN: ballast-opt %s --ballast-bufferize --verify-diagnostics \
// RUN:   | FileCheck %s --implicit-check-not=alloc --implicit-check-not=copy
// RUN: ballast-run %s --json --count-copies --input 3 \
// RUN:   | FileCheck %s --check-prefixes=VALUE,VALUE-BYTES
// RUN: ballast-run %s --json --reference --input 3 | FileCheck %s --check-prefix=VALUE
// RUN: ballast-run %s --json %on_double --input 3 | FileCheck %s --check-prefix=VALUE
// VALUE: "results":[8,16],"stats"
// VALUE-BYTES: "copied_bytes":0}

// Each turn doubles the front into the back, and then the two trade places.
ballast.parameter @a : tensor<2xi32> = dense<[1, 2]>
ballast.parameter @b : tensor<2xi32> = dense<0>

// CHECK: scf.for
// CHECK: linalg.generic
func.func @main(%turns: index) -> (i32, i32) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %a = ballast.get @a : !ballast.ref<2xi32>
  %b = ballast.get @b : !ballast.ref<2xi32>
  scf.for %i = %c0 to %turns step %c1 iter_args(%front = %a, %back = %b)
      -> (!ballast.ref<2xi32>, !ballast.ref<2xi32>) {
    %old = ballast.read %front : tensor<2xi32>
    %new = arith.addi %old, %old : tensor<2xi32>
    ballast.inplace %back = %new : tensor<2xi32>
    scf.yield %back, %front : !ballast.ref<2xi32>, !ballast.ref<2xi32>
  }
  %aNow = ballast.read %a : tensor<2xi32>
  %bNow = ballast.read %b : tensor<2xi32>
  %lastA = tensor.extract %aNow[%c1] : tensor<2xi32>
  %lastB = tensor.extract %bNow[%c1] : tensor<2xi32>
  return %lastA, %lastB : i32, i32
}
