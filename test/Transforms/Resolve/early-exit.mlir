// RUN: ballast-opt %s --ballast-resolve-inplace --verify-diagnostics -o %t.mlir
// RUN: FileCheck %s --implicit-check-not=ballast.inplace < %t.mlir
// RUN: ballast-run %t.mlir --json --input true --input 10 | FileCheck %s --check-prefix=EARLY
// RUN: ballast-run %s --json --reference --input true --input 10 \
// RUN:   | FileCheck %s --check-prefix=EARLY
// EARLY: "results":[11],"stats"
// RUN: ballast-run %t.mlir --json --input false --input 10 | FileCheck %s --check-prefix=LATE
// RUN: ballast-run %s --json --reference --input false --input 10 \
// RUN:   | FileCheck %s --check-prefix=LATE
// LATE: "results":[21],"stats"

ballast.parameter @w : tensor<i32> = dense<1>

func.func @main(%leave: i1, %x: tensor<i32>) -> tensor<i32> {
  call @step(%leave, %x) : (i1, tensor<i32>) -> ()
  %w = ballast.get @w : !ballast.ref<i32>
  %0 = ballast.read %w : tensor<i32>
  return %0 : tensor<i32>
}

// Each return writes back, and nothing else does.
// CHECK-LABEL: func.func private @step
// CHECK: ^bb1:
// CHECK-NEXT: ballast.inplace
// CHECK: arith.addi
// CHECK-NEXT: ballast.inplace
func.func private @step(%leave: i1, %x: tensor<i32>) {
  %w = ballast.get @w : !ballast.ref<i32>
  %old = ballast.read %w : tensor<i32>
  %new = arith.addi %old, %x : tensor<i32>
  ballast.inplace %w = %new : tensor<i32>
  cf.cond_br %leave, ^early, ^late
^early:
  return
^late:
  %old1 = ballast.read %w : tensor<i32>
  %new1 = arith.addi %old1, %x : tensor<i32>
  ballast.inplace %w = %new1 : tensor<i32>
  return
}
