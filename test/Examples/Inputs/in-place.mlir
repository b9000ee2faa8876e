ballast.parameter @cache : tensor<2x64x4xf32>
ballast.parameter @w : tensor<4xf32>
ballast.tag @t covers [@w]

!cache = !ballast.ref<2x64x4xf32>
!tokens = !ballast.ref<64x2x4xf32>

func.func private @put(%tokens: !tokens, %positions: tensor<3xi64>, %keys: tensor<3x2x4xf32>) {
  %rows = ballast.rows %tokens[%positions : tensor<3xi64>] : !tokens to !ballast.ref<3x2x4xf32>
  ballast.inplace %rows = %keys : tensor<3x2x4xf32>
  return
}

func.func @append(%positions: tensor<3xi64>, %keys: tensor<3x2x4xf32>) {
  %cache = ballast.get @cache : !cache
  %tokens = ballast.transpose %cache [1, 0, 2] : !cache to !tokens
  call @put(%tokens, %positions, %keys) : (!tokens, tensor<3xi64>, tensor<3x2x4xf32>) -> ()
  return
}

func.func @prefill(%first: index, %count: index, %keys: tensor<2x?x4xf32>) {
  %cache = ballast.get @cache : !cache
  %some = ballast.slice %cache[0, %first, 0] [2, %count, 4] [1, 1, 1] : !cache to !ballast.ref<2x?x4xf32>
  ballast.inplace %some = %keys : tensor<2x?x4xf32>
  return
}

func.func @decode(%count: index, %x: tensor<f32>) {
  %cache = ballast.get @cache : !cache
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  scf.while (%i = %c0) : (index) -> index {
    %more = arith.cmpi ult, %i, %count : index
    scf.condition(%more) %i : index
  } do {
  ^bb0(%i: index):
    %one = ballast.slice %cache[1, %i, 3] [1, 1, 1] [1, 1, 1] : !cache to !ballast.ref<f32>
    ballast.inplace %one = %x : tensor<f32>
    %next = arith.addi %i, %c1 : index
    scf.yield %next : index
  }
  return
}

func.func @step(%g: tensor<4xf32>) {
  %w = ballast.get @w : !ballast.ref<4xf32>
  %old = ballast.read %w : tensor<4xf32>
  %new = arith.subf %old, %g : tensor<4xf32>
  ballast.inplace %w = %new : tensor<4xf32>
  return
}

func.func @backup() {
  ballast.backup @t
  return
}

func.func @restore() {
  ballast.restore @t
  return
}
