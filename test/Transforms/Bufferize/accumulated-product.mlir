// RUN: ballast-opt %s --ballast-bufferize --verify-diagnostics \
// RUN:   | FileCheck %s --implicit-check-not=alloc --implicit-check-not=copy
// RUN: ballast-run %s --json --count-copies --input [[1,2],[3,4]] --repeat 2 \
// RUN:   | FileCheck %s --check-prefixes=VALUE,VALUE-BYTES
// RUN: ballast-run %s --json --reference --input [[1,2],[3,4]] --repeat 2 \
// RUN:   | FileCheck %s --check-prefix=VALUE
// RUN: ballast-run %s --json %on_double --input [[1,2],[3,4]] --repeat 2 \
// RUN:   | FileCheck %s --check-prefix=VALUE
// VALUE: "results":[45.0],"stats"
// VALUE-BYTES: "copied_bytes":0}

ballast.parameter @gradient : tensor<2x2xf32> = dense<1.0>

// CHECK: %[[GRADIENT:.*]] = ballast.buffer
// CHECK: linalg.matmul {{.*}} outs(%[[GRADIENT]] :
func.func @main(%x: tensor<2x2xf32>) -> f32 {
  %c1 = arith.constant 1 : index
  %gradient = ballast.get @gradient : !ballast.ref<2x2xf32>
  %old = ballast.read %gradient : tensor<2x2xf32>
  %new = linalg.matmul ins(%x, %x : tensor<2x2xf32>, tensor<2x2xf32>)
      outs(%old : tensor<2x2xf32>) -> tensor<2x2xf32>
  ballast.inplace %gradient = %new : tensor<2x2xf32>
  %last = tensor.extract %new[%c1, %c1] : tensor<2x2xf32>
  return %last : f32
}
