ballast.parameter @a : tensor<4xf32>
ballast.parameter @b : tensor<4xf32>

func.func @pick(%i: index) -> (tensor<4xf32>, index) {
  %ref, %slot = ballast.pick %i [[@a, @b], [3, 1]] : !ballast.ref<4xf32>, index
  %value = ballast.read %ref : tensor<4xf32>
  return %value, %slot : tensor<4xf32>, index
}
