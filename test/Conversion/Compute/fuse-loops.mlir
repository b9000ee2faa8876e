// RUN: ballast-opt %s --ballast-fuse-loops | FileCheck %s

ballast.parameter @m : tensor<4xf32>
ballast.parameter @v : tensor<4xf32>
ballast.parameter @w : tensor<4xf32>
ballast.tag @t

// The new `m` reaches the update of `w` in a register, past a check and a mark.
// CHECK-LABEL: func @joined
// CHECK: ballast.mark_written
// CHECK-NEXT: linalg.generic {{.*}} ins(%arg0 : memref<4xf32>) outs(%{{.*}} : memref<4xf32>, memref<4xf32>)
// CHECK: %[[M:.*]] = math.absf
// CHECK-NEXT: %[[W:.*]] = math.sqrt %[[M]]
// CHECK-NEXT: linalg.yield %[[M]], %[[W]]
func.func @joined(%g: memref<4xf32>) {
  %m_ref = ballast.get @m : !ballast.ref<4xf32>
  %m = ballast.buffer %m_ref : !ballast.ref<4xf32>
  linalg.abs ins(%g : memref<4xf32>) outs(%m : memref<4xf32>)
  %w_ref = ballast.get @w : !ballast.ref<4xf32>
  %w = ballast.buffer %w_ref : !ballast.ref<4xf32>
  ballast.require %w_ref : !ballast.ref<4xf32>
  ballast.mark_written %w of %w_ref : memref<4xf32> of !ballast.ref<4xf32>
  linalg.sqrt ins(%m : memref<4xf32>) outs(%w : memref<4xf32>)
  return
}

// The references of one row of a table are distinct, even if the columns share parameters.
// CHECK-LABEL: func @picked
// CHECK: linalg.generic
// CHECK-NOT: linalg.sqrt
func.func @picked(%i: index) {
  %a_ref, %b_ref = ballast.pick %i [[@m, @w], [@w, @m]] : !ballast.ref<4xf32>, !ballast.ref<4xf32>
  %a = ballast.buffer %a_ref : !ballast.ref<4xf32>
  linalg.abs ins(%a : memref<4xf32>) outs(%a : memref<4xf32>)
  %again = ballast.buffer %a_ref : !ballast.ref<4xf32>
  %b = ballast.buffer %b_ref : !ballast.ref<4xf32>
  linalg.sqrt ins(%again : memref<4xf32>) outs(%b : memref<4xf32>)
  return
}

// CHECK-LABEL: func @temporary
// CHECK-NOT: memref.alloc
// CHECK: linalg.generic
func.func @temporary(%a: memref<4xf32>) {
  %t = memref.alloc() : memref<4xf32>
  linalg.abs ins(%a : memref<4xf32>) outs(%t : memref<4xf32>)
  linalg.sqrt ins(%t : memref<4xf32>) outs(%a : memref<4xf32>)
  return
}

// CHECK-LABEL: func @tag_between
// CHECK-NOT: linalg.generic
func.func @tag_between() {
  %m_ref = ballast.get @m : !ballast.ref<4xf32>
  %m = ballast.buffer %m_ref : !ballast.ref<4xf32>
  linalg.abs ins(%m : memref<4xf32>) outs(%m : memref<4xf32>)
  ballast.backup @t
  linalg.sqrt ins(%m : memref<4xf32>) outs(%m : memref<4xf32>)
  return
}

// CHECK-LABEL: func @read_between
// CHECK-NOT: linalg.generic
func.func @read_between(%i: index) -> f32 {
  %m_ref = ballast.get @m : !ballast.ref<4xf32>
  %m = ballast.buffer %m_ref : !ballast.ref<4xf32>
  linalg.abs ins(%m : memref<4xf32>) outs(%m : memref<4xf32>)
  %x = memref.load %m[%i] : memref<4xf32>
  linalg.sqrt ins(%m : memref<4xf32>) outs(%m : memref<4xf32>)
  return %x : f32
}

// CHECK-LABEL: func @maybe_same
// CHECK-NOT: linalg.generic
func.func @maybe_same(%c: i1, %g: memref<4xf32>) {
  %m_ref = ballast.get @m : !ballast.ref<4xf32>
  %m = ballast.buffer %m_ref : !ballast.ref<4xf32>
  %v_ref = ballast.get @v : !ballast.ref<4xf32>
  %v = ballast.buffer %v_ref : !ballast.ref<4xf32>
  %w_ref = ballast.get @w : !ballast.ref<4xf32>
  %w = ballast.buffer %w_ref : !ballast.ref<4xf32>
  %either_ref = arith.select %c, %m_ref, %v_ref : !ballast.ref<4xf32>
  %either = ballast.buffer %either_ref : !ballast.ref<4xf32>
  linalg.abs ins(%g : memref<4xf32>) outs(%m : memref<4xf32>)
  linalg.add ins(%g, %either : memref<4xf32>, memref<4xf32>) outs(%w : memref<4xf32>)
  return
}

// CHECK-LABEL: func @shifted
// CHECK-NOT: linalg.generic
func.func @shifted(%g: memref<3xf32>) {
  %m_ref = ballast.get @m : !ballast.ref<4xf32>
  %m = ballast.buffer %m_ref : !ballast.ref<4xf32>
  %head = memref.subview %m[0] [3] [1] : memref<4xf32> to memref<3xf32, strided<[1]>>
  %tail = memref.subview %m[1] [3] [1] : memref<4xf32> to memref<3xf32, strided<[1], offset: 1>>
  linalg.abs ins(%g : memref<3xf32>) outs(%head : memref<3xf32, strided<[1]>>)
  linalg.sqrt ins(%g : memref<3xf32>) outs(%tail : memref<3xf32, strided<[1], offset: 1>>)
  return
}
