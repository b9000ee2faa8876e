// RUN: ballast-opt %s --ballast-recover-swaps | FileCheck %s --implicit-check-not=ballast.inplace

ballast.parameter @a : tensor<2xf32>
ballast.parameter @b : tensor<2xf32>

// CHECK: scf.if %arg0
// CHECK-NEXT: ballast.swap
func.func @maybe(%c: i1) {
  %a = ballast.get @a : !ballast.ref<2xf32>
  %b = ballast.get @b : !ballast.ref<2xf32>
  %x = ballast.read %a : tensor<2xf32>
  %y = ballast.read %b : tensor<2xf32>
  %first = arith.select %c, %y, %x : tensor<2xf32>
  %second = arith.select %c, %x, %y : tensor<2xf32>
  ballast.inplace %a = %first : tensor<2xf32>
  ballast.inplace %b = %second : tensor<2xf32>
  return
}
