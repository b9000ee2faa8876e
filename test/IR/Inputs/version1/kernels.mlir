func.func @on_tensors(%x: tensor<?x4xf32>, %n: i64, %w: tensor<8xf32>) -> tensor<i64> {
  ballast.invoke "nothing"
  %r:3 = ballast.invoke ordered "step" ins(%x, %n : tensor<?x4xf32>, i64) outs(%w : tensor<8xf32>)
      -> tensor<8xf32>, tensor<?x4xf32>, tensor<i64>
  return %r#2 : tensor<i64>
}

func.func @on_buffers(%rate: f64, %w: memref<8xf32>) {
  %y = ballast.invoke_on_buffers "step" ins(%rate : f64) outs(%w : memref<8xf32>) -> memref<2xi1>
  %v = ballast.alloc() : !ballast.ref<2xi1>
  ballast.hand_over %y to %v : !ballast.ref<2xi1>
  return
}
