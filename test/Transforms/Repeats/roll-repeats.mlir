// RUN: ballast-opt %s --ballast-roll-repeats=min-run=2 -o %t.mlir
// RUN: FileCheck %s < %t.mlir
// RUN: ballast-run %t.mlir --entry sum --json | FileCheck %s --check-prefix=SUM
// RUN: ballast-run %s --entry sum --json --reference | FileCheck %s --check-prefix=SUM

ballast.parameter @a : tensor<2xf32> = dense<[1.0e8, 0.0]>
ballast.parameter @b : tensor<2xf32> = dense<[-1.0e8, 0.0]>
ballast.parameter @c : tensor<3xf32> = dense<1.0>
ballast.parameter @d : tensor<3xf32> = dense<2.0>
ballast.parameter @kept : tensor<2xf32> = dense<0.0> attributes {ballast.in_place}
ballast.tag @t

// CHECK-LABEL: @shapesInTurns
// CHECK: scf.for
// CHECK-NEXT: ballast.pick %{{.*}} {{\[}}[@a, @b]]
// CHECK: scf.for
// CHECK-NEXT: ballast.pick %{{.*}} {{\[}}[@c, @d]]
// CHECK-NOT: ballast.get
func.func @shapesInTurns(%x: tensor<2xf32>, %y: tensor<3xf32>) {
  %a = ballast.get @a : !ballast.ref<2xf32>
  %b = ballast.get @b : !ballast.ref<2xf32>
  %c = ballast.get @c : !ballast.ref<3xf32>
  %d = ballast.get @d : !ballast.ref<3xf32>
  ballast.inplace %a = %x : tensor<2xf32>
  ballast.inplace %c = %y : tensor<3xf32>
  ballast.inplace %b = %x : tensor<2xf32>
  ballast.inplace %d = %y : tensor<3xf32>
  return
}

// CHECK-LABEL: @notAcrossATagOp
// CHECK-NOT: scf.for
func.func @notAcrossATagOp(%x: tensor<2xf32>) {
  %a = ballast.get @a : !ballast.ref<2xf32>
  %b = ballast.get @b : !ballast.ref<2xf32>
  ballast.inplace %a = %x : tensor<2xf32>
  ballast.backup @t
  ballast.inplace %b = %x : tensor<2xf32>
  return
}

// CHECK-LABEL: @notWithAnotherDemand
// CHECK-NOT: scf.for
func.func @notWithAnotherDemand(%x: tensor<2xf32>) {
  %a = ballast.get @a : !ballast.ref<2xf32>
  %b = ballast.get @b : !ballast.ref<2xf32>
  %kept = ballast.get @kept : !ballast.ref<2xf32>
  ballast.inplace %a = %x : tensor<2xf32>
  ballast.inplace %b = %x {ballast.in_place} : tensor<2xf32>
  ballast.inplace %kept = %x : tensor<2xf32>
  return
}

// The sum is 0 + 1e8 + 3 - 1e8 + 6. In that order the 3 is lost to rounding.
// SUM: "results":[6.0]
// CHECK-LABEL: @sum
// CHECK: ballast.pick %{{.*}} {{\[}}[@a, @b], [0, 2]]
// CHECK: ballast.pick %{{.*}} {{\[}}[@c, @d], [1, 3]]
// CHECK: arith.addf
// CHECK: scf.for
// CHECK-NEXT: tensor.extract_slice
// CHECK-NEXT: arith.addf
// CHECK-NOT: arith.addf
func.func @sum() -> tensor<f32> {
  %zero = arith.constant dense<0.0> : tensor<f32>
  %ra = ballast.get @a : !ballast.ref<2xf32>
  %a = ballast.read %ra : tensor<2xf32>
  %sa = linalg.reduce { arith.addf } ins(%a : tensor<2xf32>) outs(%zero : tensor<f32>) dimensions = [0]
  %rc = ballast.get @c : !ballast.ref<3xf32>
  %c = ballast.read %rc : tensor<3xf32>
  %sc = linalg.reduce { arith.addf } ins(%c : tensor<3xf32>) outs(%zero : tensor<f32>) dimensions = [0]
  %first = arith.addf %sa, %sc : tensor<f32>
  %rb = ballast.get @b : !ballast.ref<2xf32>
  %b = ballast.read %rb : tensor<2xf32>
  %sb = linalg.reduce { arith.addf } ins(%b : tensor<2xf32>) outs(%zero : tensor<f32>) dimensions = [0]
  %second = arith.addf %first, %sb : tensor<f32>
  %rd = ballast.get @d : !ballast.ref<3xf32>
  %d = ballast.read %rd : tensor<3xf32>
  %sd = linalg.reduce { arith.addf } ins(%d : tensor<3xf32>) outs(%zero : tensor<f32>) dimensions = [0]
  %third = arith.addf %second, %sd : tensor<f32>
  return %third : tensor<f32>
}
