// RUN: ballast-opt %s --ballast-bufferize --verify-diagnostics \
// RUN:   | FileCheck %s --implicit-check-not=alloc --implicit-check-not=copy
// RUN: ballast-run %s --json --count-copies --input [1,2] --input 3.0 --repeat 2 \
// RUN:   | FileCheck %s --check-prefixes=VALUE,VALUE-BYTES
// RUN: ballast-run %s --json --reference --input [1,2] --input 3.0 --repeat 2 \
// RUN:   | FileCheck %s --check-prefix=VALUE
// RUN: ballast-run %s --json %on_double --input [1,2] --input 3.0 --repeat 2 \
// RUN:   | FileCheck %s --check-prefix=VALUE
// VALUE: "results":[32.0],"stats"
// VALUE-BYTES: "copied_bytes":0}

// Named ops that share one `tensor.empty` are computed in the parameter's buffer.
ballast.parameter @w : tensor<2xf32> = dense<[10.0, 20.0]>

// CHECK: %[[W:.*]] = ballast.buffer
// CHECK: linalg.generic {{.*}} outs(%[[W]] :
func.func @main(%x: tensor<2xf32>, %scale: f32) -> f32 {
  %c1 = arith.constant 1 : index
  %w = ballast.get @w : !ballast.ref<2xf32>
  %old = ballast.read %w : tensor<2xf32>
  %empty = tensor.empty() : tensor<2xf32>
  %scales = linalg.fill ins(%scale : f32) outs(%empty : tensor<2xf32>) -> tensor<2xf32>
  %change = linalg.map { arith.mulf } ins(%x, %scales : tensor<2xf32>, tensor<2xf32>)
      outs(%empty : tensor<2xf32>)
  %new = linalg.add ins(%change, %old : tensor<2xf32>, tensor<2xf32>)
      outs(%empty : tensor<2xf32>) -> tensor<2xf32>
  ballast.inplace %w = %new : tensor<2xf32>
  %last = tensor.extract %new[%c1] : tensor<2xf32>
  return %last : f32
}
