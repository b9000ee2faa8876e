// RUN: ballast-opt %s --ballast-lower-compute-to-cuda --split-input-file -o %t.mlir
// RUN: FileCheck %s --implicit-check-not=linalg --implicit-check-not=gpu. < %t.mlir
// RUN: %python %S/../Inputs/check_statuses.py < %t.mlir | FileCheck %s --check-prefix=CHECKED
// CHECKED: cudaMemcpyAsync cudaStreamSynchronize

// RUN: ballast-opt %s --ballast-lower-compute-to-cuda=host-compute --split-input-file \
// RUN:   | FileCheck %s --check-prefix=HOST --implicit-check-not=.entry
// HOST: call @ballastCudaQueueJob
// HOST: llvm.func internal @ballast.kernel

// RUN: not ballast-opt %s --ballast-lower-compute-to-cuda=chip=hopper --split-input-file 2>&1 \
// RUN:   | FileCheck %s --check-prefix=CHIP
// CHIP: error: 'hopper' is not a GPU architecture such as 'sm_90'

// Dense buffers of any shape share a kernel, and a job needs no wait.
// CHECK-LABEL: @shapes
// CHECK: llvm.mlir.addressof [[NAME:@ballast.text.1]] :
// CHECK: call @ballastCudaQueueJob
// CHECK-NOT: cudaStreamSynchronize
// CHECK: llvm.mlir.addressof [[NAME]] :
// CHECK: call @ballastCudaQueueJob
func.func @shapes(%x: f32, %vector: memref<?xf32>, %cube: memref<2x?x5xf32>) {
  linalg.fill ins(%x : f32) outs(%vector : memref<?xf32>)
  linalg.fill ins(%x : f32) outs(%cube : memref<2x?x5xf32>)
  return
}

// CHECK-LABEL: @load
// CHECK: call @cudaMemcpyAsync
// CHECK: call @cudaStreamSynchronize
// CHECK: memref.load %{{.*}}[] : memref<f32>
func.func @load(%buffer: memref<4xf32>, %i: index) -> f32 {
  %x = memref.load %buffer[%i] : memref<4xf32>
  return %x : f32
}

// Code outside the module sees all jobs on the stream.
// CHECK-LABEL: @calls
// CHECK-NEXT: call @load
// CHECK-NEXT: call @ballastCudaLaunchJobs
// CHECK: call @outside
func.func @calls(%buffer: memref<4xf32>, %i: index) {
  %x = call @load(%buffer, %i) : (memref<4xf32>, index) -> f32
  call @outside(%buffer) : (memref<4xf32>) -> ()
  return
}
func.func private @outside(memref<4xf32>)

// CHECK-LABEL: @moves
// CHECK: call [[COPY:@ballast.copy.[0-9]+]](
// CHECK: call [[COPY]](
// CHECK: call @ballast.store
// CHECK: func.func private [[COPY]](
// CHECK: call @ballastCudaQueueJob
func.func @moves(%a: memref<4xf32>, %b: memref<4xf32>, %x: f32, %i: index) {
  memref.copy %a, %b : memref<4xf32> to memref<4xf32>
  memref.copy %b, %a : memref<4xf32> to memref<4xf32>
  memref.store %x, %a[%i] : memref<4xf32>
  return
}

// -----

// A module that only copies needs no kernel.
// CHECK-LABEL: @denseCopy
// CHECK: call @ballastAllocate(
// CHECK: call @cudaMemcpyAsync
// CHECK-NOT: call @cudaStreamSynchronize
func.func @denseCopy(%source: memref<4xf32>) -> memref<4xf32> {
  %copy = memref.alloc() : memref<4xf32>
  memref.copy %source, %copy : memref<4xf32> to memref<4xf32>
  return %copy : memref<4xf32>
}

// -----

// CHECK-LABEL: @stridedCopy
// CHECK-NOT: call @cudaMemcpyAsync
// CHECK: call @ballastCudaQueueJob
func.func @stridedCopy(%source: memref<4xf32, strided<[2]>>, %target: memref<4xf32>) {
  memref.copy %source, %target : memref<4xf32, strided<[2]>> to memref<4xf32>
  return
}
