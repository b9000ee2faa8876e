// RUN: ballast-opt %s --ballast-reuse-buffers | FileCheck %s

// CHECK-LABEL: func @source_is_dead
// CHECK-NEXT: %[[Y:.*]] = ballast.invoke_on_buffers
// CHECK-NEXT: memref.store %arg0, %[[Y]]
// CHECK-NEXT: return %[[Y]]
func.func @source_is_dead(%x: f32) -> memref<f32> {
  %y = ballast.invoke_on_buffers "f" -> memref<f32>
  %v = memref.alloc() : memref<f32>
  memref.copy %y, %v : memref<f32> to memref<f32>
  memref.store %x, %v[] : memref<f32>
  return %v : memref<f32>
}

// CHECK-LABEL: func @source_is_read_after_a_write
// CHECK: memref.copy
func.func @source_is_read_after_a_write(%x: f32) -> f32 {
  %y = ballast.invoke_on_buffers "f" -> memref<f32>
  %view = memref.cast %y : memref<f32> to memref<f32, strided<[], offset: ?>>
  %v = memref.alloc() : memref<f32>
  memref.copy %y, %v : memref<f32> to memref<f32>
  memref.store %x, %v[] : memref<f32>
  %old = memref.load %view[] : memref<f32, strided<[], offset: ?>>
  return %old : f32
}

// CHECK-LABEL: func @copy_is_read_after_a_write
// CHECK: memref.copy
func.func @copy_is_read_after_a_write() -> f32 {
  %y = ballast.invoke_on_buffers "f" -> memref<f32>
  %v = memref.alloc() : memref<f32>
  memref.copy %y, %v : memref<f32> to memref<f32>
  ballast.invoke_on_buffers "g" outs(%y : memref<f32>)
  %old = memref.load %v[] : memref<f32>
  return %old : f32
}

// CHECK-LABEL: func @source_has_another_name
// CHECK: memref.copy
func.func @source_has_another_name(%c: i1, %a: memref<f32>, %x: f32) -> f32 {
  %y = memref.alloc() : memref<f32>
  %either = arith.select %c, %y, %a : memref<f32>
  %v = memref.alloc() : memref<f32>
  memref.copy %y, %v : memref<f32> to memref<f32>
  memref.store %x, %either[] : memref<f32>
  %old = memref.load %v[] : memref<f32>
  return %old : f32
}

// CHECK-LABEL: func @next_trip_needs_the_source
// CHECK: memref.copy
func.func @next_trip_needs_the_source(%n: index) {
  %y = ballast.invoke_on_buffers "f" -> memref<f32>
  scf.for %i = %n to %n step %n {
    %v = memref.alloc() : memref<f32>
    memref.copy %y, %v : memref<f32> to memref<f32>
    ballast.invoke_on_buffers "g" outs(%v : memref<f32>)
  }
  return
}

// CHECK-LABEL: func @caller_needs_its_argument
// CHECK: memref.copy
func.func @caller_needs_its_argument(%a: memref<f32>) {
  %v = memref.alloc() : memref<f32>
  memref.copy %a, %v : memref<f32> to memref<f32>
  ballast.invoke_on_buffers "g" outs(%v : memref<f32>)
  return
}

// The first op's input is read again. The second's is read across, and in step.
// CHECK-LABEL: func @elementwise_ops_overwrite_results
// CHECK-NEXT: %[[Y:.*]]:2 = ballast.invoke_on_buffers
// CHECK-NEXT: %[[A:.*]] = memref.alloc
// CHECK-NEXT: linalg.abs {{.*}} outs(%[[A]]
// CHECK-NEXT: linalg.elementwise {{.*}} outs(%[[Y]]#1
// CHECK-NEXT: return %[[A]], %[[Y]]#1
#same = affine_map<(i, j) -> (i, j)>
#across = affine_map<(i, j) -> (j, i)>
func.func @elementwise_ops_overwrite_results() -> (memref<2x2xf32>, memref<2x2xf32>) {
  %y:2 = ballast.invoke_on_buffers "f" -> memref<2x2xf32>, memref<2x2xf32>
  %a = memref.alloc() : memref<2x2xf32>
  linalg.abs ins(%y#0 : memref<2x2xf32>) outs(%a : memref<2x2xf32>)
  %b = memref.alloc() : memref<2x2xf32>
  linalg.elementwise kind=#linalg.elementwise_kind<add> indexing_maps = [#across, #same, #same]
      ins(%y#0, %y#1 : memref<2x2xf32>, memref<2x2xf32>) outs(%b : memref<2x2xf32>)
  return %a, %b : memref<2x2xf32>, memref<2x2xf32>
}

// CHECK-LABEL: func @clone_of_a_result
// CHECK-NEXT: %[[Y:.*]] = ballast.invoke_on_buffers
// CHECK-NEXT: return %[[Y]]
func.func @clone_of_a_result() -> memref<4xf32> {
  %y = ballast.invoke_on_buffers "f" -> memref<4xf32>
  %a = memref.alloc() : memref<4xf32>
  linalg.copy ins(%y : memref<4xf32>) outs(%a : memref<4xf32>)
  return %a : memref<4xf32>
}

// CHECK-LABEL: func @allocated_late
// CHECK-NEXT: ballast.invoke_on_buffers "f"
// CHECK-NEXT: memref.alloc
func.func @allocated_late() {
  %a = memref.alloc() : memref<f32>
  ballast.invoke_on_buffers "f"
  ballast.invoke_on_buffers "g" outs(%a : memref<f32>)
  return
}

// CHECK-LABEL: func @runtime_knows_the_variable
// CHECK: ballast.hand_over
// CHECK-NEXT: ballast.buffer
// CHECK-NOT: memref.copy
func.func @runtime_knows_the_variable() -> !ballast.ref<f32> {
  %y = ballast.invoke_on_buffers "f" -> memref<f32>
  %v = ballast.alloc() : !ballast.ref<f32>
  %b = ballast.buffer %v : !ballast.ref<f32>
  memref.copy %y, %b : memref<f32> to memref<f32>
  ballast.invoke_on_buffers "g" outs(%b : memref<f32>)
  return %v : !ballast.ref<f32>
}
