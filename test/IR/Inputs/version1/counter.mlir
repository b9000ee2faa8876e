module {
  ballast.tag @before
  func.func @increment(%arg0: index) -> tensor<2xi32> {
    %0 = ballast.capture "counts" {init = dense<[10, 20]> : tensor<2xi32>} : !ballast.ref<2xi32>
    %cst = arith.constant dense<1> : tensor<i32>
    ballast.backup @before
    %1 = ballast.slice %0[%arg0] [1] [1] : !ballast.ref<2xi32> to !ballast.ref<i32>
    %2 = ballast.read %1 : tensor<i32>
    %3 = arith.addi %2, %cst : tensor<i32>
    ballast.inplace %1 = %3 : tensor<i32>
    %4 = ballast.read %0 : tensor<2xi32>
    return %4 : tensor<2xi32>
  }
}
