// Adds a product to a weight in place, and takes that back unless told to keep it. Main.c has both
// kernels.

func.func private @clip(!ballast.ref<2x2xf32>, f32)
ballast.parameter @w : tensor<2x2xf32> = dense<1.0>
ballast.tag @before

func.func @step(%x: tensor<2x2xf32>, %limit: f32, %keep: i1) -> tensor<2x2xf32> {
  %w = ballast.get @w : !ballast.ref<2x2xf32>
  ballast.backup @before
  %old = ballast.read %w : tensor<2x2xf32>
  %new = linalg.matmul {library_call = "multiply"}
      ins(%x, %x : tensor<2x2xf32>, tensor<2x2xf32>)
      outs(%old : tensor<2x2xf32>) -> tensor<2x2xf32>
  ballast.inplace %w = %new : tensor<2x2xf32>
  call @clip(%w, %limit) : (!ballast.ref<2x2xf32>, f32) -> ()
  scf.if %keep {
  } else {
    ballast.restore @before
  }
  %now = ballast.read %w : tensor<2x2xf32>
  return %now : tensor<2x2xf32>
}
