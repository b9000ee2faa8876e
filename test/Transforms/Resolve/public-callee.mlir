// RUN: ballast-opt %s --ballast-resolve-inplace --verify-diagnostics -o %t.mlir
// RUN: FileCheck %s --implicit-check-not=ballast.var < %t.mlir
// RUN: ballast-run %t.mlir --json --input 3 | FileCheck %s --check-prefix=VALUE
// RUN: ballast-run %s --json --reference --input 3 | FileCheck %s --check-prefix=VALUE
// VALUE: "results":[12],"stats"

// Callers outside keep the signature and their promise not to alias. The one inside gets a copy.
// CHECK: func.func private @[[COPY:.*]](%{{.*}}: tensor<i32>) -> tensor<i32>
// CHECK: func.func @addTwice(%{{.*}}: !ballast.ref<i32>, %{{.*}}: !ballast.ref<i32>) {
func.func @addTwice(%to: !ballast.ref<i32>, %from: !ballast.ref<i32>) {
  %first = ballast.read %from : tensor<i32>
  %old = ballast.read %to : tensor<i32>
  %new = arith.addi %old, %first : tensor<i32>
  ballast.inplace %to = %new : tensor<i32>
  %second = ballast.read %from : tensor<i32>
  %old1 = ballast.read %to : tensor<i32>
  %new1 = arith.addi %old1, %second : tensor<i32>
  ballast.inplace %to = %new1 : tensor<i32>
  return
}

// CHECK: call @[[COPY]](
func.func @main(%x: tensor<i32>) -> tensor<i32> {
  %r = ballast.var %x : tensor<i32>
  call @addTwice(%r, %r) : (!ballast.ref<i32>, !ballast.ref<i32>) -> ()
  %0 = ballast.read %r : tensor<i32>
  return %0 : tensor<i32>
}
