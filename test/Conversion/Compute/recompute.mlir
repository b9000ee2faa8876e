// RUN: %python -c "import sys; print(sys.stdin.read().replace('\n  MANY', '\nballast.invoke_on_buffers \"f\"' * 16))" \
// RUN:   < %s | ballast-opt --ballast-reuse-buffers | FileCheck %s

!buffer = memref<?xf32>

// CHECK-LABEL: func @chain
// CHECK: %[[X:.*]] = ballast.invoke_on_buffers "x"
// CHECK: ballast.invoke_on_buffers "early"
// CHECK: linalg.abs ins(%[[X]] {{.*}} outs(%[[A:.*]] :
// CHECK: linalg.sqrt ins(%[[A]] {{.*}} outs(%[[B:.*]] :
// CHECK: %[[VIEW:.*]] = memref.cast %[[B]]
// CHECK-NEXT: "late" ins(%[[VIEW]], %[[A]], %[[X]]
func.func @chain(%n: index) {
  %x = ballast.invoke_on_buffers "x" -> !buffer
  %a = memref.alloc(%n) : !buffer
  linalg.abs ins(%x : !buffer) outs(%a : !buffer)
  %b = memref.alloc(%n) : !buffer
  linalg.sqrt ins(%a : !buffer) outs(%b : !buffer)
  %view = memref.cast %b : !buffer to memref<4xf32>
  ballast.invoke_on_buffers "early" ins(%view : memref<4xf32>)
  MANY
  ballast.invoke_on_buffers "late" ins(%view, %a, %x : memref<4xf32>, !buffer, !buffer)
  return
}

// CHECK-LABEL: func @kept
// CHECK: "early"
// CHECK-NOT: linalg
func.func @kept(%n: index, %r: !ballast.ref<?xf32>) {
  %dead, %changed = ballast.invoke_on_buffers "x" -> !buffer, !buffer
  %state = ballast.buffer %r : !ballast.ref<?xf32>
  %a = memref.alloc(%n) : !buffer
  linalg.abs ins(%dead : !buffer) outs(%a : !buffer)
  %b = memref.alloc(%n) : !buffer
  linalg.abs ins(%changed : !buffer) outs(%b : !buffer)
  %c = memref.alloc(%n) : !buffer
  linalg.abs ins(%state : !buffer) outs(%c : !buffer)
  ballast.invoke_on_buffers "early" ins(%a, %b, %c : !buffer, !buffer, !buffer)
      outs(%changed : !buffer)
  ballast.store %a into %r : !ballast.ref<?xf32>
  MANY
  ballast.invoke_on_buffers "late" ins(%a, %b, %c, %changed : !buffer, !buffer, !buffer, !buffer)
  return
}
