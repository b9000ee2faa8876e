// RUN: ballast-opt %s --ballast-partition="ranks=4 rank=3" | FileCheck %s --implicit-check-not=redistribute

shard.grid @line(shape = ?)
#rows = #ballast.sharding<@line, [split(0)]>
#columns = #ballast.sharding<@line, [split(1)]>

// CHECK: @up : tensor<8x2xf32>
ballast.parameter @up : tensor<8x10xf32> attributes {sharding = #columns}
// CHECK: @down : tensor<2x6xf32>
ballast.parameter @down : tensor<10x6xf32> attributes {sharding = #rows}
// CHECK: @counted : tensor<1xi32> = dense<4>
ballast.parameter @counted : tensor<5xi32> = dense<[0, 1, 2, 3, 4]> attributes {sharding = #rows}
// CHECK: @sum : tensor<8x6xf32> = dense<-0.0
ballast.parameter @sum : tensor<8x6xf32> = dense<1.0>
    attributes {sharding = #ballast.sharding<@line, [partial]>}
ballast.parameter @heads : tensor<24xf32> attributes {sharding = #rows}

// Columns and then rows need one exchange.
// CHECK-LABEL: @two_layers
// CHECK: linalg.matmul {{.*}} -> tensor<?x2xf32>
// CHECK: linalg.matmul {{.*}} -> tensor<?x6xf32>
// CHECK: ballast.redistribute {{.*}}[partial]> of ?x6
func.func @two_layers(%x: tensor<?x8xf32>, %n: index) -> tensor<?x6xf32> {
  %0 = ballast.get @up : !ballast.ref<8x10xf32>
  %1 = ballast.get @down : !ballast.ref<10x6xf32>
  %up = ballast.read %0 : tensor<8x10xf32>
  %down = ballast.read %1 : tensor<10x6xf32>
  %zero = arith.constant 0.0 : f32
  %2 = tensor.splat %zero[%n] : tensor<?x6xf32>
  %3 = tensor.splat %zero[%n] : tensor<?x10xf32>
  %hidden = linalg.matmul ins(%x, %up : tensor<?x8xf32>, tensor<8x10xf32>)
      outs(%3 : tensor<?x10xf32>) -> tensor<?x10xf32>
  %y = linalg.matmul ins(%hidden, %down : tensor<?x10xf32>, tensor<10x6xf32>)
      outs(%2 : tensor<?x6xf32>) -> tensor<?x6xf32>
  return %y : tensor<?x6xf32>
}

// CHECK-LABEL: @never_makes_a_whole_gradient
// CHECK-NOT: 8x10x
// CHECK: ballast.inplace
func.func @never_makes_a_whole_gradient(%x: tensor<8x8xf32>) {
  %0 = ballast.get @up : !ballast.ref<8x10xf32>
  %up = ballast.read %0 : tensor<8x10xf32>
  %zero = arith.constant 0.0 : f32
  %1 = tensor.empty() : tensor<8x10xf32>
  %2 = linalg.fill ins(%zero : f32) outs(%1 : tensor<8x10xf32>) -> tensor<8x10xf32>
  %gradient = linalg.matmul ins(%x, %up : tensor<8x8xf32>, tensor<8x10xf32>)
      outs(%2 : tensor<8x10xf32>) -> tensor<8x10xf32>
  ballast.inplace %0 = %gradient : tensor<8x10xf32>
  return
}

// CHECK-LABEL: @accumulates_without_an_exchange
// CHECK: linalg.matmul ins({{.*}} : tensor<8x2xf32>, tensor<2x6xf32>)
func.func @accumulates_without_an_exchange() {
  %0 = ballast.get @up : !ballast.ref<8x10xf32>
  %1 = ballast.get @down : !ballast.ref<10x6xf32>
  %2 = ballast.get @sum : !ballast.ref<8x6xf32>
  %up = ballast.read %0 : tensor<8x10xf32>
  %down = ballast.read %1 : tensor<10x6xf32>
  %old = ballast.read %2 : tensor<8x6xf32>
  %new = linalg.matmul ins(%up, %down : tensor<8x10xf32>, tensor<10x6xf32>)
      outs(%old : tensor<8x6xf32>) -> tensor<8x6xf32>
  ballast.inplace %2 = %new : tensor<8x6xf32>
  return
}

// CHECK-LABEL: @splits_heads
// CHECK: tensor.expand_shape {{.*}} tensor<6xf32> into tensor<2x3xf32>
// CHECK: linalg.softmax {{.*}} -> tensor<2x3xf32>
func.func @splits_heads() {
  %0 = ballast.get @heads : !ballast.ref<24xf32>
  %flat = ballast.read %0 : tensor<24xf32>
  %1 = tensor.expand_shape %flat [[0, 1]] output_shape [8, 3] : tensor<24xf32> into tensor<8x3xf32>
  %2 = linalg.softmax dimension(1) ins(%1 : tensor<8x3xf32>) outs(%1 : tensor<8x3xf32>) -> tensor<8x3xf32>
  %3 = tensor.collapse_shape %2 [[0, 1]] : tensor<8x3xf32> into tensor<24xf32>
  ballast.inplace %0 = %3 : tensor<24xf32>
  return
}

// CHECK-LABEL: @gathers_once_and_outside_the_loop
// CHECK: ballast.redistribute
// CHECK: scf.for
func.func @gathers_once_and_outside_the_loop(%n: index, %start: i32) -> i32 {
  %0 = ballast.get @counted : !ballast.ref<5xi32>
  %all = ballast.read %0 : tensor<5xi32>
  %1 = scf.for %i = %n to %n step %n iter_args(%last = %start) -> i32 {
    %a = tensor.extract %all[%i] : tensor<5xi32>
    %b = tensor.extract %all[%n] : tensor<5xi32>
    %both = arith.addi %a, %b : i32
    scf.yield %both : i32
  }
  return %1 : i32
}
