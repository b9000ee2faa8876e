// RUN: ballast-opt %s --split-input-file --verify-diagnostics --cse --loop-invariant-code-motion \
// RUN:   | FileCheck %s

// CHECK-LABEL: func @only_ordered_ones_stay
// CHECK-NEXT: %[[Y:.*]] = ballast.invoke "square" ins(%arg0 : tensor<4xf32>) -> tensor<4xf32>
// CHECK-NEXT: ballast.invoke ordered "draw" -> tensor<f32>
// CHECK-NEXT: ballast.invoke ordered "draw" -> tensor<f32>
// CHECK-NEXT: return %[[Y]], %[[Y]]
func.func @only_ordered_ones_stay(%x: tensor<4xf32>) -> (tensor<4xf32>, tensor<4xf32>) {
  %a = ballast.invoke "square" ins(%x : tensor<4xf32>) -> tensor<4xf32>
  %b = ballast.invoke "square" ins(%x : tensor<4xf32>) -> tensor<4xf32>
  %unused = ballast.invoke "negate" outs(%x : tensor<4xf32>) -> tensor<4xf32>
  %c = ballast.invoke ordered "draw" -> tensor<f32>
  %d = ballast.invoke ordered "draw" -> tensor<f32>
  return %a, %b : tensor<4xf32>, tensor<4xf32>
}

// A kernel may fail, so it must not run for a loop with no trips.
// CHECK-LABEL: func @stays_in_its_loop
// CHECK-NEXT: scf.for
// CHECK-NEXT: ballast.invoke
func.func @stays_in_its_loop(%n: index, %x: tensor<4xf32>) -> tensor<4xf32> {
  %last = scf.for %i = %n to %n step %n iter_args(%old = %x) -> tensor<4xf32> {
    %y = ballast.invoke "square" ins(%x : tensor<4xf32>) -> tensor<4xf32>
    scf.yield %y : tensor<4xf32>
  }
  return %last : tensor<4xf32>
}

// -----

func.func @no_new_value(%w: tensor<4xf32>) {
  // expected-error @+1 {{needs a result for each of its 'outs', with the same type, before any other result}}
  %y = ballast.invoke "f" outs(%w : tensor<4xf32>) -> tensor<?xf32>
  return
}

// -----

func.func @encoded(%x: tensor<4xf32, "tiled">) {
  // expected-error @+1 {{takes and gives only dense tensors, not 'tensor<4xf32, "tiled">'}}
  ballast.invoke "f" ins(%x : tensor<4xf32, "tiled">)
  return
}

// -----

func.func @strided(%x: memref<4xf32, strided<[2]>>) {
  // expected-error @+1 {{takes and gives only dense buffers, not 'memref<4xf32, strided<[2]>>'}}
  ballast.invoke_on_buffers "f" ins(%x : memref<4xf32, strided<[2]>>)
  return
}

// -----

func.func @offset() {
  // expected-error @+1 {{allocates no buffer with a layout}}
  %y = ballast.invoke_on_buffers "f" -> memref<4xf32, strided<[1], offset: 1>>
  return
}
