ballast.parameter @w : tensor<?xi32> = dense<[1, 3]> : tensor<2xi32>
ballast.tag @t

func.func @main(%from: index) {
  %c1 = arith.constant 1 : index
  cf.br ^trip(%from : index)
^trip(%i: index):
  ballast.backup @t
  ballast.restore @t
  %again = arith.cmpi ult, %i, %c1 : index
  %next = arith.addi %i, %c1 : index
  cf.cond_br %again, ^trip(%next : index), ^done
^done:
  return
}
