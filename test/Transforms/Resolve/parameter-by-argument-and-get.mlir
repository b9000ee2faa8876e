// RUN: ballast-opt %s --ballast-resolve-inplace --verify-diagnostics -o %t.mlir
// RUN: FileCheck %s --implicit-check-not=ballast.var < %t.mlir
// RUN: ballast-run %t.mlir --json --input 10 | FileCheck %s --check-prefix=VALUE
// RUN: ballast-run %s --json --reference --input 10 | FileCheck %s --check-prefix=VALUE
// VALUE: "results":[1,11],"stats"

ballast.parameter @w : tensor<i32> = dense<1>

func.func private @addAndLook(%r: !ballast.ref<i32>, %x: tensor<i32>) -> tensor<i32> {
  %w = ballast.get @w : !ballast.ref<i32>
  %old = ballast.read %r : tensor<i32>
  %new = arith.addi %old, %x : tensor<i32>
  ballast.inplace %r = %new : tensor<i32>
  %seen = ballast.read %w : tensor<i32>
  return %seen : tensor<i32>
}

// The parameter is not passed to a callee that can name it.
// CHECK-LABEL: @main
// CHECK: call {{.*}}(%arg0, %arg0)
// CHECK: call {{.*}}(%arg0)
func.func @main(%x: tensor<i32>) -> (tensor<i32>, tensor<i32>) {
  %w = ballast.get @w : !ballast.ref<i32>
  %local = ballast.var %x : tensor<i32>
  %0 = call @addAndLook(%local, %x) : (!ballast.ref<i32>, tensor<i32>) -> tensor<i32>
  %1 = call @addAndLook(%w, %x) : (!ballast.ref<i32>, tensor<i32>) -> tensor<i32>
  return %0, %1 : tensor<i32>, tensor<i32>
}
