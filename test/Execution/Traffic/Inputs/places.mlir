// Clears element %i of a parameter of two chunks, and rolls back through each place.

ballast.parameter @w : tensor<131072xf32> = dense<1.0>
ballast.tag @near
ballast.tag @fast on "device"
ballast.tag @far on "disk"

func.func @main(%i: index) -> tensor<1xf32> {
  ballast.backup @near
  %w = ballast.get @w : !ballast.ref<131072xf32>
  %element = ballast.slice %w[%i] [1] [1] : !ballast.ref<131072xf32> to !ballast.ref<1xf32>
  %zero = arith.constant dense<0.0> : tensor<1xf32>
  ballast.inplace %element = %zero : tensor<1xf32>
  ballast.backup @fast
  ballast.copy @near to @far
  ballast.restore @far
  %value = ballast.read %element : tensor<1xf32>
  return %value : tensor<1xf32>
}
