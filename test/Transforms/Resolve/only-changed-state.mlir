// RUN: ballast-opt %s --ballast-resolve-inplace | FileCheck %s
// RUN: ballast-run %s --json --input 3 --input [1,2] | FileCheck %s --check-prefix=THRICE
// RUN: ballast-run %s --json --reference --input 3 --input [1,2] \
// RUN:   | FileCheck %s --check-prefix=THRICE
// THRICE{LITERAL}: "results":[[6.0, 12.0]],"stats"
// RUN: ballast-run %s --json --input 0 --input [1,2] | FileCheck %s --check-prefix=NEVER
// RUN: ballast-run %s --json --reference --input 0 --input [1,2] \
// RUN:   | FileCheck %s --check-prefix=NEVER
// NEVER{LITERAL}: "results":[[0.0, 0.0]],"stats"

// The loop carries neither what it only reads, nor the variable that starts anew in each turn.
// CHECK: scf.for {{.*}} -> (tensor<2xf32>) {
func.func @main(%n: index, %x: tensor<2xf32>) -> tensor<2xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zeros = arith.constant dense<0.0> : tensor<2xf32>
  %total = ballast.var %zeros : tensor<2xf32>
  %step = ballast.var %x : tensor<2xf32>
  scf.for %i = %c0 to %n step %c1 {
    %local = ballast.var %x : tensor<2xf32>
    %0 = ballast.read %local : tensor<2xf32>
    %1 = ballast.read %step : tensor<2xf32>
    %twice = arith.addf %0, %1 : tensor<2xf32>
    ballast.inplace %local = %twice : tensor<2xf32>
    %2 = ballast.read %total : tensor<2xf32>
    %sum = arith.addf %2, %twice : tensor<2xf32>
    ballast.inplace %total = %sum : tensor<2xf32>
  }
  %now = ballast.read %total : tensor<2xf32>
  return %now : tensor<2xf32>
}
