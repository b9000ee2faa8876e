// RUN: ballast-opt %s --inline --cse --canonicalize -o %t.mlir
// RUN: FileCheck %s --implicit-check-not=call < %t.mlir
// RUN: ballast-run %t.mlir --input [1,2] | FileCheck %s --check-prefix=VALUE

// Each call made a variable of its own, and still does.
func.func private @fresh(%x: tensor<2xf32>) -> !ballast.ref<2xf32> {
  %r = ballast.var %x : tensor<2xf32>
  return %r : !ballast.ref<2xf32>
}

// CHECK-COUNT-2: ballast.var
// VALUE: result 0: F32[2] = [1.0, 2.0]
func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
  %a = call @fresh(%x) : (tensor<2xf32>) -> !ballast.ref<2xf32>
  %b = call @fresh(%x) : (tensor<2xf32>) -> !ballast.ref<2xf32>
  %zeros = arith.constant dense<0.0> : tensor<2xf32>
  ballast.inplace %a = %zeros : tensor<2xf32>
  %value = ballast.read %b : tensor<2xf32>
  return %value : tensor<2xf32>
}
