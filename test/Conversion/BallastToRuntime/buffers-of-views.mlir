// RUN: ballast-opt %s --convert-ballast-to-host | FileCheck %s

// CHECK-LABEL: @strided
// CHECK: call @ballastRefStridedData
// CHECK: cf.assert
// CHECK: %[[SIZE:.*]] = call @ballastRefSize
// CHECK: %[[OUTER:.*]] = call @ballastRefStride
// CHECK: %[[INNER:.*]] = call @ballastRefStride
// CHECK: memref.reinterpret_cast {{.*}} offset: [%c0{{.*}}], sizes: [2, %[[SIZE]]], strides: [%[[OUTER]], %[[INNER]]]
func.func private @strided(%r: !ballast.ref<2x?xf32>) -> memref<2x?xf32, strided<[?, ?], offset: ?>> {
  %buffer = ballast.strided_buffer %r : !ballast.ref<2x?xf32>
  return %buffer : memref<2x?xf32, strided<[?, ?], offset: ?>>
}

// The next block uses the buffer, so the variable outlives its own block.
// CHECK-LABEL: @acrossBlocks
// CHECK: %[[OTHER:.*]] = call @ballastRefCreate
// CHECK: call @ballastRefRelease(%arg0, %[[OTHER]])
// CHECK: call @ballastRefCreate
// CHECK: scf.yield
// CHECK-NOT: ballastRefRelease
// CHECK: cf.br
func.func private @acrossBlocks() -> i32 {
  %other = ballast.alloc() : !ballast.ref<f32>
  ballast.require %other : !ballast.ref<f32>
  %variable = ballast.alloc() : !ballast.ref<f32>
  %buffer = scf.execute_region -> memref<i32> {
    %bits = ballast.bitcast %variable : !ballast.ref<f32> to !ballast.ref<i32>
    %inner = ballast.buffer %bits : !ballast.ref<i32>
    scf.yield %inner : memref<i32>
  }
  cf.br ^next
^next:
  %element = memref.load %buffer[] : memref<i32>
  return %element : i32
}

// CHECK-LABEL: @inOneBlock
// CHECK: %[[VARIABLE:.*]] = call @ballastRefCreate
// CHECK: memref.load
// CHECK-NEXT: call @ballastRefRelease(%arg0, %[[VARIABLE]])
func.func private @inOneBlock() -> f32 {
  %variable = ballast.alloc() : !ballast.ref<f32>
  %buffer = ballast.buffer %variable : !ballast.ref<f32>
  %element = memref.load %buffer[] : memref<f32>
  return %element : f32
}
