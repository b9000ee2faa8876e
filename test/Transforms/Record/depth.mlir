// RUN: ballast-opt %s --ballast-record-parameters -o %t.mlir
// RUN: FileCheck %s --implicit-check-not=capture < %t.mlir

// Recording again changes nothing.
// RUN: ballast-opt %t.mlir --ballast-record-parameters | diff - %t.mlir

// CHECK: module {
// CHECK-NEXT: ballast.parameter @a : tensor<2xf32>
// CHECK-NEXT: ballast.parameter @z : tensor<2xf32>
// CHECK-NEXT: @nested
// CHECK-NEXT: %[[A:.*]] = ballast.get @a
// CHECK-NEXT: %[[Z:.*]] = ballast.get @z
// CHECK-NEXT: scf.for
// CHECK-NEXT: scf.if
// CHECK-NEXT: ballast.swap %[[Z]], %[[A]]
func.func @nested(%n: index, %c: i1) {
  scf.for %i = %n to %n step %n {
    %z = ballast.capture "z" : !ballast.ref<2xf32>
    scf.if %c {
      %a = ballast.capture "a" : !ballast.ref<2xf32>
      ballast.swap %z, %a : tensor<2xf32>
    }
  }
  return
}

// CHECK-LABEL: @laterBlock
// CHECK-NEXT: ballast.get @a
// CHECK-NEXT: cf.br
func.func private @laterBlock() -> !ballast.ref<2xf32> {
  cf.br ^next
^next:
  %a = ballast.capture "a" : !ballast.ref<2xf32>
  return %a : !ballast.ref<2xf32>
}
