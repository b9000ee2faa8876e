ballast.parameter @bytes : tensor<2x3xi8> = dense<[[1, 2, 3], [4, 5, 6]]>
ballast.parameter @table : tensor<3x2xi32> = dense<[[0, 1], [2, 3], [4, 5]]>
ballast.parameter @unset : tensor<?xi32>

// DEFINE: %{run} = ballast-run %s --reference --json --entry

// The two bytes of each wide element are a row apart.
// RUN: %{run} widen | FileCheck %s --check-prefix=WIDEN
// WIDEN{LITERAL}: "results":[[1025, 1282, 1539],[[1, 7, 3], [4, 8, 6]]]
func.func @widen() -> (tensor<3xi16>, tensor<2x3xi8>) {
  %r = ballast.get @bytes : !ballast.ref<2x3xi8>
  %t = ballast.transpose %r [1, 0] : !ballast.ref<2x3xi8> to !ballast.ref<3x2xi8>
  %wide = ballast.bitcast %t : !ballast.ref<3x2xi8> to !ballast.ref<3xi16>
  %before = ballast.read %wide : tensor<3xi16>
  %middle = ballast.slice %wide[1] [1] [1] : !ballast.ref<3xi16> to !ballast.ref<i16>
  %new = arith.constant dense<0x0807> : tensor<i16>
  ballast.inplace %middle = %new : tensor<i16>
  %after = ballast.read %r : tensor<2x3xi8>
  return %before, %after : tensor<3xi16>, tensor<2x3xi8>
}

// RUN: %{run} rows --input [2,0,2] | FileCheck %s --check-prefix=ROWS
// ROWS{LITERAL}: "results":[[[4, 5], [0, 1], [4, 5]],[[12, 13], [2, 3], [14, 15]]]
// RUN: not %{run} rows --input [2,-1,2] 2>&1 | FileCheck %s --check-prefix=NO-ROW
func.func @rows(%indices: tensor<3xi32>) -> (tensor<3x2xi32>, tensor<3x2xi32>) {
  %r = ballast.get @table : !ballast.ref<3x2xi32>
  // NO-ROW: views.mlir:[[@LINE+1]]:{{.*}} out of bounds: index -1 at position 1
  %rows = ballast.rows %r[%indices : tensor<3xi32>] : !ballast.ref<3x2xi32> to !ballast.ref<3x2xi32>
  %before = ballast.read %rows : tensor<3x2xi32>
  %new = arith.constant dense<[[10, 11], [12, 13], [14, 15]]> : tensor<3x2xi32>
  ballast.inplace %rows = %new : tensor<3x2xi32>
  %after = ballast.read %r : tensor<3x2xi32>
  return %before, %after : tensor<3x2xi32>, tensor<3x2xi32>
}

// Only the last view's elements are stored, in its own order.
// RUN: %{run} windows --input 1 | FileCheck %s --check-prefix=WINDOWS
// WINDOWS{LITERAL}: "results":[[[0, 13], [11, 10], [4, 5]]]
// RUN: not %{run} windows --input 2 2>&1 | FileCheck %s --check-prefix=OUTSIDE
// OUTSIDE: out of bounds: offset 2, sizes [4, 2] and strides [1, 1] in the 6 elements
func.func @windows(%offset: index) -> tensor<3x2xi32> {
  %r = ballast.get @table : !ballast.ref<3x2xi32>
  %all = ballast.strided %r[%offset] [4, 2] [1, 1] : !ballast.ref<3x2xi32> to !ballast.ref<4x2xi32>
  %back = ballast.slice %all[1, 1] [2, 2] [-1, -1] : !ballast.ref<4x2xi32> to !ballast.ref<2x2xi32>
  %new = arith.constant dense<[[10, 99], [11, 13]]> : tensor<2x2xi32>
  ballast.inplace %back = %new : tensor<2x2xi32>
  %after = ballast.read %r : tensor<3x2xi32>
  return %after : tensor<3x2xi32>
}

// RUN: not %{run} unsetRows --input [0] 2>&1 | FileCheck %s --check-prefix=UNSET
// RUN: not %{run} unsetStrided 2>&1 | FileCheck %s --check-prefix=UNSET
// UNSET: parameter 'unset' has no value
func.func @unsetRows(%indices: tensor<?xindex>) -> tensor<?xi32> {
  %r = ballast.get @unset : !ballast.ref<?xi32>
  %rows = ballast.rows %r[%indices : tensor<?xindex>] : !ballast.ref<?xi32> to !ballast.ref<?xi32>
  %value = ballast.read %rows : tensor<?xi32>
  return %value : tensor<?xi32>
}

func.func @unsetStrided() -> tensor<i32> {
  %r = ballast.get @unset : !ballast.ref<?xi32>
  %first = ballast.strided %r[0] [] [] : !ballast.ref<?xi32> to !ballast.ref<i32>
  %value = ballast.read %first : tensor<i32>
  return %value : tensor<i32>
}
