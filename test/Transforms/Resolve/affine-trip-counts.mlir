// RUN: ballast-opt %s --ballast-resolve-inplace --verify-diagnostics -o %t.mlir
// RUN: FileCheck %s --implicit-check-not=ballast. < %t.mlir
// RUN: ballast-run %t.mlir --json --input 1 | FileCheck %s --check-prefix=VALUE
// RUN: ballast-run %s --json --reference --input 1 | FileCheck %s --check-prefix=VALUE
// VALUE: "results":[8],"stats"

// With a constant trip count a loop hides some of its edges, which says nothing of the next loop.
// CHECK-COUNT-3: affine.for {{.*}} -> (tensor<i32>)
func.func @main(%x: tensor<i32>) -> tensor<i32> {
  %r = ballast.var %x : tensor<i32>
  affine.for %i = 0 to 0 {
    %old = ballast.read %r : tensor<i32>
    %new = arith.addi %old, %old : tensor<i32>
    ballast.inplace %r = %new : tensor<i32>
  }
  affine.for %i = 0 to 1 {
    %old1 = ballast.read %r : tensor<i32>
    %new1 = arith.addi %old1, %old1 : tensor<i32>
    ballast.inplace %r = %new1 : tensor<i32>
  }
  affine.for %i = 0 to 2 {
    %old2 = ballast.read %r : tensor<i32>
    %new2 = arith.addi %old2, %old2 : tensor<i32>
    ballast.inplace %r = %new2 : tensor<i32>
  }
  %0 = ballast.read %r : tensor<i32>
  return %0 : tensor<i32>
}
