// RUN: ballast-opt %s --ballast-record-parameters --split-input-file | FileCheck %s

// Ties run through ids and names, across functions, and through captures that nothing uses.
// CHECK: ballast.parameter @a : tensor<2xi8> = dense<3>
// CHECK-SAME: attributes {aliases = ["b", "c"], sharding = "rows", trainable = false}
// CHECK-NEXT: @first
// CHECK-NEXT: ballast.get @a
func.func @first() -> !ballast.ref<2xi8> {
  %c = ballast.capture "c" {id = 1, trainable = false} : !ballast.ref<2xi8>
  return %c : !ballast.ref<2xi8>
}
func.func @second() {
  %0 = ballast.capture "a" {id = 2, sharding = "rows"} : !ballast.ref<2xi8>
  %1 = ballast.capture "b" {id = 1, init = dense<3> : tensor<2xi8>} : !ballast.ref<2xi8>
  %2 = ballast.capture "b" {id = 2} : !ballast.ref<2xi8>
  return
}

// -----

// A declared name wins over a lesser one.
// CHECK: ballast.parameter @z : tensor<2xf32> attributes {aliases = ["a", "m"]}
// CHECK-NEXT: @declared
// CHECK-NEXT: ballast.get @z
ballast.parameter @z : tensor<2xf32> attributes {aliases = ["m"]}
func.func @declared() -> !ballast.ref<2xf32> {
  %m = ballast.capture "m" {id = 1} : !ballast.ref<2xf32>
  %a = ballast.capture "a" {id = 1} : !ballast.ref<2xf32>
  return %a : !ballast.ref<2xf32>
}

// -----

// Any name of a parameter may be used before recording.
// CHECK: ballast.tag @t covers [@embed]
// CHECK: ballast.peek @t, @embed
ballast.tag @t covers [@head, @embed]
func.func @byAlias() -> tensor<2xf32> {
  %0 = ballast.capture "head" {id = 1} : !ballast.ref<2xf32>
  %1 = ballast.capture "embed" {id = 1} : !ballast.ref<2xf32>
  %saved = ballast.peek @t, @head : tensor<2xf32>
  return %saved : tensor<2xf32>
}

// -----

// A nested module has parameters of its own.
// CHECK: ballast.parameter @w : tensor<2xf32>
// CHECK: module @inner
// CHECK-NEXT: ballast.capture "w" : !ballast.ref<3xf32>
%outer = ballast.capture "w" : !ballast.ref<2xf32>
module @inner {
  %inner = ballast.capture "w" : !ballast.ref<3xf32>
}
