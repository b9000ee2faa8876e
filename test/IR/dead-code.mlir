// RUN: ballast-opt %s --canonicalize | FileCheck %s

ballast.parameter @w : tensor<2xf32>
ballast.tag @t
ballast.tag @u

// CHECK-LABEL: @unusedResultsVanish
// CHECK-NEXT: return
func.func @unusedResultsVanish(%x: tensor<2xf32>, %i: index) {
  %w = ballast.get @w : !ballast.ref<2xf32>
  %view = ballast.slice %w[%i] [1] [1] : !ballast.ref<2xf32> to !ballast.ref<1xf32>
  %value = ballast.read %view : tensor<1xf32>
  %variable = ballast.var %x : tensor<2xf32>
  %saved = ballast.peek @t, @w : tensor<2xf32>
  %full = ballast.has_backup @t
  return
}

// CHECK-LABEL: @effectsStay
// CHECK-NEXT: ballast.capture
// CHECK-NEXT: ballast.require
// CHECK-NEXT: ballast.inplace
// CHECK-NEXT: ballast.swap
// CHECK-NEXT: ballast.backup
// CHECK-NEXT: ballast.copy
// CHECK-NEXT: ballast.restore
// CHECK-NEXT: ballast.drop
func.func @effectsStay(%a: !ballast.ref<2xf32>, %b: !ballast.ref<2xf32>, %x: tensor<2xf32>) {
  %unused = ballast.capture "v" {id = 1} : !ballast.ref<2xf32>
  ballast.require %a : !ballast.ref<2xf32>
  ballast.inplace %a = %x : tensor<2xf32>
  ballast.swap %a, %b : tensor<2xf32>
  ballast.backup @t
  ballast.copy @t to @u
  ballast.restore @u
  ballast.drop @t
  return
}
