// A value for the parameter of remember.mlir, under its alias.
ballast.parameter @past : tensor<3xf32> = dense<[4.0, 5.0, 6.0]>
func.func @main() {
  return
}
