// Each function has one kind of kernel. `main` returns values that are exact on any device.

func.func private @elementwise(%x: tensor<2x2xf32>) -> tensor<2x2xf32> {
  %y = arith.addf %x, %x : tensor<2x2xf32>
  return %y : tensor<2x2xf32>
}

func.func private @matmul(%x: tensor<2x2xf32>) -> tensor<2x2xf32> {
  %ones = arith.constant dense<1.0> : tensor<2x2xf32>
  %y = linalg.matmul ins(%x, %x : tensor<2x2xf32>, tensor<2x2xf32>) outs(%ones : tensor<2x2xf32>)
      -> tensor<2x2xf32>
  return %y : tensor<2x2xf32>
}

func.func private @reductions(%x: tensor<2x2xf32>) -> (tensor<2xf32>, tensor<f32>) {
  %zeros = arith.constant dense<0.0> : tensor<2xf32>
  %zero = arith.constant dense<0.0> : tensor<f32>
  %columns = linalg.reduce {arith.addf} ins(%x : tensor<2x2xf32>) outs(%zeros : tensor<2xf32>)
      dimensions = [0]
  %all = linalg.reduce {arith.maximumf} ins(%x : tensor<2x2xf32>) outs(%zero : tensor<f32>)
      dimensions = [0, 1]
  return %columns, %all : tensor<2xf32>, tensor<f32>
}

func.func private @dynamic(%v: tensor<?xf32>, %negate: i1, %scale: f32) -> tensor<?xf32> {
  %y = linalg.map ins(%v : tensor<?xf32>) outs(%v : tensor<?xf32>) (%x: f32, %unused: f32) {
    %scaled = arith.mulf %x, %scale : f32
    %negated = arith.negf %scaled : f32
    %chosen = arith.select %negate, %negated, %scaled : f32
    linalg.yield %chosen : f32
  }
  return %y : tensor<?xf32>
}

func.func private @stridedCopy(%x: tensor<2x2xf32>) -> tensor<2xf32> {
  %column = tensor.extract_slice %x[1, 1] [2, 1] [-1, 1] : tensor<2x2xf32> to tensor<2xf32>
  return %column : tensor<2xf32>
}

func.func private @halves(%x: tensor<2x2xf32>) -> (tensor<2x2xf16>, tensor<2x2xbf16>) {
  %half = arith.truncf %x : tensor<2x2xf32> to tensor<2x2xf16>
  %brain = arith.truncf %x : tensor<2x2xf32> to tensor<2x2xbf16>
  %0 = arith.mulf %half, %half : tensor<2x2xf16>
  %1 = arith.addf %brain, %brain : tensor<2x2xbf16>
  return %0, %1 : tensor<2x2xf16>, tensor<2x2xbf16>
}

func.func @main(%x: tensor<2x2xf32>, %v: tensor<?xf32>, %negate: i1, %scale: f32)
    -> (tensor<2x2xf32>, tensor<2x2xf32>, tensor<2xf32>, tensor<f32>, tensor<?xf32>, tensor<2xf32>,
        tensor<2x2xf16>, tensor<2x2xbf16>) {
  %0 = call @elementwise(%x) : (tensor<2x2xf32>) -> tensor<2x2xf32>
  %1 = call @matmul(%x) : (tensor<2x2xf32>) -> tensor<2x2xf32>
  %2, %3 = call @reductions(%x) : (tensor<2x2xf32>) -> (tensor<2xf32>, tensor<f32>)
  %4 = call @dynamic(%v, %negate, %scale) : (tensor<?xf32>, i1, f32) -> tensor<?xf32>
  %5 = call @stridedCopy(%x) : (tensor<2x2xf32>) -> tensor<2xf32>
  %6, %7 = call @halves(%x) : (tensor<2x2xf32>) -> (tensor<2x2xf16>, tensor<2x2xbf16>)
  return %0, %1, %2, %3, %4, %5, %6, %7 : tensor<2x2xf32>, tensor<2x2xf32>, tensor<2xf32>,
      tensor<f32>, tensor<?xf32>, tensor<2xf32>, tensor<2x2xf16>, tensor<2x2xbf16>
}
