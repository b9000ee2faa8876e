// RUN: ballast-opt %s --ballast-bufferize --verify-diagnostics \
// RUN:   | FileCheck %s --implicit-check-not=alloc --implicit-check-not=copy
// RUN: ballast-run %s --json --input 1 --input [10,20] --repeat 2 \
// RUN:   | FileCheck %s --check-prefix=VALUE
// RUN: ballast-run %s --json --reference --input 1 --input [10,20] --repeat 2 \
// RUN:   | FileCheck %s --check-prefix=VALUE
// RUN: ballast-run %s --json %on_double --input 1 --input [10,20] --repeat 2 \
// RUN:   | FileCheck %s --check-prefix=VALUE
// VALUE: "results":[44.0],"stats"

ballast.parameter @table : tensor<3x2xf32> = dense<[[1.0, 2.0], [3.0, 4.0], [5.0, 6.0]]>

// CHECK: %[[TABLE:.*]] = ballast.buffer
// CHECK: %[[ROW:.*]] = memref.reinterpret_cast %[[TABLE]]
// CHECK: linalg.generic {{.*}} outs(%[[ROW]] :
func.func @main(%i: index, %change: tensor<2xf32>) -> f32 {
  %c1 = arith.constant 1 : index
  %table = ballast.get @table : !ballast.ref<3x2xf32>
  %row = ballast.slice %table[%i, 0] [1, 2] [1, 1] : !ballast.ref<3x2xf32> to !ballast.ref<2xf32>
  %old = ballast.read %row : tensor<2xf32>
  %new = arith.addf %old, %change : tensor<2xf32>
  ballast.inplace %row = %new : tensor<2xf32>
  %now = ballast.read %table : tensor<3x2xf32>
  %last = tensor.extract %now[%i, %c1] : tensor<3x2xf32>
  return %last : f32
}
