// RUN: ballast-opt %s --ballast-partition="ranks=3" --split-input-file --verify-diagnostics

// expected-error @+1 {{grid @square has shape 2x?, which does not fit 3 ranks}}
shard.grid @square(shape = 2x?)

// -----

shard.grid @line(shape = ?)
ballast.parameter @w : tensor<4xf32> attributes {sharding = #ballast.sharding<@line, [split(0)]>}
func.func private @kernel(!ballast.ref<4xf32>)

func.func @escapes() {
  %0 = ballast.get @w : !ballast.ref<4xf32>
  // expected-remark @+2 {{cannot be followed}}
  // expected-error @+1 {{a reference to a sharded parameter stays in memory and reaches 'func.call'}}
  call @kernel(%0) : (!ballast.ref<4xf32>) -> ()
  return
}

// -----

shard.grid @line(shape = ?)
func.func @asks_who_it_is() -> index {
  // expected-error @+1 {{works on one rank's part, but a program is written on whole tensors}}
  %0 = shard.process_linear_index on @line : index
  return %0 : index
}

// -----

// expected-warning @+1 {{parameter @w is replicated, since its sharding is no '#ballast.sharding'}}
ballast.parameter @w : tensor<4xf32> attributes {sharding = "rows"}

// -----

// expected-error @+1 {{the module is partitioned already}}
module attributes {ballast.rank = 0, ballast.ranks = 2} {}

// -----

shard.grid @line(shape = ?)
ballast.parameter @w : tensor<4xf32> attributes {sharding = #ballast.sharding<@line, [partial]>}
// expected-error @+1 {{tag @frozen is verify_only, so it cannot cover a partial parameter}}
ballast.tag @frozen verify_only

// -----

shard.grid @line(shape = ?)
func.func @dynamic(%x: tensor<?xf32>) -> tensor<?xf32> {
  %0 = shard.sharding @line split_axes = [[0]] : !shard.sharding
  // expected-warning @+1 {{a dynamic size is not split}}
  %1 = shard.shard %x to %0 : tensor<?xf32>
  return %1 : tensor<?xf32>
}
