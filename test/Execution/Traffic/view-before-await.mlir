// RUN: ballast-run %s --input 1 | FileCheck %s
// RUN: ballast-run %s --input 1 %on_double | FileCheck %s
// CHECK: result 0: I32[1] = [2]

// A view of a dynamic shape checks that the parameter has a value, which it has
// although the restore is still under way.
ballast.parameter @w : tensor<?xi32> = dense<[1, 2]> : tensor<2xi32>
ballast.tag @t

func.func @main(%i: index) -> tensor<1xi32> {
  %nine = arith.constant dense<9> : tensor<1xi32>
  %w = ballast.get @w : !ballast.ref<?xi32>
  ballast.backup @t
  %written = ballast.slice %w[1] [1] [1] : !ballast.ref<?xi32> to !ballast.ref<1xi32>
  ballast.inplace %written = %nine : tensor<1xi32>
  ballast.restore async @t
  %view = ballast.slice %w[%i] [1] [1] : !ballast.ref<?xi32> to !ballast.ref<1xi32>
  ballast.await restore @t
  %value = ballast.read %view : tensor<1xi32>
  return %value : tensor<1xi32>
}
