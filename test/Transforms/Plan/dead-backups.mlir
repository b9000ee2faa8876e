// RUN: ballast-opt %s --ballast-plan-backups --verify-diagnostics | FileCheck %s

ballast.parameter @a : tensor<2xi32>
ballast.parameter @other : tensor<2xi32>
ballast.tag @t covers [@a]

// CHECK-LABEL: @replaced
// CHECK-NOT: ballast.backup
// CHECK: ballast.require
// CHECK-NEXT: ballast.inplace
// CHECK-NEXT: ballast.backup @t
func.func @replaced(%x: tensor<2xi32>) {
  %a = ballast.get @a : !ballast.ref<2xi32>
  // expected-remark @+1 {{backup of @t is removed, because the tag is replaced before it is read or anything can fail}}
  ballast.backup @t
  ballast.inplace %a = %x : tensor<2xi32>
  // expected-remark @+1 {{stays}}
  ballast.backup @t
  return
}

// CHECK-LABEL: @anAssertBetween
// CHECK: ballast.backup @t
func.func @anAssertBetween(%c: i1) {
  // expected-remark @+1 {{backup of @t stays, because an op may fail before the tag is replaced}}
  ballast.backup @t
  cf.assert %c, "no"
  ballast.drop @t
  return
}

// CHECK-LABEL: @aViewBetween
// CHECK: ballast.backup @t
func.func @aViewBetween(%i: index, %x: tensor<1xi32>) {
  %a = ballast.get @a : !ballast.ref<2xi32>
  // expected-remark @+1 {{an op may fail}}
  ballast.backup @t
  %part = ballast.slice %a[%i] [1] [1] : !ballast.ref<2xi32> to !ballast.ref<1xi32>
  ballast.inplace %part = %x : tensor<1xi32>
  ballast.drop @t
  return
}

// CHECK-LABEL: @aParameterThatMayHaveNoValue
// CHECK: ballast.backup @t
func.func @aParameterThatMayHaveNoValue(%x: tensor<2xi32>) {
  %other = ballast.get @other : !ballast.ref<2xi32>
  // expected-remark @+1 {{an op may fail}}
  ballast.backup @t
  ballast.inplace %other = %x : tensor<2xi32>
  ballast.drop @t
  return
}

// CHECK-LABEL: @peeked
// CHECK: ballast.backup @t
func.func @peeked() -> tensor<2xi32> {
  // expected-remark @+1 {{the tag may be read}}
  ballast.backup @t
  %kept = ballast.peek @t, @a : tensor<2xi32>
  ballast.drop @t
  return %kept : tensor<2xi32>
}
