// A two-layer network, trained on any number of ranks. Only the shardings tell it
// from a program for one process.
//
//   mpirun -n 4 ballast-run tensor_parallel.mlir --grid 2x2 --input '[0.1, 0.1, 50, 0.1]'

// Axis 0 splits the batch, and axis 1 the hidden layer.
shard.grid @grid(shape = ?x?)

// 30 hidden units do not divide by 4, so the parts are uneven.
ballast.parameter @up : tensor<8x30xf32> = dense<0.0>
    attributes {sharding = #ballast.sharding<@grid, [replicate, split(1)]>}
ballast.parameter @down : tensor<30x4xf32> = dense<0.0>
    attributes {sharding = #ballast.sharding<@grid, [replicate, split(0)]>}
// An inference engine wants the first layer by rows, over all ranks.
ballast.parameter @engine.up : tensor<8x30xf32> = dense<0.0>
    attributes {sharding = #ballast.sharding<@grid, [split(0), split(0)]>}

ballast.tag @last_good covers [@up, @down]

#each = affine_map<(i, j) -> (i, j)>
#left_t = affine_map<(i, j, k) -> (k, i)>
#left = affine_map<(i, j, k) -> (i, k)>
#right_t = affine_map<(i, j, k) -> (j, k)>
#right = affine_map<(i, j, k) -> (k, j)>
#product = affine_map<(i, j, k) -> (i, j)>
#pointwise1 = {indexing_maps = [#each], iterator_types = ["parallel", "parallel"]}
#pointwise2 = {indexing_maps = [#each, #each], iterator_types = ["parallel", "parallel"]}

// Takes one step for each learning rate. Returns the loss that each step reached,
// whether it was rolled back, and the weights that the engine was handed.
func.func @main(%rates: tensor<?xf32>) -> (tensor<?xf32>, tensor<?xi1>, tensor<8x30xf32>) {
  %up = ballast.get @up : !ballast.ref<8x30xf32>
  %down = ballast.get @down : !ballast.ref<30x4xf32>
  %is_resumed = ballast.has_backup @last_good
  scf.if %is_resumed {
  } else {
    func.call @initialize(%up, %down) : (!ballast.ref<8x30xf32>, !ballast.ref<30x4xf32>) -> ()
    ballast.backup @last_good
  }

  %all_x, %all_y = func.call @make_batch() : () -> (tensor<16x8xf32>, tensor<16x4xf32>)
  %by_batch = shard.sharding @grid split_axes = [[0]] : !shard.sharding
  %x = shard.shard %all_x to %by_batch : tensor<16x8xf32>
  %y = shard.shard %all_y to %by_batch : tensor<16x4xf32>

  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %steps = tensor.dim %rates, %c0 : tensor<?xf32>
  %no_losses = tensor.empty(%steps) : tensor<?xf32>
  %no_flags = tensor.empty(%steps) : tensor<?xi1>
  %log:2 = scf.for %step = %c0 to %steps step %c1
      iter_args(%losses = %no_losses, %flags = %no_flags) -> (tensor<?xf32>, tensor<?xi1>) {
    %hidden, %errors, %before = func.call @forward(%x, %y)
        : (tensor<16x8xf32>, tensor<16x4xf32>) -> (tensor<16x30xf32>, tensor<16x4xf32>, f32)
    %rate = tensor.extract %rates[%step] : tensor<?xf32>
    func.call @descend(%x, %hidden, %errors, %rate)
        : (tensor<16x8xf32>, tensor<16x30xf32>, tensor<16x4xf32>, f32) -> ()
    %after:3 = func.call @forward(%x, %y)
        : (tensor<16x8xf32>, tensor<16x4xf32>) -> (tensor<16x30xf32>, tensor<16x4xf32>, f32)

    // Every rank has the same loss, so all roll their parts back, or none does.
    %limit = arith.addf %before, %before : f32
    %bad = arith.cmpf ugt, %after#2, %limit : f32
    scf.if %bad {
      ballast.restore @last_good
    } else {
      ballast.backup @last_good
    }
    %next_losses = tensor.insert %after#2 into %losses[%step] : tensor<?xf32>
    %next_flags = tensor.insert %bad into %flags[%step] : tensor<?xi1>
    scf.yield %next_losses, %next_flags : tensor<?xf32>, tensor<?xi1>
  }

  // From the tag into another layout.
  %engine = ballast.get @engine.up : !ballast.ref<8x30xf32>
  %good = ballast.peek @last_good, @up : tensor<8x30xf32>
  ballast.inplace %engine = %good : tensor<8x30xf32>
  %handed = ballast.read %engine : tensor<8x30xf32>
  return %log#0, %log#1, %handed : tensor<?xf32>, tensor<?xi1>, tensor<8x30xf32>
}

// tanh(x up), the errors of that times down, and their mean square.
func.func private @forward(%x: tensor<16x8xf32>, %y: tensor<16x4xf32>)
    -> (tensor<16x30xf32>, tensor<16x4xf32>, f32) {
  %up_ref = ballast.get @up : !ballast.ref<8x30xf32>
  %down_ref = ballast.get @down : !ballast.ref<30x4xf32>
  %up = ballast.read %up_ref : tensor<8x30xf32>
  %down = ballast.read %down_ref : tensor<30x4xf32>
  %zero_hidden = arith.constant dense<0.0> : tensor<16x30xf32>
  %linear = linalg.matmul ins(%x, %up : tensor<16x8xf32>, tensor<8x30xf32>)
      outs(%zero_hidden : tensor<16x30xf32>) -> tensor<16x30xf32>
  %hidden = math.tanh %linear : tensor<16x30xf32>
  %zero_output = arith.constant dense<0.0> : tensor<16x4xf32>
  %output = linalg.matmul ins(%hidden, %down : tensor<16x30xf32>, tensor<30x4xf32>)
      outs(%zero_output : tensor<16x4xf32>) -> tensor<16x4xf32>
  %errors = arith.subf %output, %y : tensor<16x4xf32>

  %squares = arith.mulf %errors, %errors : tensor<16x4xf32>
  %zero = arith.constant dense<0.0> : tensor<f32>
  %total = linalg.reduce { arith.addf } ins(%squares : tensor<16x4xf32>)
      outs(%zero : tensor<f32>) dimensions = [0, 1]
  %sum = tensor.extract %total[] : tensor<f32>
  %count = arith.constant 64.0 : f32
  %loss = arith.divf %sum, %count : f32
  return %hidden, %errors, %loss : tensor<16x30xf32>, tensor<16x4xf32>, f32
}

// The backward pass, and a step of SGD in place.
func.func private @descend(%x: tensor<16x8xf32>, %hidden: tensor<16x30xf32>,
                           %errors: tensor<16x4xf32>, %rate: f32) {
  %up_ref = ballast.get @up : !ballast.ref<8x30xf32>
  %down_ref = ballast.get @down : !ballast.ref<30x4xf32>
  %up = ballast.read %up_ref : tensor<8x30xf32>
  %down = ballast.read %down_ref : tensor<30x4xf32>

  %zero_hidden = arith.constant dense<0.0> : tensor<16x30xf32>
  %d_hidden = linalg.matmul indexing_maps = [#left, #right_t, #product]
      ins(%errors, %down : tensor<16x4xf32>, tensor<30x4xf32>)
      outs(%zero_hidden : tensor<16x30xf32>) -> tensor<16x30xf32>
  %ones = arith.constant dense<1.0> : tensor<16x30xf32>
  %squares = arith.mulf %hidden, %hidden : tensor<16x30xf32>
  %slopes = arith.subf %ones, %squares : tensor<16x30xf32>
  %d_linear = arith.mulf %d_hidden, %slopes : tensor<16x30xf32>
  %zero_up = arith.constant dense<0.0> : tensor<8x30xf32>
  %d_up = linalg.matmul indexing_maps = [#left_t, #right, #product]
      ins(%x, %d_linear : tensor<16x8xf32>, tensor<16x30xf32>)
      outs(%zero_up : tensor<8x30xf32>) -> tensor<8x30xf32>
  %zero_down = arith.constant dense<0.0> : tensor<30x4xf32>
  %d_down = linalg.matmul indexing_maps = [#left_t, #right, #product]
      ins(%hidden, %errors : tensor<16x30xf32>, tensor<16x4xf32>)
      outs(%zero_down : tensor<30x4xf32>) -> tensor<30x4xf32>

  %batch = arith.constant 16.0 : f32
  %scale = arith.divf %rate, %batch : f32
  %new_up = linalg.generic #pointwise2 ins(%d_up : tensor<8x30xf32>)
      outs(%up : tensor<8x30xf32>) {
  ^bb0(%gradient: f32, %value: f32):
    %change = arith.mulf %scale, %gradient : f32
    %new = arith.subf %value, %change : f32
    linalg.yield %new : f32
  } -> tensor<8x30xf32>
  ballast.inplace %up_ref = %new_up : tensor<8x30xf32>
  %new_down = linalg.generic #pointwise2 ins(%d_down : tensor<30x4xf32>)
      outs(%down : tensor<30x4xf32>) {
  ^bb0(%gradient: f32, %value: f32):
    %change = arith.mulf %scale, %gradient : f32
    %new = arith.subf %value, %change : f32
    linalg.yield %new : f32
  } -> tensor<30x4xf32>
  ballast.inplace %down_ref = %new_down : tensor<30x4xf32>
  return
}

// The rest makes up weights and data from each element's position.

func.func private @initialize(%up_ref: !ballast.ref<8x30xf32>, %down_ref: !ballast.ref<30x4xf32>) {
  %scale = arith.constant 0.3 : f32
  %up = ballast.read %up_ref : tensor<8x30xf32>
  %new_up = linalg.generic #pointwise1 outs(%up : tensor<8x30xf32>) {
  ^bb0(%old: f32):
    %i = linalg.index 0 : index
    %j = linalg.index 1 : index
    %both = arith.muli %i, %j : index
    %seed = arith.addi %both, %j : index
    %number = arith.index_cast %seed : index to i32
    %angle = arith.sitofp %number : i32 to f32
    %wave = math.sin %angle : f32
    %value = arith.mulf %wave, %scale : f32
    linalg.yield %value : f32
  } -> tensor<8x30xf32>
  ballast.inplace %up_ref = %new_up : tensor<8x30xf32>
  %zeros = arith.constant dense<0.0> : tensor<30x4xf32>
  ballast.inplace %down_ref = %zeros : tensor<30x4xf32>
  return
}

// The targets are products of the inputs.
func.func private @make_batch() -> (tensor<16x8xf32>, tensor<16x4xf32>) {
  %c3 = arith.constant 3 : index
  %x = tensor.generate {
  ^bb0(%i: index, %j: index):
    %column = arith.addi %j, %c3 : index
    %seed = arith.muli %i, %column : index
    %number = arith.index_cast %seed : index to i32
    %angle = arith.sitofp %number : i32 to f32
    %value = math.cos %angle : f32
    tensor.yield %value : f32
  } : tensor<16x8xf32>
  %first = tensor.extract_slice %x[0, 0] [16, 4] [1, 1] : tensor<16x8xf32> to tensor<16x4xf32>
  %second = tensor.extract_slice %x[0, 4] [16, 4] [1, 1] : tensor<16x8xf32> to tensor<16x4xf32>
  %product = arith.mulf %first, %second : tensor<16x4xf32>
  %y = arith.addf %first, %product : tensor<16x4xf32>
  return %x, %y : tensor<16x8xf32>, tensor<16x4xf32>
}
