// RUN: ballast-run %s --json --input [1,2] --input 10 | FileCheck %s --check-prefix=VALUE
// RUN: ballast-run %s --json --reference --input [1,2] --input 10 \
// RUN:   | FileCheck %s --check-prefix=VALUE
// VALUE{LITERAL}: "results":[[11.0, 12.0]],"stats"

func.func @main(%x: tensor<2xf32>, %bias: !ballast.ref<f32>) -> tensor<2xf32> {
  %empty = tensor.empty() : tensor<2xf32>
  %y = linalg.map ins(%x : tensor<2xf32>)
      outs(%empty : tensor<2xf32>) (%element: f32, %unused: f32) {
    %value = ballast.read %bias : tensor<f32>
    %scalar = tensor.extract %value[] : tensor<f32>
    %sum = arith.addf %element, %scalar : f32
    linalg.yield %sum : f32
  }
  return %y : tensor<2xf32>
}
