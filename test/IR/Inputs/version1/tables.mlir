module {
  ballast.parameter @qkv : tensor<12x4xf32>
  ballast.view @k of @qkv [16] [4, 4] [4, 1] : tensor<4x4xf32>
  ballast.view @one of @qkv [47] [] [] : tensor<f32>
  ballast.parameter @cams : tensor<?x6xf32> attributes {fill = dense<0.000000e+00> : tensor<f32>, keys = ["left", 7, 1.500000e+00, [1, "x"]]}
  func.func @forms(%arg0: tensor<?x?xui8>) {
    %0 = ballast.lookup @cams[%arg0 : tensor<?x?xui8>] : tensor<?xi64>
    %1 = ballast.lookup @cams ["left", [1, "x"]] : tensor<2xi64>
    %2 = ballast.lookup @cams [] : tensor<0xi64>
    %3 = ballast.keys @cams[%1 : tensor<2xi64>] : tensor<2x3xi64>
    return
  }
  ballast.tag @t
  func.func @in_loop(%arg0: index, %arg1: index, %arg2: index) {
    scf.for %arg3 = %arg0 to %arg1 step %arg2 {
      %0 = ballast.lookup @cams ["left"] : tensor<1xi64>
      ballast.restore @t
      %1 = ballast.lookup @cams ["left"] : tensor<1xi64>
      func.call @use(%0, %1) : (tensor<1xi64>, tensor<1xi64>) -> ()
    }
    return
  }
  func.func private @use(tensor<1xi64>, tensor<1xi64>)
  func.func @buffers(%arg0: memref<2xi64>, %arg1: memref<2xi64>) {
    ballast.lookup_into @cams[%arg0 : memref<2xi64>], %arg1 : memref<2xi64>
    ballast.keys_into @cams[%arg1 : memref<2xi64>], %arg0 : memref<2xi64>
    return
  }
}
