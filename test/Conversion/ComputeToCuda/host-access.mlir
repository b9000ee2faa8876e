// RUN: ballast-opt %s --ballast-cuda-pipeline --verify-diagnostics

func.func @main(%x: f32) -> f32 {
  %m = memref.alloc() : memref<f32>
  // expected-error @below {{accesses a buffer on the GPU from the host}}
  %old = memref.atomic_rmw addf %x, %m[] : (f32, memref<f32>) -> f32
  return %old : f32
}
