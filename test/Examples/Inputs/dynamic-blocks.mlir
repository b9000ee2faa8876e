ballast.parameter @w : tensor<?xi32> = dense<[1, 3]> : tensor<2xi32>

// Two tensors reach a block that another path skips, so on that path they are placeholders.
func.func @main(%n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %w = ballast.get @w : !ballast.ref<?xi32>
  %old = ballast.read %w : tensor<?xi32>
  %first = arith.cmpi eq, %n, %c0 : index
  %second = arith.cmpi eq, %n, %c1 : index
  cf.cond_br %first, ^use(%old, %old : tensor<?xi32>, tensor<?xi32>), ^other
^other:
  cf.cond_br %second, ^compute, ^done
^compute:
  %sum = arith.addi %old, %old : tensor<?xi32>
  %square = arith.muli %old, %old : tensor<?xi32>
  cf.br ^use(%sum, %square : tensor<?xi32>, tensor<?xi32>)
^use(%a: tensor<?xi32>, %b: tensor<?xi32>):
  %new = arith.subi %a, %b : tensor<?xi32>
  ballast.inplace %w = %new : tensor<?xi32>
  cf.br ^done
^done:
  return
}
