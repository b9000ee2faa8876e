// What IREE gets wrong unless it is respelled.

ballast.parameter @history : tensor<?xi32> = dense<[1, 3]> : tensor<2xi32>
ballast.parameter @window : tensor<4xi32> = dense<[1, 2, 3, 4]>

func.func @main(%short: tensor<?xi32>, %long: tensor<?xi32>, %c: i1, %from: index)
    -> (tensor<?xi32>, tensor<?xi32>) {
  %c1 = arith.constant 1 : index

  // A slice moves over its own elements.
  %window = ballast.get @window : !ballast.ref<4xi32>
  %head = ballast.slice %window[0] [3] [1] : !ballast.ref<4xi32> to !ballast.ref<3xi32>
  %tail = ballast.slice %window[1] [3] [1] : !ballast.ref<4xi32> to !ballast.ref<3xi32>
  %moved = ballast.read %head : tensor<3xi32>
  ballast.inplace %tail = %moved : tensor<3xi32>

  // A loop of blocks chooses between a dynamic tensor and a placeholder of no elements.
  cf.br ^trip(%from : index)
^trip(%i: index):
  %history = ballast.get @history : !ballast.ref<?xi32>
  %old = ballast.read %history : tensor<?xi32>
  %new = arith.addi %old, %old : tensor<?xi32>
  ballast.inplace %history = %new : tensor<?xi32>
  %again = arith.cmpi ult, %i, %c1 : index
  %next = arith.addi %i, %c1 : index
  cf.cond_br %again, ^trip(%next : index), ^done
^done:
  %one = arith.select %c, %short, %long : tensor<?xi32>
  %other = arith.select %c, %long, %short : tensor<?xi32>
  return %one, %other : tensor<?xi32>, tensor<?xi32>
}
