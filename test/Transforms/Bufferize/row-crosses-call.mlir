// RUN: ballast-opt %s --ballast-bufferize --verify-diagnostics \
// RUN:   | FileCheck %s --implicit-check-not=alloc --implicit-check-not=copy
// RUN: ballast-run %s --json --count-copies --input 1 \
// RUN:   | FileCheck %s --check-prefixes=VALUE,BYTES
// RUN: ballast-run %s --json --reference --input 1 \
// RUN:   | FileCheck %s --check-prefix=VALUE
// VALUE: "results":[4],"stats"
// BYTES: "copied_bytes":0}

// A callee reads one layer of stacked weights where it is.
ballast.parameter @layers : tensor<2x2xi32> = dense<[[1, 2], [3, 4]]>

func.func private @last(%layer: tensor<2xi32>) -> i32 {
  %c1 = arith.constant 1 : index
  %last = tensor.extract %layer[%c1] : tensor<2xi32>
  return %last : i32
}

// CHECK: %[[LAYER:.*]] = ballast.buffer %{{.*}} : !ballast.ref<2xi32>
// CHECK: call @last(%[[LAYER]])
func.func @main(%i: index) -> i32 {
  %all = ballast.get @layers : !ballast.ref<2x2xi32>
  %row = ballast.slice %all[%i, 0] [1, 2] [1, 1] : !ballast.ref<2x2xi32> to !ballast.ref<2xi32>
  %layer = ballast.read %row : tensor<2xi32>
  %last = call @last(%layer) : (tensor<2xi32>) -> i32
  return %last : i32
}
