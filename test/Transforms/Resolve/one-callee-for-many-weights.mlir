// RUN: ballast-opt %s --ballast-resolve-inplace --verify-diagnostics -o %t.mlir
// RUN: FileCheck %s --implicit-check-not=func.func < %t.mlir
// RUN: ballast-run %t.mlir --json --input 10 | FileCheck %s --check-prefix=VALUE
// RUN: ballast-run %s --json --reference --input 10 | FileCheck %s --check-prefix=VALUE
// VALUE: "results":[11,12,20],"stats"

ballast.parameter @a : tensor<i32> = dense<1>
ballast.parameter @b : tensor<i32> = dense<2>

// CHECK: func.func private @add(%{{.*}}: tensor<i32>, %{{.*}}: tensor<i32>) -> tensor<i32>
func.func private @add(%r: !ballast.ref<i32>, %x: tensor<i32>) {
  %old = ballast.read %r : tensor<i32>
  %new = arith.addi %old, %x : tensor<i32>
  ballast.inplace %r = %new : tensor<i32>
  return
}

// CHECK: func.func @main
// CHECK-COUNT-3: call @add(
func.func @main(%x: tensor<i32>) -> (tensor<i32>, tensor<i32>, tensor<i32>) {
  %a = ballast.get @a : !ballast.ref<i32>
  %b = ballast.get @b : !ballast.ref<i32>
  %local = ballast.var %x : tensor<i32>
  call @add(%a, %x) : (!ballast.ref<i32>, tensor<i32>) -> ()
  call @add(%b, %x) : (!ballast.ref<i32>, tensor<i32>) -> ()
  call @add(%local, %x) : (!ballast.ref<i32>, tensor<i32>) -> ()
  %0 = ballast.read %a : tensor<i32>
  %1 = ballast.read %b : tensor<i32>
  %2 = ballast.read %local : tensor<i32>
  return %0, %1, %2 : tensor<i32>, tensor<i32>, tensor<i32>
}
