// RUN: ballast-opt %s --ballast-lower-compute-to-cuda --split-input-file --verify-diagnostics

func.func @tensors(%x: f32, %t: tensor<2xf32>) -> tensor<2xf32> {
  // expected-error @+1 {{is on tensors; run 'ballast-bufferize' first}}
  %filled = linalg.fill ins(%x : f32) outs(%t : tensor<2xf32>) -> tensor<2xf32>
  return %filled : tensor<2xf32>
}

// -----

func.func private @next() -> f32
func.func @calls(%buffer: memref<2xf32>) {
  linalg.map outs(%buffer : memref<2xf32>) (%old: f32) {
    // expected-error @+1 {{the body of a 'linalg' op becomes a kernel, which cannot call, allocate or use references}}
    %x = func.call @next() : () -> f32
    linalg.yield %x : f32
  }
  return
}

// -----

!tiled = memref<8xf32, affine_map<(i) -> (i floordiv 2)>>
func.func @layout(%x: f32, %buffer: !tiled) {
  // expected-error @+1 {{this op becomes a kernel, which cannot take a 'memref<8xf32, affine_map}}
  linalg.fill ins(%x : f32) outs(%buffer : !tiled)
  return
}
