// RUN: ballast-opt %s --split-input-file --verify-diagnostics

func.func @dimension(%r: !ballast.ref<2xf32>) {
  // expected-error @+1 {{asks for dimension 1 of '!ballast.ref<2xf32>'}}
  %n = ballast.dim %r, 1 : !ballast.ref<2xf32>
}

// -----

func.func @negativeDimension(%r: !ballast.ref<2xf32>) {
  // expected-error @+1 {{asks for dimension -1}}
  %n = ballast.dim %r, -1 : !ballast.ref<2xf32>
}

// -----

// expected-error @+1 {{needs 1 dynamic sizes, but has 0}}
%r = ballast.alloc() : !ballast.ref<?xf32>

// -----

func.func @sliceElement(%r: !ballast.ref<2xf32>) {
  // expected-error @+1 {{cannot change the element type from 'f32' to 'i32'}}
  %v = ballast.slice %r[0] [2] [1] : !ballast.ref<2xf32> to !ballast.ref<2xi32>
}

// -----

func.func @sliceRank(%r: !ballast.ref<2x2xf32>) {
  // expected-error @+1 {{expected 2 offset values, got 1}}
  %v = ballast.slice %r[0] [2] [1] : !ballast.ref<2x2xf32> to !ballast.ref<2xf32>
}

// -----

func.func @sliceSizes(%r: !ballast.ref<2x2xf32>) {
  // expected-error @+1 {{has sizes that do not give '!ballast.ref<2xf32>', even with unit dimensions dropped}}
  %v = ballast.slice %r[0, 0] [2, 2] [1, 1] : !ballast.ref<2x2xf32> to !ballast.ref<2xf32>
}

// -----

func.func @zeroStride(%r: !ballast.ref<?xf32>) {
  // expected-error @+1 {{has a stride of zero in dimension 0}}
  %v = ballast.slice %r[0] [2] [0] : !ballast.ref<?xf32> to !ballast.ref<2xf32>
}

// -----

func.func @negativeOffset(%r: !ballast.ref<?xf32>) {
  // expected-error @+1 {{expected offsets to be non-negative}}
  %v = ballast.slice %r[-1] [1] [1] : !ballast.ref<?xf32> to !ballast.ref<1xf32>
}

// -----

func.func @pastTheEnd(%r: !ballast.ref<2x4xf32>) {
  // expected-error @+1 {{is out of bounds in dimension 1 of '!ballast.ref<2x4xf32>'}}
  %v = ballast.slice %r[0, 1] [2, 2] [1, 3] : !ballast.ref<2x4xf32> to !ballast.ref<2x2xf32>
}

// -----

func.func @beforeTheStart(%r: !ballast.ref<4xf32>) {
  // expected-error @+1 {{is out of bounds in dimension 0}}
  %v = ballast.slice %r[1] [3] [-1] : !ballast.ref<4xf32> to !ballast.ref<3xf32>
}

// -----

func.func @tooLongAtAnyOffset(%r: !ballast.ref<4xf32>, %i: index) {
  // expected-error @+1 {{is out of bounds in dimension 0}}
  %v = ballast.slice %r[%i] [5] [1] : !ballast.ref<4xf32> to !ballast.ref<5xf32>
}

// -----

func.func @emptyPastTheEnd(%r: !ballast.ref<4xf32>) {
  // expected-error @+1 {{is out of bounds in dimension 0}}
  %v = ballast.slice %r[5] [0] [1] : !ballast.ref<4xf32> to !ballast.ref<0xf32>
}

// -----

func.func @overflow(%r: !ballast.ref<4xf32>) {
  // expected-error @+1 {{is out of bounds in dimension 0}}
  %v = ballast.slice %r[3] [3] [9223372036854775807] : !ballast.ref<4xf32> to !ballast.ref<3xf32>
}

// -----

func.func @reshapeElement(%r: !ballast.ref<2xf32>) {
  // expected-error @+1 {{cannot change the element type from 'f32' to 'i32'}}
  %v = ballast.reshape %r : !ballast.ref<2xf32> to !ballast.ref<2xi32>
}

// -----

func.func @reshapeCount(%r: !ballast.ref<2x3xf32>) {
  // expected-error @+1 {{views 6 elements as 5}}
  %v = ballast.reshape %r : !ballast.ref<2x3xf32> to !ballast.ref<5xf32>
}

// -----

func.func @reshapeCountOverflows(%r: !ballast.ref<0xf32>) {
  // expected-error @+1 {{elements}}
  %v = ballast.reshape %r : !ballast.ref<0xf32> to !ballast.ref<4294967296x4294967296xf32>
}

