// RUN: ballast-opt %s --ballast-bufferize | FileCheck %s --implicit-check-not=memref.copy

ballast.parameter @w : tensor<8xf32>

// A buffer that loops and calls only hand on is not returned.
// CHECK: func.func private @outer(%arg0: memref<8xf32>, %arg1: index, %arg2: f32) {
func.func private @outer(%t: tensor<8xf32>, %n: index, %x: f32) -> tensor<8xf32> {
  %c1 = arith.constant 1 : index
  %r = scf.for %i = %c1 to %n step %c1 iter_args(%u = %t) -> tensor<8xf32> {
    %v = func.call @inner(%u, %i, %x) : (tensor<8xf32>, index, f32) -> tensor<8xf32>
    scf.yield %v : tensor<8xf32>
  }
  return %r : tensor<8xf32>
}

func.func private @inner(%t: tensor<8xf32>, %n: index, %x: f32) -> tensor<8xf32> {
  %c1 = arith.constant 1 : index
  %r = scf.for %i = %c1 to %n step %c1 iter_args(%u = %t) -> tensor<8xf32> {
    %v = tensor.insert %x into %u[%i] : tensor<8xf32>
    scf.yield %v : tensor<8xf32>
  }
  return %r : tensor<8xf32>
}

func.func @main(%n: index, %x: f32) {
  %w = ballast.get @w : !ballast.ref<8xf32>
  %old = ballast.read %w : tensor<8xf32>
  %new = call @outer(%old, %n, %x) : (tensor<8xf32>, index, f32) -> tensor<8xf32>
  ballast.inplace %w = %new : tensor<8xf32>
  return
}

// A loop over new buffers knows that they are dense, so its result needs no copy.
// CHECK-LABEL: @fresh
// CHECK: scf.for {{.*}} -> (memref<8xf32>)
func.func @fresh(%first: index, %n: index, %x: f32) -> tensor<8xf32> {
  %c1 = arith.constant 1 : index
  %start = tensor.splat %x : tensor<8xf32>
  %r = scf.for %i = %first to %n step %c1 iter_args(%u = %start) -> tensor<8xf32> {
    %y = tensor.extract %u[%i] : tensor<8xf32>
    %v = tensor.splat %y : tensor<8xf32>
    scf.yield %v : tensor<8xf32>
  }
  return %r : tensor<8xf32>
}
