// RUN: ballast-opt %s | ballast-opt | FileCheck %s
// RUN: ballast-opt %s --mlir-print-op-generic | ballast-opt | FileCheck %s
// RUN: ballast-opt %s --emit-bytecode | ballast-opt | FileCheck %s

// No pass takes these for dead or repeated.
// RUN: ballast-opt %s --cse --canonicalize --symbol-dce | FileCheck %s

ballast.parameter @a : tensor<2xf32>
ballast.parameter @b : tensor<f32>
// CHECK: ballast.bucket [@b, @a]
ballast.bucket [@b, @a]

// CHECK-NEXT: ballast.tag @t on "host"
ballast.tag @t on "host"
// CHECK-NEXT: ballast.tag @near on "device"
ballast.tag @near on "device"
// CHECK-NEXT: ballast.tag @far covers [@a] on "disk"
ballast.tag @far on "disk" covers [@a]

// CHECK-LABEL: @transfers
func.func @transfers() {
  // CHECK-NEXT: ballast.backup async @t
  // CHECK-NEXT: ballast.await backup @t
  ballast.backup async @t
  ballast.await backup @t
  // CHECK-NEXT: ballast.restore async @t skipping [@a, @b]
  // CHECK-NEXT: ballast.await restore @t
  ballast.restore async @t skipping [@a, @b]
  ballast.await restore @t
  // CHECK-NEXT: ballast.restore async @t{{$}}
  // CHECK-NEXT: ballast.await restore @t
  ballast.restore async @t
  ballast.await restore @t
  // CHECK-NEXT: ballast.restore @far skipping [@a]
  ballast.restore @far skipping [@a]
  return
}

// CHECK-LABEL: @state
func.func @state(%r: !ballast.ref<2xf32>, %part: memref<1xf32, strided<[1], offset: 1>>) -> i1 {
  // CHECK-NEXT: ballast.mark_written %arg1 of %arg0 : memref<1xf32, strided<[1], offset: 1>> of !ballast.ref<2xf32>
  ballast.mark_written %part of %r : memref<1xf32, strided<[1], offset: 1>> of !ballast.ref<2xf32>
  // CHECK-NEXT: ballast.has_value %arg0 : !ballast.ref<2xf32>
  %has = ballast.has_value %r : !ballast.ref<2xf32>
  return %has : i1
}
