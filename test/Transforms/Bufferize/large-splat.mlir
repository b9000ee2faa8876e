// RUN: ballast-opt %s --ballast-bufferize | FileCheck %s --implicit-check-not=memref.global
// RUN: ballast-run %s --input 99999 | FileCheck %s --check-prefix=VALUE

// CHECK: linalg.fill
// VALUE: result 0: F32 = 0.5
func.func @main(%i: index) -> f32 {
  %halves = arith.constant dense<0.5> : tensor<100000xf32>
  %doubled = arith.addf %halves, %halves : tensor<100000xf32>
  %product = arith.mulf %doubled, %halves : tensor<100000xf32>
  %element = tensor.extract %product[%i] : tensor<100000xf32>
  return %element : f32
}
