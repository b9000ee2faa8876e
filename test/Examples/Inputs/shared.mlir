// Each parameter is only read, but an update of its value could run in its buffer.

!t = tensor<4xi32>
ballast.parameter @inBranch : !t = dense<[1, 2, 3, 4]>
ballast.parameter @yielded : !t = dense<[1, 2, 3, 4]>
ballast.parameter @inLoop : !t = dense<[1, 2, 3, 4]>
ballast.parameter @reshaped : !t = dense<[1, 2, 3, 4]>

func.func @main(%other: !t, %x: tensor<1xi32>, %c: i1, %n: index) -> (!t, !t, !t, tensor<2x2xi32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index

  %r0 = ballast.get @inBranch : !ballast.ref<4xi32>
  %v0 = ballast.read %r0 : !t
  %u0 = scf.if %c -> !t {
    %new = tensor.insert_slice %x into %v0[1] [1] [1] : tensor<1xi32> into !t
    scf.yield %new : !t
  } else {
    scf.yield %other : !t
  }

  %r1 = ballast.get @yielded : !ballast.ref<4xi32>
  %v1 = ballast.read %r1 : !t
  %last = scf.for %i = %c0 to %n step %c1 iter_args(%now = %other) -> !t {
    scf.yield %v1 : !t
  }
  %u1 = tensor.insert_slice %x into %last[1] [1] [1] : tensor<1xi32> into !t

  %r2 = ballast.get @inLoop : !ballast.ref<4xi32>
  %v2 = ballast.read %r2 : !t
  %u2 = scf.for %i = %c0 to %n step %c1 iter_args(%now = %other) -> !t {
    %new = tensor.insert_slice %x into %v2[%i] [1] [1] : tensor<1xi32> into !t
    scf.yield %new : !t
  }

  %r3 = ballast.get @reshaped : !ballast.ref<4xi32>
  %v3 = ballast.read %r3 : !t
  %square = tensor.expand_shape %v3 [[0, 1]] output_shape [2, 2] : !t into tensor<2x2xi32>
  %u3 = tensor.insert_slice %x into %square[0, 1] [1, 1] [1, 1] : tensor<1xi32> into tensor<2x2xi32>
  return %u0, %u1, %u2, %u3 : !t, !t, !t, tensor<2x2xi32>
}
