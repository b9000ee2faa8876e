// RUN: ballast-run %s --input [[[1,2],[3,4]],[[5,6],[7,8]]] --input 1 | FileCheck %s
// CHECK{LITERAL}: result 0: I32[2, 2, 2] = [[[1, 2], [3, 4]], [[2, 6], [4, 8]]]

// Either unit dimension could be the one that is dropped, and some strides are dynamic.
func.func @main(%r: !ballast.ref<?x?x2xi32>, %i: index) -> tensor<?x?x2xi32> {
  %c1 = arith.constant 1 : index
  %x = ballast.read %r : tensor<?x?x2xi32>
  %part = tensor.extract_slice %x[0, 0, 1] [1, 2, 1] [1, %i, 2]
      : tensor<?x?x2xi32> to tensor<1x2xi32>
  %new = tensor.insert_slice %part into %x[1, 0, 0] [1, 2, 1] [%i, %c1, 1]
      : tensor<1x2xi32> into tensor<?x?x2xi32>
  return %new : tensor<?x?x2xi32>
}
