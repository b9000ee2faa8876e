// RUN: ballast-opt %s --ballast-parameters-to-arguments \
// RUN:   | FileCheck %s --implicit-check-not=ballast.parameter

ballast.parameter @z : tensor<1xi8>
ballast.parameter @a : tensor<2xi8> = dense<3>
    attributes {trainable = false, aliases = ["tied"], sharding = "rows"}
ballast.parameter @m : tensor<3xi8>

// Arguments are what is touched, sorted by name. Results are what is written.
// CHECK-LABEL: @main(%arg0: tensor<1xi8> {user.note},
// CHECK-SAME: %arg1: tensor<2xi8> {ballast.aliases = ["tied"], ballast.init = dense<3> : tensor<2xi8>,
// CHECK-SAME: ballast.name = "a", ballast.sharding = "rows", ballast.trainable = false},
// CHECK-SAME: %arg2: tensor<1xi8> {ballast.name = "z"})
// CHECK-SAME: -> (tensor<2xi8>, tensor<1xi8> {ballast.name = "z"})
// CHECK-NEXT: return %arg1, %arg0
func.func @main(%x: tensor<1xi8> {user.note}) -> tensor<2xi8> {
  %z = ballast.get @z : !ballast.ref<1xi8>
  %a = ballast.get @a : !ballast.ref<2xi8>
  ballast.inplace %z = %x : tensor<1xi8>
  %value = ballast.read %a : tensor<2xi8>
  return %value : tensor<2xi8>
}

// CHECK-LABEL: @references(%arg0: tensor<3xi8>, %arg1: tensor<3xi8>,
// CHECK-SAME: %arg2: tensor<3xi8> {ballast.name = "m"})
// CHECK-SAME: -> (tensor<3xi8> {ballast.argument = 1 : i64}, tensor<3xi8> {ballast.name = "m"})
// CHECK-NEXT: return %arg2, %arg0
func.func @references(%source: !ballast.ref<3xi8>, %target: !ballast.ref<3xi8>) {
  %m = ballast.get @m : !ballast.ref<3xi8>
  ballast.swap %m, %target : tensor<3xi8>
  %value = ballast.read %source : tensor<3xi8>
  ballast.inplace %m = %value : tensor<3xi8>
  return
}
