// Adds one to an element of a parameter, after a backup, and returns all elements.

ballast.tag @before

func.func @increment(%i: index) -> tensor<2xi32> {
  %counts = ballast.capture "counts" {init = dense<[10, 20]> : tensor<2xi32>} : !ballast.ref<2xi32>
  %one = arith.constant dense<1> : tensor<i32>
  ballast.backup @before
  %element = ballast.slice %counts[%i] [1] [1] : !ballast.ref<2xi32> to !ballast.ref<i32>
  %old = ballast.read %element : tensor<i32>
  %new = arith.addi %old, %one : tensor<i32>
  ballast.inplace %element = %new : tensor<i32>
  %all = ballast.read %counts : tensor<2xi32>
  return %all : tensor<2xi32>
}
