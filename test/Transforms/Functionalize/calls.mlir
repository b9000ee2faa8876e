// RUN: ballast-opt %s --ballast-functionalize -o %t.mlir
// RUN: FileCheck %s --implicit-check-not=!ballast --implicit-check-not=memref < %t.mlir

// Stock MLIR reads the result, and it computes what the original does.
// RUN: mlir-opt %t.mlir -o /dev/null
// RUN: ballast-run %t.mlir --input 3 --input [10] --input [100] | FileCheck %s --check-prefix=PURE
// PURE: result 0: F32[1] = [130.0]
// PURE-NEXT: result 1: F32[1] = [130.0]
// RUN: ballast-run %s --json --input 3 | FileCheck %s --check-prefix=STATEFUL
// RUN: ballast-run %s --json --reference --input 3 | FileCheck %s --check-prefix=STATEFUL
// STATEFUL{LITERAL}: "results":[[7.0]],"stats"

// State is threaded through a recursive callee that the entry only calls.
// CHECK: @addTimes(%arg0: index, %arg1: tensor<1xf32> {ballast.name = "step"},
// CHECK-SAME: %arg2: tensor<1xf32> {ballast.name = "total"}) -> (tensor<1xf32> {ballast.name = "total"})
func.func private @addTimes(%n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %more = arith.cmpi ne, %n, %c0 : index
  scf.if %more {
    %total = ballast.capture "total" {init = dense<1.0> : tensor<1xf32>} : !ballast.ref<1xf32>
    %step = ballast.capture "step" {init = dense<2.0> : tensor<1xf32>} : !ballast.ref<1xf32>
    %0 = ballast.read %total : tensor<1xf32>
    %1 = ballast.read %step : tensor<1xf32>
    %sum = arith.addf %0, %1 : tensor<1xf32>
    ballast.inplace %total = %sum : tensor<1xf32>
    %fewer = arith.subi %n, %c1 : index
    func.call @addTimes(%fewer) : (index) -> ()
  }
  return
}

func.func @main(%n: index) -> tensor<1xf32> {
  call @addTimes(%n) : (index) -> ()
  %total = ballast.capture "total" : !ballast.ref<1xf32>
  %now = ballast.read %total : tensor<1xf32>
  return %now : tensor<1xf32>
}
