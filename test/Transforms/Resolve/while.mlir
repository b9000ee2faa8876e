// RUN: ballast-opt %s --ballast-resolve-inplace --verify-diagnostics -o %t.mlir
// RUN: FileCheck %s --implicit-check-not=ballast. < %t.mlir
// RUN: ballast-run %t.mlir --json --input 3 | FileCheck %s --check-prefix=THRICE
// RUN: ballast-run %s --json --reference --input 3 | FileCheck %s --check-prefix=THRICE
// THRICE: "results":[4,6],"stats"
// RUN: ballast-run %t.mlir --json --input 0 | FileCheck %s --check-prefix=NEVER
// RUN: ballast-run %s --json --reference --input 0 | FileCheck %s --check-prefix=NEVER
// NEVER: "results":[1,0],"stats"

// The condition counts, and runs once more than the body, which sums.
// CHECK: scf.while {{.*}} -> (tensor<i32>, tensor<i32>)
func.func @main(%limit: i32) -> (tensor<i32>, tensor<i32>) {
  %zero = arith.constant dense<0> : tensor<i32>
  %one = arith.constant dense<1> : tensor<i32>
  %count = ballast.var %zero : tensor<i32>
  %sum = ballast.var %zero : tensor<i32>
  scf.while : () -> () {
    %old = ballast.read %count : tensor<i32>
    %new = arith.addi %old, %one : tensor<i32>
    ballast.inplace %count = %new : tensor<i32>
    %turn = tensor.extract %new[] : tensor<i32>
    %more = arith.cmpi sle, %turn, %limit : i32
    scf.condition(%more)
  } do {
    %turn = ballast.read %count : tensor<i32>
    %old1 = ballast.read %sum : tensor<i32>
    %new1 = arith.addi %old1, %turn : tensor<i32>
    ballast.inplace %sum = %new1 : tensor<i32>
    scf.yield
  }
  %0 = ballast.read %count : tensor<i32>
  %1 = ballast.read %sum : tensor<i32>
  return %0, %1 : tensor<i32>, tensor<i32>
}
