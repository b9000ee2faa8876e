// RUN: ballast-opt %s --ballast-resolve-inplace --verify-diagnostics -o %t.mlir
// RUN: FileCheck %s --implicit-check-not=ballast. < %t.mlir
// RUN: ballast-run %t.mlir --json --input 1 --input 10 | FileCheck %s --check-prefix=VALUE
// RUN: ballast-run %s --json --reference --input 1 --input 10 | FileCheck %s --check-prefix=VALUE
// VALUE: "results":[11,1],"stats"

// The two results of one call name one storage, and each call makes another.
// CHECK: @make(%{{.*}}: tensor<i32>) -> {{\(?}}tensor<i32>
func.func private @make(%x: tensor<i32>) -> (!ballast.ref<i32>, !ballast.ref<i32>) {
  %r = ballast.var %x : tensor<i32>
  return %r, %r : !ballast.ref<i32>, !ballast.ref<i32>
}

func.func @main(%x: tensor<i32>, %y: tensor<i32>) -> (tensor<i32>, tensor<i32>) {
  %first:2 = call @make(%x) : (tensor<i32>) -> (!ballast.ref<i32>, !ballast.ref<i32>)
  %second:2 = call @make(%x) : (tensor<i32>) -> (!ballast.ref<i32>, !ballast.ref<i32>)
  %old = ballast.read %first#0 : tensor<i32>
  %new = arith.addi %old, %y : tensor<i32>
  ballast.inplace %first#0 = %new : tensor<i32>
  %0 = ballast.read %first#1 : tensor<i32>
  %1 = ballast.read %second#1 : tensor<i32>
  return %0, %1 : tensor<i32>, tensor<i32>
}