// -----

func.func @reshapeSizes(%r: !ballast.ref<?xf32>) {
  // expected-error @+1 {{needs 2 dynamic sizes, but has 0}}
  %v = ballast.reshape %r : !ballast.ref<?xf32> to !ballast.ref<?x?xf32>
}

// -----

func.func @transposeElement(%r: !ballast.ref<2xf32>) {
  // expected-error @+1 {{cannot change the element type from 'f32' to 'i32'}}
  %v = ballast.transpose %r [0] : !ballast.ref<2xf32> to !ballast.ref<2xi32>
}

// -----

func.func @permutation(%r: !ballast.ref<2x2xf32>) {
  // expected-error @+1 {{needs a permutation of the 2 dimensions of '!ballast.ref<2x2xf32>'}}
  %v = ballast.transpose %r [1, 1] : !ballast.ref<2x2xf32> to !ballast.ref<2x2xf32>
}

// -----

func.func @transposeShape(%r: !ballast.ref<2x3xf32>) {
  // expected-error @+1 {{gives '!ballast.ref<3x2xf32>', not '!ballast.ref<2x3xf32>'}}
  %v = ballast.transpose %r [1, 0] : !ballast.ref<2x3xf32> to !ballast.ref<2x3xf32>
}

// -----

func.func @writtenType(%r: !ballast.ref<2xf32>, %x: tensor<3xf32>) {
  // expected-error @+1 {{ref refers to the type of value}}
  "ballast.inplace"(%r, %x) : (!ballast.ref<2xf32>, tensor<3xf32>) -> ()
}

// -----

func.func @bufferType(%r: !ballast.ref<2xf32>) {
  // expected-error @+1 {{result is a dense buffer for ref}}
  %b = "ballast.buffer"(%r) : (!ballast.ref<2xf32>) -> memref<3xf32>
}

// -----

func.func @bitcastFromBits(%r: !ballast.ref<8xi1>) {
  // expected-error @+1 {{cannot view the bits of 'i1'}}
  %v = ballast.bitcast %r : !ballast.ref<8xi1> to !ballast.ref<i8>
}

// -----

func.func @bitcastToIndex(%r: !ballast.ref<2xi64>) {
  // expected-error @+1 {{cannot view the bits of 'index'}}
  %v = ballast.bitcast %r : !ballast.ref<2xi64> to !ballast.ref<2xindex>
}

// -----

func.func @bitcastComplexIntegers(%r: !ballast.ref<complex<i32>>) {
  // expected-error @+1 {{cannot view the bits of 'complex<i32>'}}
  %v = ballast.bitcast %r : !ballast.ref<complex<i32>> to !ballast.ref<2xi32>
}

// -----

func.func @bitcastWrongParts(%r: !ballast.ref<3xi8>) {
  // expected-error @+1 {{needs a last dimension of 4 to make each 'i32' from 'i8'}}
  %v = ballast.bitcast %r : !ballast.ref<3xi8> to !ballast.ref<i32>
}

// -----

func.func @bitcastDynamicParts(%r: !ballast.ref<?xf32>) {
  // expected-error @+1 {{needs a last dimension of 2}}
  %v = ballast.bitcast %r : !ballast.ref<?xf32> to !ballast.ref<complex<f32>>
}

// -----

func.func @bitcastNoParts(%r: !ballast.ref<i8>) {
  // expected-error @+1 {{needs a last dimension of 2}}
  %v = ballast.bitcast %r : !ballast.ref<i8> to !ballast.ref<i16>
}

// -----

func.func @bitcastShape(%r: !ballast.ref<2xi32>) {
  // expected-error @+1 {{gives '!ballast.ref<2x4xi8>', not '!ballast.ref<8xi8>'}}
  %v = ballast.bitcast %r : !ballast.ref<2xi32> to !ballast.ref<8xi8>
}

// -----

func.func @rowsOfScalar(%r: !ballast.ref<f32>, %i: tensor<3xi64>) {
  // expected-error @+1 {{needs an operand with a dimension of rows}}
  %v = ballast.rows %r[%i : tensor<3xi64>] : !ballast.ref<f32> to !ballast.ref<3xf32>
}

// -----

func.func @rowsElement(%r: !ballast.ref<4xf32>, %i: tensor<3xi64>) {
  // expected-error @+1 {{cannot change the element type from 'f32' to 'i32'}}
  %v = ballast.rows %r[%i : tensor<3xi64>] : !ballast.ref<4xf32> to !ballast.ref<3xi32>
}

