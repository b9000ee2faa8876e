// Doubles two parameters, keeps the result in a second tag, and rolls back.

ballast.parameter @a : tensor<2xf32> = dense<[1.0, 2.0]>
ballast.parameter @b : tensor<3xf32> = dense<[3.0, 4.0, 5.0]>
ballast.tag @old
ballast.tag @new

func.func @double() {
  %a = ballast.get @a : !ballast.ref<2xf32>
  %b = ballast.get @b : !ballast.ref<3xf32>
  %0 = ballast.read %a : tensor<2xf32>
  %1 = ballast.read %b : tensor<3xf32>
  %2 = arith.addf %0, %0 : tensor<2xf32>
  %3 = arith.addf %1, %1 : tensor<3xf32>
  ballast.inplace %a = %2 : tensor<2xf32>
  ballast.inplace %b = %3 : tensor<3xf32>
  return
}

func.func @transfers() {
  ballast.backup @old
  call @double() : () -> ()
  ballast.restore @old
  return
}

func.func @main() -> (tensor<2xf32>, tensor<3xf32>) {
  ballast.backup @old
  call @double() : () -> ()
  ballast.backup @new
  ballast.restore @old
  %doubled = ballast.peek @new, @a : tensor<2xf32>
  %b = ballast.get @b : !ballast.ref<3xf32>
  %restored = ballast.read %b : tensor<3xf32>
  return %doubled, %restored : tensor<2xf32>, tensor<3xf32>
}
