// RUN: ballast-opt %s --ballast-functionalize -o %t.mlir
// RUN: FileCheck %s --implicit-check-not=ballast.ref < %t.mlir
// RUN: ballast-run %t.mlir --json --input 1 | FileCheck %s --check-prefix=VALUE
// RUN: ballast-run %s --json --reference | FileCheck %s --check-prefix=REFERENCE
// VALUE: "results":[2,2],"stats"
// REFERENCE: "results":[2],"stats"

// The callee's argument and its capture are one storage, under two names.
func.func private @double(%r: !ballast.ref<i32>) -> tensor<i32> {
  %head = ballast.capture "head" {id = 7} : !ballast.ref<i32>
  %old = ballast.read %r : tensor<i32>
  %new = arith.addi %old, %old : tensor<i32>
  ballast.inplace %r = %new : tensor<i32>
  %seen = ballast.read %head : tensor<i32>
  return %seen : tensor<i32>
}

// CHECK: @main(%{{.*}}: tensor<i32> {ballast.aliases = ["head"], {{.*}}ballast.name = "embedding"})
func.func @main() -> tensor<i32> {
  %w = ballast.capture "embedding" {id = 7, init = dense<1> : tensor<i32>} : !ballast.ref<i32>
  %seen = call @double(%w) : (!ballast.ref<i32>) -> tensor<i32>
  return %seen : tensor<i32>
}