// -----

func.func @rowsShape(%r: !ballast.ref<4x2xf32>, %i: tensor<3xi64>) {
  // expected-error @+1 {{gives '!ballast.ref<3x2xf32>', not '!ballast.ref<4x2xf32>'}}
  %v = ballast.rows %r[%i : tensor<3xi64>] : !ballast.ref<4x2xf32> to !ballast.ref<4x2xf32>
}

// -----

func.func @rowsIndices(%r: !ballast.ref<4xf32>, %i: tensor<3xi8>) {
  // expected-error @+1 {{operand #1 must be 1D tensor of index or 32-bit signless integer or 64-bit}}
  %v = ballast.rows %r[%i : tensor<3xi8>] : !ballast.ref<4xf32> to !ballast.ref<3xf32>
}

// -----

func.func @rowsFromStrides(%r: !ballast.ref<4xf32>, %i: memref<3xi64, strided<[2]>>) {
  // expected-error @+1 {{needs its indices in a dense buffer}}
  %v = ballast.rows_from %r[%i : memref<3xi64, strided<[2]>>] : !ballast.ref<4xf32> to !ballast.ref<3xf32>
}

// -----

func.func @stridedNegativeSize(%r: !ballast.ref<4xf32>) {
  // expected-error @+1 {{has a negative size}}
  %v = ballast.strided %r[0] [-1] [1] : !ballast.ref<4xf32> to !ballast.ref<?xf32>
}

// -----

func.func @stridedElement(%r: !ballast.ref<4xf32>) {
  // expected-error @+1 {{cannot change the element type}}
  %v = ballast.strided %r[0] [2] [1] : !ballast.ref<4xf32> to !ballast.ref<2xi32>
}

// -----

func.func @stridedOffsets(%r: !ballast.ref<2x2xf32>) {
  // expected-error @+1 {{expected 1 offset values, got 2}}
  %v = ballast.strided %r[0, 0] [2] [1] : !ballast.ref<2x2xf32> to !ballast.ref<2xf32>
}

// -----

func.func @stridedStrides(%r: !ballast.ref<4xf32>) {
  // expected-error @+1 {{expected 2 stride values, got 1}}
  %v = ballast.strided %r[0] [2, 2] [1] : !ballast.ref<4xf32> to !ballast.ref<2x2xf32>
}

// -----

func.func @stridedShape(%r: !ballast.ref<4xf32>) {
  // expected-error @+1 {{gives '!ballast.ref<1x2xf32>', not '!ballast.ref<2xf32>'}}
  %v = ballast.strided %r[0] [1, 2] [1, 1] : !ballast.ref<4xf32> to !ballast.ref<2xf32>
}

// -----

func.func @stridedCount(%r: !ballast.ref<4xf32>) {
  // expected-error @+1 {{views more elements than an index can count}}
  %v = ballast.strided %r[0] [4294967296, 4294967296] [0, 0] : !ballast.ref<4xf32> to !ballast.ref<4294967296x4294967296xf32>
}

// -----

func.func @stridedPastTheEnd(%r: !ballast.ref<3x3xf32>) {
  // expected-error @+1 {{is out of bounds in the 9 elements of '!ballast.ref<3x3xf32>'}}
  %v = ballast.strided %r[1] [3] [4] : !ballast.ref<3x3xf32> to !ballast.ref<3xf32>
}

// -----

func.func @stridedBeforeTheStart(%r: !ballast.ref<4xf32>) {
  // expected-error @+1 {{is out of bounds}}
  %v = ballast.strided %r[1] [3] [-1] : !ballast.ref<4xf32> to !ballast.ref<3xf32>
}

// -----

func.func @stridedWrapsAround(%r: !ballast.ref<4xf32>) {
  // expected-error @+1 {{is out of bounds}}
  %v = ballast.strided %r[0] [5] [4611686018427387904] : !ballast.ref<4xf32> to !ballast.ref<5xf32>
}

// -----

// A view with no elements is in bounds, and a constant operand is not static.
func.func @stridedAccepted(%r: !ballast.ref<4xf32>) {
  %far = arith.constant 9 : index
  %empty = ballast.strided %r[9] [0] [1] : !ballast.ref<4xf32> to !ballast.ref<0xf32>
  %later = ballast.strided %r[%far] [2] [1] : !ballast.ref<4xf32> to !ballast.ref<2xf32>
  return
}
