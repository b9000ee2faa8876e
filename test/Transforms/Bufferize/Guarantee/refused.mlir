// RUN: ballast-opt %s --split-input-file --ballast-bufferize --verify-diagnostics -o /dev/null
// RUN: not ballast-opt %s --split-input-file --ballast-host-pipeline -o /dev/null 2>&1 \
// RUN:   | FileCheck %s
// CHECK-COUNT-8: error: cannot stay in place

// The old value is read after the write.
// expected-note @below {{this parameter has 'ballast.in_place'}}
ballast.parameter @w : tensor<4xf32> attributes {ballast.in_place}
func.func @late(%g: tensor<4xf32>, %i: index) -> f32 {
  %r = ballast.get @w : !ballast.ref<4xf32>
  %old = ballast.read %r : tensor<4xf32>
  // expected-error @below {{cannot stay in place: a 'tensor<4xf32>' is copied out of parameter @w, because the old value is read after the write}}
  // expected-note @below {{to stay in place, move the read before the write, or let it use the new value}}
  ballast.inplace %r = %g : tensor<4xf32>
  // expected-note @below {{the use that conflicts with it is here}}
  // expected-remark @-2 {{is copied into parameter @w, because the program puts it there}}
  %x = tensor.extract %old[%i] : tensor<4xf32>
  return %x : f32
}

// -----

// The demand of a write concerns that write alone.
ballast.parameter @w : tensor<4xf32>
ballast.tag @t
func.func @twice() {
  %r = ballast.get @w : !ballast.ref<4xf32>
  %a = ballast.read %r : tensor<4xf32>
  %b = math.exp %a : tensor<4xf32>
  // expected-note @below {{the use that conflicts with it is here}}
  ballast.backup @t
  // expected-remark @below {{is computed aside and copied}}
  ballast.inplace %r = %b : tensor<4xf32>
  %c = ballast.read %r : tensor<4xf32>
  %d = math.exp %c : tensor<4xf32>
  // expected-note @below {{the use that conflicts with it is here}}
  ballast.backup @t
  // expected-error @below {{the new value of parameter @w, a 'tensor<4xf32>', is computed aside and copied, because that storage may be in use meanwhile}}
  // expected-note @below {{compute the new value after that use}}
  ballast.inplace %r = %d {ballast.in_place} : tensor<4xf32>
  return
}

// -----

// A product cannot overwrite its factor. The capture's demand becomes the parameter's.
!t = tensor<2x2xf32>
func.func @squared() {
  // expected-note @below {{this parameter has 'ballast.in_place'}}
  %r = ballast.capture "w" {ballast.in_place} : !ballast.ref<2x2xf32>
  %w = ballast.read %r : !t
  // expected-note @below {{the use that conflicts with it is here}}
  %new = linalg.matmul ins(%w, %w : !t, !t) outs(%w : !t) -> !t
  // expected-error @below {{because the write would change elements that are still to be read}}
  // expected-note @below {{exchange the two with 'ballast.swap'}}
  ballast.inplace %r = %new : !t
  return
}

// -----

// A sliding window is a temporary, though each of its copies is spelled out.
func.func @slide(%r: !ballast.ref<4xf32>, %token: tensor<1xf32>) {
  %old = ballast.read %r : tensor<4xf32>
  // expected-remark @below {{a 'tensor<4xf32>' is copied out of a reference, because the program puts it there}}
  // expected-remark @below {{a 'tensor<1xf32>' is copied, because the program puts it there}}
  %long = tensor.concat dim(0) %old, %token : (tensor<4xf32>, tensor<1xf32>) -> tensor<5xf32>
  %new = tensor.extract_slice %long[1] [4] [1] : tensor<5xf32> to tensor<4xf32>
  // expected-error @below {{the new value of a reference, a 'tensor<4xf32>', is computed aside and copied}}
  // expected-note @below {{compute it with an op that has 'outs'}}
  ballast.inplace %r = %new {ballast.in_place} : tensor<4xf32>
  return
}

// -----

// The temporary is in the caller, and the write in the callee.
// expected-note @below {{this parameter has 'ballast.in_place'}}
ballast.parameter @w : tensor<4xf32> attributes {ballast.in_place}
func.func private @assign(%r: !ballast.ref<4xf32>, %x: tensor<4xf32>) {
  // expected-error @below {{is computed aside and copied}}
  // expected-note @below {{to stay in place}}
  ballast.inplace %r = %x : tensor<4xf32>
  return
}
func.func @main(%x: tensor<4xf32>) {
  %r = ballast.get @w : !ballast.ref<4xf32>
  %y = math.exp %x : tensor<4xf32>
  call @assign(%r, %y) : (!ballast.ref<4xf32>, tensor<4xf32>) -> ()
  return
}

// -----

// expected-note @below {{this parameter has 'ballast.in_place'}}
ballast.parameter @w : tensor<4xf32> attributes {ballast.in_place}
func.func @returned() -> tensor<4xf32> {
  %r = ballast.get @w : !ballast.ref<4xf32>
  %w = ballast.read %r : tensor<4xf32>
  // expected-error @below {{is copied out of parameter @w, because it is returned}}
  // expected-note @below {{read the state from the store}}
  return %w : tensor<4xf32>
}

// -----

// An explicit copy does not hide a temporary.
func.func @copied(%r: !ballast.ref<2x2xf32>, %c: tensor<2x2xf32>) {
  %w = ballast.read %r : tensor<2x2xf32>
  // expected-remark @below {{because an op updates it, and its buffer must not change}}
  %aside = linalg.matmul ins(%w, %w : tensor<2x2xf32>, tensor<2x2xf32>) outs(%c : tensor<2x2xf32>) -> tensor<2x2xf32>
  // expected-error @below {{is computed aside and copied}}
  // expected-note @below {{to stay in place}}
  %new = linalg.copy ins(%aside : tensor<2x2xf32>) outs(%w : tensor<2x2xf32>) -> tensor<2x2xf32>
  ballast.inplace %r = %new {ballast.in_place} : tensor<2x2xf32>
  return
}

// -----

// No strides can describe a transposed matrix as a vector.
func.func @flat(%r: !ballast.ref<2x3xf32>, %x: tensor<6xf32>) {
  %t = ballast.transpose %r [1, 0] : !ballast.ref<2x3xf32> to !ballast.ref<3x2xf32>
  %v = ballast.reshape %t : !ballast.ref<3x2xf32> to !ballast.ref<6xf32>
  %y = math.exp %x : tensor<6xf32>
  // expected-error @below {{because no buffer with strides can stand for the reference}}
  // expected-note @below {{use a view with constant, positive strides}}
  ballast.inplace %v = %y {ballast.in_place} : tensor<6xf32>
  return
}

// -----

func.func @misplaced(%r: !ballast.ref<f32>) {
  // expected-error @below {{'ballast.in_place' takes no value, and belongs on a 'ballast.inplace', a parameter or a capture}}
  %x = ballast.read %r {ballast.in_place} : tensor<f32>
  return
}
