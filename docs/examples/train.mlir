// Linear regression with momentum, written down as an eager program ran it:
// meet a weight, read it, update it in place. train.py supplies the data.

// The model before training. Nothing writes this tag after its first backup.
ballast.tag @reference covers [@weight, @bias]
// The model and the optimizer's state before the current step.
ballast.tag @last_good

#each = affine_map<(i) -> (i)>

// Takes one step for each learning rate. Returns the loss that each step reached,
// whether it was rolled back, how far the kept model then was from the
// reference, the reference's own loss, and the final model.
func.func @main(%x: tensor<32x3xf32>, %y: tensor<32xf32>, %rates: tensor<?xf32>)
    -> (tensor<?xf32>, tensor<?xi1>, tensor<?xf32>, f32, tensor<3xf32>, tensor<1xf32>) {
  %weight = ballast.capture "weight" {init = dense<0.0> : tensor<3xf32>} : !ballast.ref<3xf32>
  %bias = ballast.capture "bias" {init = dense<0.0> : tensor<1xf32>} : !ballast.ref<1xf32>
  ballast.backup @reference

  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %steps = tensor.dim %rates, %c0 : tensor<?xf32>
  %no_losses = tensor.empty(%steps) : tensor<?xf32>
  %no_flags = tensor.empty(%steps) : tensor<?xi1>
  %no_drifts = tensor.empty(%steps) : tensor<?xf32>

  %log:3 = scf.for %step = %c0 to %steps step %c1
      iter_args(%losses = %no_losses, %flags = %no_flags, %drifts = %no_drifts)
      -> (tensor<?xf32>, tensor<?xi1>, tensor<?xf32>) {
    ballast.backup @last_good

    // Forward and backward.
    %w = ballast.read %weight : tensor<3xf32>
    %b = ballast.read %bias : tensor<1xf32>
    %errors = func.call @errors(%x, %y, %w, %b)
        : (tensor<32x3xf32>, tensor<32xf32>, tensor<3xf32>, tensor<1xf32>) -> tensor<32xf32>
    %loss_before = func.call @mean_square(%errors) : (tensor<32xf32>) -> f32
    %dw, %db = func.call @gradients(%x, %errors)
        : (tensor<32x3xf32>, tensor<32xf32>) -> (tensor<3xf32>, tensor<1xf32>)

    // The optimizer meets its state here, inside the loop. Recording finds it.
    %weight_velocity = ballast.capture "weight.velocity"
        {init = dense<0.0> : tensor<3xf32>, trainable = false} : !ballast.ref<3xf32>
    %bias_velocity = ballast.capture "bias.velocity"
        {init = dense<0.0> : tensor<1xf32>, trainable = false} : !ballast.ref<1xf32>
    %momentum = arith.constant 0.3 : f32
    %rate = tensor.extract %rates[%step] : tensor<?xf32>

    // velocity = momentum * velocity + gradient; value -= rate * velocity
    %vw = ballast.read %weight_velocity : tensor<3xf32>
    %new_vw, %new_w = linalg.generic
        {indexing_maps = [#each, #each, #each], iterator_types = ["parallel"]}
        ins(%dw : tensor<3xf32>) outs(%vw, %w : tensor<3xf32>, tensor<3xf32>) {
    ^bb0(%gradient: f32, %velocity: f32, %value: f32):
      %carried = arith.mulf %momentum, %velocity : f32
      %new_velocity = arith.addf %carried, %gradient : f32
      %change = arith.mulf %rate, %new_velocity : f32
      %new_value = arith.subf %value, %change : f32
      linalg.yield %new_velocity, %new_value : f32, f32
    } -> (tensor<3xf32>, tensor<3xf32>)
    ballast.inplace %weight_velocity = %new_vw : tensor<3xf32>
    ballast.inplace %weight = %new_w : tensor<3xf32>

    %vb = ballast.read %bias_velocity : tensor<1xf32>
    %new_vb, %new_b = linalg.generic
        {indexing_maps = [#each, #each, #each], iterator_types = ["parallel"]}
        ins(%db : tensor<1xf32>) outs(%vb, %b : tensor<1xf32>, tensor<1xf32>) {
    ^bb0(%gradient: f32, %velocity: f32, %value: f32):
      %carried = arith.mulf %momentum, %velocity : f32
      %new_velocity = arith.addf %carried, %gradient : f32
      %change = arith.mulf %rate, %new_velocity : f32
      %new_value = arith.subf %value, %change : f32
      linalg.yield %new_velocity, %new_value : f32, f32
    } -> (tensor<1xf32>, tensor<1xf32>)
    ballast.inplace %bias_velocity = %new_vb : tensor<1xf32>
    ballast.inplace %bias = %new_b : tensor<1xf32>

    // A step that doubles the loss, or makes it NaN, is undone, momentum and all.
    %errors_after = func.call @errors(%x, %y, %new_w, %new_b)
        : (tensor<32x3xf32>, tensor<32xf32>, tensor<3xf32>, tensor<1xf32>) -> tensor<32xf32>
    %loss = func.call @mean_square(%errors_after) : (tensor<32xf32>) -> f32
    %limit = arith.addf %loss_before, %loss_before : f32
    %bad = arith.cmpf ugt, %loss, %limit : f32
    scf.if %bad {
      ballast.restore @last_good
    }

    // A peek reads the tag without disturbing the live weights.
    %kept = ballast.read %weight : tensor<3xf32>
    %frozen = ballast.peek @reference, @weight : tensor<3xf32>
    %drift = func.call @distance(%kept, %frozen) : (tensor<3xf32>, tensor<3xf32>) -> f32

    %next_losses = tensor.insert %loss into %losses[%step] : tensor<?xf32>
    %next_flags = tensor.insert %bad into %flags[%step] : tensor<?xi1>
    %next_drifts = tensor.insert %drift into %drifts[%step] : tensor<?xf32>
    scf.yield %next_losses, %next_flags, %next_drifts
        : tensor<?xf32>, tensor<?xi1>, tensor<?xf32>
  }

  %frozen_w = ballast.peek @reference, @weight : tensor<3xf32>
  %frozen_b = ballast.peek @reference, @bias : tensor<1xf32>
  %frozen_errors = func.call @errors(%x, %y, %frozen_w, %frozen_b)
      : (tensor<32x3xf32>, tensor<32xf32>, tensor<3xf32>, tensor<1xf32>) -> tensor<32xf32>
  %frozen_loss = func.call @mean_square(%frozen_errors) : (tensor<32xf32>) -> f32
  %final_w = ballast.read %weight : tensor<3xf32>
  %final_b = ballast.read %bias : tensor<1xf32>
  return %log#0, %log#1, %log#2, %frozen_loss, %final_w, %final_b
      : tensor<?xf32>, tensor<?xi1>, tensor<?xf32>, f32, tensor<3xf32>, tensor<1xf32>
}

// The rest is plain upstream MLIR, with no state.

// x w + b - y
func.func private @errors(%x: tensor<32x3xf32>, %y: tensor<32xf32>, %w: tensor<3xf32>,
                          %b: tensor<1xf32>) -> tensor<32xf32> {
  %c0 = arith.constant 0 : index
  %offset = tensor.extract %b[%c0] : tensor<1xf32>
  %offsets = tensor.splat %offset : tensor<32xf32>
  %start = arith.subf %offsets, %y : tensor<32xf32>
  %errors = linalg.matvec ins(%x, %w : tensor<32x3xf32>, tensor<3xf32>)
      outs(%start : tensor<32xf32>) -> tensor<32xf32>
  return %errors : tensor<32xf32>
}

func.func private @mean_square(%errors: tensor<32xf32>) -> f32 {
  %zero = arith.constant dense<0.0> : tensor<f32>
  %total = linalg.dot ins(%errors, %errors : tensor<32xf32>, tensor<32xf32>)
      outs(%zero : tensor<f32>) -> tensor<f32>
  %sum = tensor.extract %total[] : tensor<f32>
  %count = arith.constant 32.0 : f32
  %mean = arith.divf %sum, %count : f32
  return %mean : f32
}

// Of the mean square error, with respect to w and b.
func.func private @gradients(%x: tensor<32x3xf32>, %errors: tensor<32xf32>)
    -> (tensor<3xf32>, tensor<1xf32>) {
  %two_over_count = arith.constant dense<0.0625> : tensor<32xf32>
  %scaled = arith.mulf %errors, %two_over_count : tensor<32xf32>
  %zero_w = arith.constant dense<0.0> : tensor<3xf32>
  %dw = linalg.vecmat ins(%scaled, %x : tensor<32xf32>, tensor<32x3xf32>)
      outs(%zero_w : tensor<3xf32>) -> tensor<3xf32>
  %ones = arith.constant dense<1.0> : tensor<32x1xf32>
  %zero_b = arith.constant dense<0.0> : tensor<1xf32>
  %db = linalg.vecmat ins(%scaled, %ones : tensor<32xf32>, tensor<32x1xf32>)
      outs(%zero_b : tensor<1xf32>) -> tensor<1xf32>
  return %dw, %db : tensor<3xf32>, tensor<1xf32>
}

func.func private @distance(%a: tensor<3xf32>, %b: tensor<3xf32>) -> f32 {
  %apart = arith.subf %a, %b : tensor<3xf32>
  %zero = arith.constant dense<0.0> : tensor<f32>
  %total = linalg.dot ins(%apart, %apart : tensor<3xf32>, tensor<3xf32>)
      outs(%zero : tensor<f32>) -> tensor<f32>
  %square = tensor.extract %total[] : tensor<f32>
  %distance = math.sqrt %square : f32
  return %distance : f32
}
