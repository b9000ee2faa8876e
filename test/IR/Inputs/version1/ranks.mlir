module attributes {ballast.rank = 1 : i64, ballast.ranks = 4 : i64} {
  shard.grid @grid(shape = 2x2)
  ballast.parameter @w : tensor<3x4xf32> attributes {ballast.whole = array<i64: 3, 8>, sharding = #ballast.sharding<@grid, [partial, split(1)]>}
  func.func @exchange(%part: tensor<3x4xf32>, %own: memref<?x4xi8>, %all: memref<?x8xi8>) -> tensor<2x8xf32> {
    %0 = ballast.redistribute %part from #ballast.sharding<@grid, [partial, split(1)]> to #ballast.sharding<@grid, [split(0), replicate]> of 3x8 : tensor<3x4xf32> -> tensor<2x8xf32>
    ballast.redistribute_into %own, %all from #ballast.sharding<@grid, [replicate, split(1)]> of ?x8 : memref<?x4xi8> -> memref<?x8xi8>
    return %0 : tensor<2x8xf32>
  }
}
