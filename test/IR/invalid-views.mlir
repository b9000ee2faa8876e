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
