// RUN: ballast-opt %s --ballast-functionalize -o %t
// RUN: FileCheck %s --implicit-check-not='#ballast' < %t

// Upstream's own passes take the annotations, with no plugin.
// RUN: mlir-opt %t --pass-pipeline='builtin.module(func.func(sharding-propagation,shard-partition))' \
// RUN:   | FileCheck %s --check-prefix=UPSTREAM
// UPSTREAM: @double(%{{[^:]*}}: tensor<4x3xf32>
// UPSTREAM: linalg.add {{.*}} -> tensor<4x3xf32>

// Each pass before that keeps a sharding, and so does upstream's clean-up of symbols.
// RUN: ballast-opt %s --ballast-record-parameters --ballast-expand-compounds --ballast-sparsify \
// RUN:   --ballast-plan-backups --ballast-pack-parameters --ballast-resolve-inplace --symbol-dce \
// RUN:   --ballast-bufferize --ballast-deallocate | FileCheck %s --check-prefix=KEPT
// KEPT: ballast.parameter @w {{.*}}sharding = #ballast.sharding<@grid, [split(1), split(0)]>
// KEPT: shard.grid @grid

"shard.grid"() <{sym_name = "grid", shape = array<i64: 2, 2>}> {sym_visibility = "private"} : () -> ()

// CHECK-LABEL: @double
// CHECK-SAME: (%[[W:[^:]*]]: {{.*}} ballast.sharding = {grid = @grid, placements = [1, 0]}
// CHECK: %[[HOW:.*]] = shard.sharding @grid split_axes = {{\[\[}}1], [0]] :
// CHECK: %[[OLD:.*]] = shard.shard %[[W]] to %[[HOW]] :
// CHECK: %[[SUM:.*]] = linalg.add ins(%[[OLD]],
// CHECK: %[[NEW:.*]] = shard.shard %[[SUM]] to %[[HOW]] annotate_for_users
// CHECK: return %[[NEW]]
func.func @double() {
  %w = ballast.capture "w" {sharding = #ballast.sharding<@grid, [split(1), split(0)]>}
      : !ballast.ref<8x6xf32>
  %old = ballast.read %w : tensor<8x6xf32>
  %new = linalg.add ins(%old, %old : tensor<8x6xf32>, tensor<8x6xf32>)
      outs(%old : tensor<8x6xf32>) -> tensor<8x6xf32>
  ballast.inplace %w = %new : tensor<8x6xf32>
  return
}

// CHECK-LABEL: @uneven
// CHECK-SAME: ballast.sharding = {grid = @grid, placements = ["partial", 0]}
// CHECK: shard.sharding @grid split_axes = {{\[\[}}1]] sharded_dims_offsets = [0, 3, 5]
func.func @uneven() -> tensor<5xf32> {
  %v = ballast.capture "v" {sharding = #ballast.sharding<@grid, [partial, split(0)]>}
      : !ballast.ref<5xf32>
  %old = ballast.read %v : tensor<5xf32>
  return %old : tensor<5xf32>
}
