// RUN: ballast-opt %s --ballast-deallocate | FileCheck %s

// CHECK-LABEL: @soonAfterTheLastUse
// CHECK: %[[FIRST:.*]] = memref.alloc
// CHECK: memref.copy %[[FIRST]], %arg0
// CHECK-NEXT: memref.dealloc %[[FIRST]]
// CHECK-NEXT: %[[RETURNED:.*]] = memref.alloc
// CHECK-NOT: memref.dealloc
// CHECK: return %[[RETURNED]]
func.func @soonAfterTheLastUse(%out: memref<4xf32>, %x: f32) -> memref<4xf32> {
  %first = memref.alloc() : memref<4xf32>
  linalg.fill ins(%x : f32) outs(%first : memref<4xf32>)
  memref.copy %first, %out : memref<4xf32> to memref<4xf32>
  %second = memref.alloc() : memref<4xf32>
  memref.copy %out, %second : memref<4xf32> to memref<4xf32>
  return %second : memref<4xf32>
}

func.func private @useAddress(index)

// CHECK-LABEL: @afterUsesOfItsAddress
// CHECK: call @useAddress
// CHECK: memref.dealloc
func.func @afterUsesOfItsAddress() {
  %buffer = memref.alloc() : memref<4xf32>
  %address = memref.extract_aligned_pointer_as_index %buffer : memref<4xf32> -> index
  call @useAddress(%address) : (index) -> ()
  return
}

func.func private @sum(memref<4xf32>) -> f32

// CHECK-LABEL: @beforeTheReturn
// CHECK: call @sum
// CHECK-NEXT: memref.dealloc
// CHECK-NEXT: return
func.func @beforeTheReturn() -> f32 {
  %buffer = memref.alloc() : memref<4xf32>
  %sum = call @sum(%buffer) : (memref<4xf32>) -> f32
  return %sum : f32
}

// Each buffer of a chain is freed or handed on before the next link, and is
// compared with one other only.
// CHECK-LABEL: @alongAChain
// CHECK: %[[FIRST:.*]] = memref.alloc
// CHECK: %[[SECOND:.*]] = scf.if
// CHECK: arith.cmpi eq
// CHECK: memref.dealloc %[[FIRST]]
// CHECK: %[[THIRD:.*]] = scf.if
// CHECK: arith.cmpi eq
// CHECK: memref.extract_strided_metadata %[[SECOND]]
// CHECK-NEXT: memref.dealloc
// CHECK: call @sum(%[[THIRD]])
// CHECK-NOT: arith.cmpi
// CHECK: memref.extract_strided_metadata %[[THIRD]]
// CHECK-NEXT: memref.dealloc
func.func @alongAChain(%c: i1, %d: i1) -> f32 {
  %first = memref.alloc() : memref<4xf32>
  %second = scf.if %c -> memref<4xf32> {
    %new = memref.alloc() : memref<4xf32>
    scf.yield %new : memref<4xf32>
  } else {
    scf.yield %first : memref<4xf32>
  }
  %third = scf.if %d -> memref<4xf32> {
    %new = memref.alloc() : memref<4xf32>
    scf.yield %new : memref<4xf32>
  } else {
    scf.yield %second : memref<4xf32>
  }
  %sum = call @sum(%third) : (memref<4xf32>) -> f32
  return %sum : f32
}

// CHECK-LABEL: @betweenBlocks
// CHECK: call @sum
// CHECK: dealloc
func.func @betweenBlocks() -> f32 {
  %buffer = memref.alloc() : memref<4xf32>
  cf.br ^next(%buffer : memref<4xf32>)
^next(%same: memref<4xf32>):
  %sum = call @sum(%same) : (memref<4xf32>) -> f32
  return %sum : f32
}

func.func private @pair() -> (memref<4xf32>, memref<4xf32>)

// CHECK-LABEL: @oneBufferInTwoResults
// CHECK: %[[SAME:.*]] = arith.cmpi eq
// CHECK: %[[OWNS:.*]] = arith.xori %[[SAME]], %true
// CHECK: memref.dealloc
// CHECK-NEXT: scf.if %[[OWNS]]
// CHECK: memref.dealloc
func.func @oneBufferInTwoResults() {
  %first, %second = call @pair() : () -> (memref<4xf32>, memref<4xf32>)
  return
}

// CHECK-LABEL: @inAParallelLoop
// CHECK: call @sum
// CHECK-NEXT: memref.dealloc
func.func @inAParallelLoop() {
  scf.forall (%i) in (4) {
    %buffer = memref.alloc() : memref<4xf32>
    %sum = func.call @sum(%buffer) : (memref<4xf32>) -> f32
  }
  return
}
