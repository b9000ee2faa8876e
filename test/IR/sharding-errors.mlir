// RUN: ballast-opt %s --split-input-file --verify-diagnostics

// expected-error @+1 {{is on @nowhere, which no 'shard.grid' declares}}
ballast.parameter @w : tensor<4xf32> attributes {sharding = #ballast.sharding<@nowhere, [split(0)]>}

// -----

shard.grid @square(shape = 2x2)
// expected-error @+1 {{needs one placement for each axis of @square, so 2, but has 1}}
%0 = ballast.capture "w" {sharding = #ballast.sharding<@square, [split(0)]>} : !ballast.ref<4xf32>

// -----

shard.grid @line(shape = 2)
// expected-error @+1 {{splits dimension 1 of 'tensor<4xf32>', which has no such dimension}}
ballast.parameter @w : tensor<4xf32> attributes {sharding = #ballast.sharding<@line, [split(1)]>}

// -----

shard.grid @line(shape = 2)
// expected-error @+1 {{is partial, but ranks cannot add up 'i1'}}
ballast.parameter @w : tensor<4xi1> attributes {sharding = #ballast.sharding<@line, [partial]>}

// -----

shard.grid @line(shape = 2)
// expected-error @+1 {{is of dynamic shape, so it can only be replicated}}
ballast.parameter @w : tensor<4x?xf32> attributes {sharding = #ballast.sharding<@line, [split(0)]>}

// -----

shard.grid @line(shape = 2)
#sparse = #sparse_tensor.encoding<{map = (i) -> (i : compressed)}>
// expected-error @+1 {{is sparse, so it can only be replicated}}
ballast.parameter @w : tensor<4xf32, #sparse> attributes {sharding = #ballast.sharding<@line, [split(0)]>}

// -----

// expected-error @+1 {{expected 'replicate', 'split(DIMENSION)' or 'partial'}}
#bad = #ballast.sharding<@line, [0]>

// -----

// expected-error @+1 {{there is no dimension -1 to split; they count from 0}}
#bad = #ballast.sharding<@line, [split(-1)]>

// -----

func.func @types(%x: tensor<2xf32>) {
  // expected-error @+1 {{needs two parts of one element type, and of the whole's rank}}
  %0 = ballast.redistribute %x of 4 : tensor<2xf32> -> tensor<4xf64>
  return
}

// -----

func.func @sizes(%x: tensor<2xf32>) {
  // expected-error @+1 {{needs the whole's dynamic sizes in both parts}}
  %0 = ballast.redistribute %x of 4 : tensor<2xf32> -> tensor<?xf32>
  return
}

// -----

func.func @layouts(%x: memref<2xf32, strided<[2]>>, %y: memref<2xf32>) {
  // expected-error @+1 {{needs dense buffers}}
  ballast.redistribute_into %x, %y of 2 : memref<2xf32, strided<[2]>> -> memref<2xf32>
  return
}
