func.func @main(%a: tensor<4xi32>, %shape: tensor<?xindex>) -> index {
  %c1 = arith.constant 1 : index
  %new = tensor.reshape %a(%shape) : (tensor<4xi32>, tensor<?xindex>) -> tensor<*xi32>
  %columns = tensor.dim %new, %c1 : tensor<*xi32>
  %rank = tensor.rank %new : tensor<*xi32>
  %sum = arith.addi %columns, %rank : index
  return %sum : index
}
