// RUN: ballast-opt %s --ballast-resolve-inplace | FileCheck %s --implicit-check-not=ballast
// RUN: ballast-run %s --json --input [1,2,3] | FileCheck %s --check-prefix=VALUE
// RUN: ballast-run %s --json --reference --input [1,2,3] | FileCheck %s --check-prefix=VALUE
// RUN: ballast-run %s --json %on_double --input [1,2,3] | FileCheck %s --check-prefix=VALUE
// VALUE{LITERAL}: "results":[[8, 2, 24],4],"stats"

// The condition counts its four tests; the body doubles the even positions three times. Each loop
// carries only the roots that change inside it.
// CHECK: scf.while {{.*}} -> (tensor<i32>, tensor<3xi32>) {
// CHECK: scf.for {{.*}} -> (tensor<3xi32>) {
// CHECK: scf.if {{.*}} -> (tensor<3xi32>) {
func.func @main(%x: tensor<3xi32>) -> (tensor<3xi32>, tensor<i32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  %four = arith.constant 4 : i32
  %zero = arith.constant dense<0> : tensor<i32>
  %one = arith.constant dense<1> : tensor<i32>
  %r = ballast.var %x : tensor<3xi32>
  %tests = ballast.var %zero : tensor<i32>
  scf.while : () -> () {
    %old = ballast.read %tests : tensor<i32>
    %new = arith.addi %old, %one : tensor<i32>
    ballast.inplace %tests = %new : tensor<i32>
    %count = tensor.extract %new[] : tensor<i32>
    %more = arith.cmpi slt, %count, %four : i32
    scf.condition(%more)
  } do {
    scf.for %i = %c0 to %c3 step %c1 {
      %even = arith.cmpi ne, %i, %c1 : index
      %element = ballast.slice %r[%i] [1] [1] : !ballast.ref<3xi32> to !ballast.ref<i32>
      scf.if %even {
        %old = ballast.read %element : tensor<i32>
        %new = arith.addi %old, %old : tensor<i32>
        ballast.inplace %element = %new : tensor<i32>
      }
    }
    scf.yield
  }
  %0 = ballast.read %r : tensor<3xi32>
  %1 = ballast.read %tests : tensor<i32>
  return %0, %1 : tensor<3xi32>, tensor<i32>
}
