// RUN: ballast-opt %s --ballast-record-parameters | FileCheck %s --implicit-check-not=ml_program
// RUN: ballast-run %s --json --repeat 2 | FileCheck %s --check-prefix=VALUE
// RUN: ballast-run %s --json --reference --repeat 2 | FileCheck %s --check-prefix=VALUE
// VALUE{LITERAL}: "results":[[11, 12],[21, 22]],"stats"

// CHECK: ballast.parameter @step : tensor<2xi32> = dense<10> attributes {trainable = false}
// CHECK-NEXT: ballast.parameter @total : tensor<2xi32> = dense<[1, 2]>{{$}}
ml_program.global private mutable @total(dense<[1, 2]> : tensor<2xi32>) : tensor<2xi32>
ml_program.global private @step(dense<10> : tensor<2xi32>) : tensor<2xi32>

// The first load does not see the later store.
func.func @main() -> (tensor<2xi32>, tensor<2xi32>) {
  %old = ml_program.global_load @total : tensor<2xi32>
  %step = ml_program.global_load_const @step : tensor<2xi32>
  %sum = arith.addi %old, %step : tensor<2xi32>
  ml_program.global_store @total = %sum : tensor<2xi32>
  %new = ml_program.global_load @total : tensor<2xi32>
  return %old, %new : tensor<2xi32>, tensor<2xi32>
}
