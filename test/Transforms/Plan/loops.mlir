// RUN: ballast-opt %s --ballast-plan-backups --verify-diagnostics | FileCheck %s

ballast.parameter @a : tensor<2xi32>
ballast.tag @t
ballast.tag @u

// CHECK-LABEL: @invariant
// CHECK: %[[RUNS:.*]] = arith.cmpi slt, %arg0, %arg1
// CHECK-NEXT: scf.if %[[RUNS]]
// CHECK-NEXT: ballast.restore @t
// CHECK: scf.for
// CHECK-NOT: ballast.restore
func.func @invariant(%from: index, %to: index, %step: index) {
  scf.for %i = %from to %to step %step {
    // expected-remark @+2 {{restore of @t moves before the loop, because each trip would repeat it; it runs only if there is a trip}}
    // expected-remark @+1 {{restore of @t stays, because @a}}
    ballast.restore @t
  }
  return
}

// CHECK-LABEL: @nested
// CHECK-NEXT: ballast.copy
func.func @nested() {
  affine.for %i = 0 to 2 {
    affine.for %j = 0 to 2 {
      // expected-remark @+1 {{copy to @u moves before the loop}}
      ballast.copy @t to @u
    }
  }
  return
}

// CHECK-LABEL: @lastTrip
// CHECK: affine.for
// CHECK-NOT: ballast.backup
// CHECK: }
// CHECK-NEXT: ballast.backup @t
func.func @lastTrip(%x: tensor<2xi32>) {
  %a = ballast.get @a : !ballast.ref<2xi32>
  affine.for %i = 0 to 9 {
    ballast.inplace %a = %x : tensor<2xi32>
    // expected-remark @+2 {{backup of @t moves after the loop, because only that of the last trip can be seen}}
    // expected-remark @+1 {{backup of @t stays, because the tag}}
    ballast.backup @t
  }
  return
}

// An error on the second trip has to find the backup of the first.
// CHECK-LABEL: @aTripMayFail
// CHECK: cf.assert
// CHECK-NEXT: ballast.backup @t
func.func @aTripMayFail(%x: tensor<2xi32>, %c: i1) {
  %a = ballast.get @a : !ballast.ref<2xi32>
  affine.for %i = 0 to 9 {
    ballast.inplace %a = %x : tensor<2xi32>
    cf.assert %c, "no"
    // expected-remark @+2 {{backup of @t stays in the loop, because the loop changes what it reads or sets}}
    // expected-remark @+1 {{backup of @t stays, because the tag}}
    ballast.backup @t
  }
  return
}

// CHECK-LABEL: @afterAFailure
// CHECK: cf.assert
// CHECK-NEXT: ballast.drop @t
func.func @afterAFailure(%c: i1) {
  affine.for %i = 0 to 9 {
    cf.assert %c, "no"
    // expected-remark @+1 {{drop of @t stays in the loop, because an op ahead of it may fail, is a tag op, or uses what it sets}}
    ballast.drop @t
  }
  return
}

// CHECK-LABEL: @affineBound
// CHECK-NEXT: affine.for
func.func @affineBound(%n: index) {
  affine.for %i = 0 to %n {
    // expected-remark @+1 {{drop of @t stays in the loop, because the loop may have no trips}}
    ballast.drop @t
  }
  return
}
