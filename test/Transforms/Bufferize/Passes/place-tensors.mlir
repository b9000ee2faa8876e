// RUN: ballast-opt %s --ballast-place-tensors | FileCheck %s

// Only the first insertion would destroy a tensor that is still needed.
// CHECK-LABEL: @twice
// CHECK-NEXT: %[[COPY:.*]] = bufferization.alloc_tensor() copy(%arg1)
// CHECK-NEXT: tensor.insert %arg0 into %[[COPY]]
// CHECK-NEXT: tensor.insert %arg0 into %arg1
func.func private @twice(%x: f32, %t: tensor<f32>) -> (tensor<f32>, tensor<f32>) {
  %a = tensor.insert %x into %t[] : tensor<f32>
  %b = tensor.insert %x into %t[] : tensor<f32>
  return %a, %b : tensor<f32>, tensor<f32>
}

// Each iteration reads the tile that the one before it has replaced, so it needs the first value.
// CHECK-LABEL: @behind
// CHECK: bufferization.alloc_tensor() copy(%arg0)
// CHECK: tensor.extract_slice %arg0
func.func private @behind(%t: tensor<8xf32>) -> tensor<8xf32> {
  %c2 = arith.constant 2 : index
  %c8 = arith.constant 8 : index
  %r = scf.for %i = %c2 to %c8 step %c2 iter_args(%o = %t) -> tensor<8xf32> {
    %before = arith.subi %i, %c2 : index
    %tile = tensor.extract_slice %t[%before] [2] [1] : tensor<8xf32> to tensor<2xf32>
    %u = tensor.insert_slice %tile into %o[%i] [2] [1] : tensor<2xf32> into tensor<8xf32>
    scf.yield %u : tensor<8xf32>
  }
  return %r : tensor<8xf32>
}

// Tiles of a size that is known only at run time stay in place too.
// CHECK-LABEL: @dynamic
// CHECK-NOT: bufferization.alloc_tensor
// CHECK: return
func.func private @dynamic(%t: tensor<?xf32>, %step: index) -> tensor<?xf32> {
  %c0 = arith.constant 0 : index
  %n = tensor.dim %t, %c0 : tensor<?xf32>
  %r = scf.for %i = %c0 to %n step %step iter_args(%o = %t) -> tensor<?xf32> {
    %size = affine.min affine_map<(i)[n, step] -> (n - i, step)>(%i)[%n, %step]
    %old = tensor.extract_slice %t[%i] [%size] [1] : tensor<?xf32> to tensor<?xf32>
    %out = tensor.extract_slice %o[%i] [%size] [1] : tensor<?xf32> to tensor<?xf32>
    %new = linalg.exp ins(%old : tensor<?xf32>) outs(%out : tensor<?xf32>) -> tensor<?xf32>
    %u = tensor.insert_slice %new into %o[%i] [%size] [1] : tensor<?xf32> into tensor<?xf32>
    scf.yield %u : tensor<?xf32>
  }
  return %r : tensor<?xf32>
}
