// Each column is a pair of neighbours in a Fibonacci sequence, and a round moves both on by two.

ballast.parameter @pairs : tensor<2x3xf32> = dense<[[0.0, 2.0, 1.0], [1.0, 1.0, 3.0]]>

func.func @main(%rounds: index) -> tensor<2x3xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %pairs = ballast.get @pairs : !ballast.ref<2x3xf32>
  %a = toy.row %pairs[%c0] : !ballast.ref<2x3xf32> to !ballast.ref<3xf32>
  %b = toy.row %pairs[%c1] : !ballast.ref<2x3xf32> to !ballast.ref<3xf32>
  toy.repeat %rounds {
    toy.accumulate %a += %b : !ballast.ref<3xf32>
    toy.accumulate %b += %a : !ballast.ref<3xf32>
  }
  %now = ballast.read %pairs : tensor<2x3xf32>
  return %now : tensor<2x3xf32>
}
