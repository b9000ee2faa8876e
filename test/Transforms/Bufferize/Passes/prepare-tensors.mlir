// RUN: ballast-opt %s --ballast-prepare-tensors | FileCheck %s
// RUN: not ballast-opt %s --ballast-place-tensors 2>&1 | FileCheck %s --check-prefix=UNPREPARED
// UNPREPARED: run 'ballast-prepare-tensors' first

// CHECK-LABEL: @chosen
// CHECK-NOT: cf.
// CHECK: scf.if
// CHECK: linalg.generic
// CHECK: arith.negf {{.*}} : f32
func.func @chosen(%c: i1, %x: tensor<4xf32>) -> tensor<4xf32> {
  cf.cond_br %c, ^negate, ^end(%x : tensor<4xf32>)
^negate:
  %y = arith.negf %x : tensor<4xf32>
  cf.br ^end(%y : tensor<4xf32>)
^end(%result: tensor<4xf32>):
  return %result : tensor<4xf32>
}
