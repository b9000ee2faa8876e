// Checks a parameter of an odd length against its digest, perhaps after a change of its end.

ballast.parameter @frozen : tensor<600001xi8> = dense<3>
ballast.tag @digests verify_only

func.func @main(%changes: i1) {
  ballast.backup @digests
  %frozen = ballast.get @frozen : !ballast.ref<600001xi8>
  %last = ballast.slice %frozen[600000] [1] [1] : !ballast.ref<600001xi8> to !ballast.ref<1xi8>
  %same = arith.constant dense<3> : tensor<1xi8>
  %other = arith.constant dense<4> : tensor<1xi8>
  %value = arith.select %changes, %other, %same : tensor<1xi8>
  ballast.inplace %last = %value : tensor<1xi8>
  ballast.restore @digests
  return
}
