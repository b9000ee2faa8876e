// RUN: ballast-opt %s --ballast-partition="ranks=3" --split-input-file --verify-diagnostics

// expected-error @+1 {{grid @square has shape 2x?, which 3 ranks do not fill}}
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
