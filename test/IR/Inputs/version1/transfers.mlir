module {
  ballast.parameter @a : tensor<2xf32>
  ballast.parameter @b : tensor<f32>
  ballast.bucket [@b, @a]
  ballast.tag @t on "host"
  ballast.tag @near on "device"
  ballast.tag @far covers [@a] on "disk"
  func.func @transfers() {
    ballast.backup async @t
    ballast.await backup @t
    ballast.restore async @t skipping [@a, @b]
    ballast.await restore @t
    ballast.restore async @t
    ballast.await restore @t
    ballast.restore @far skipping [@a]
    return
  }
  func.func @state(%arg0: !ballast.ref<2xf32>, %arg1: memref<1xf32, strided<[1], offset: 1>>) -> i1 {
    ballast.mark_written %arg1 of %arg0 : memref<1xf32, strided<[1], offset: 1>> of !ballast.ref<2xf32>
    %0 = ballast.has_value %arg0 : !ballast.ref<2xf32>
    return %0 : i1
  }
}
