// RUN: ballast-opt %s --split-input-file --verify-diagnostics

ballast.parameter @w : tensor<2x3xf32>
// expected-error @+1 {{is out of bounds in the 6 elements of @w}}
ballast.view @v of @w [2] [2, 2] [3, 1] : tensor<2x2xf32>

// -----

ballast.parameter @w : tensor<2x3xf32>
// expected-error @+1 {{has a negative offset, size or stride}}
ballast.view @v of @w [2] [2] [-1] : tensor<2xf32>

// -----

ballast.parameter @w : tensor<2x3xf32>
// expected-error @+1 {{has 1 sizes, but 2 strides}}
ballast.view @v of @w [0] [2] [1, 1] : tensor<2xf32>

// -----

ballast.parameter @w : tensor<2x3xf32>
// expected-error @+1 {{gives 'tensor<2xf32>', not 'tensor<3xf32>'}}
ballast.view @v of @w [0] [2] [1] : tensor<3xf32>

// -----

ballast.parameter @w : tensor<2x3xf32>
// expected-error @+1 {{cannot change the element type from 'f32' to 'i32'}}
ballast.view @v of @w [0] [2] [1] : tensor<2xi32>

// -----

ballast.parameter @t : tensor<?xf32> attributes {keys = []}
// expected-error @+1 {{needs a dense parameter of static shape, but @t holds 'tensor<?xf32>'}}
ballast.view @v of @t [0] [2] [1] : tensor<2xf32>

// -----

ballast.parameter @w : tensor<2x3xf32>
ballast.view @v of @w [0] [2] [1] : tensor<2xf32>
// expected-error @+1 {{needs a whole parameter, but @v is a view; name @w}}
ballast.tag @t covers [@v]

// -----

ballast.parameter @w : tensor<2x3xf32>
ballast.view @v of @w [0] [2] [1] : tensor<2xf32>
// expected-error @+1 {{needs a whole parameter, but @v is a view; name @w}}
ballast.view @u of @v [0] [1] [1] : tensor<1xf32>

// -----

#csr = #sparse_tensor.encoding<{map = (i, j) -> (i : dense, j : compressed)}>
func.func @f(%r: !ballast.ref<2x2xf32, #csr>) {
  // expected-error @+1 {{cannot view a sparse tensor; read it whole}}
  %0 = ballast.reshape %r : !ballast.ref<2x2xf32, #csr> to !ballast.ref<4xf32>
  return
}

// -----

// expected-error @+1 {{has the key [2,"a"] twice}}
ballast.parameter @t : tensor<?xf32> attributes {keys = [[2, "a"], 2, [2.0, "a"]]}

// -----

// expected-error @+1 {{has the key true; use integers of 64 bits}}
ballast.parameter @t : tensor<?xf32> attributes {keys = [true]}

// -----

// expected-error @+1 {{has the key 0x7FF8000000000000 : f64}}
ballast.parameter @t : tensor<?xf32> attributes {keys = [0x7FF8000000000000 : f64]}

// -----

// expected-error @+1 {{has the key "\FF"}}
ballast.parameter @t : tensor<?xf32> attributes {keys = ["\FF"]}

// -----

// expected-error @+1 {{just the first size is dynamic, not 'tensor<f32>'}}
ballast.parameter @t : tensor<f32> attributes {keys = []}

// -----

// expected-error @+1 {{just the first size is dynamic, not 'tensor<2x?xf32>'}}
ballast.parameter @t : tensor<2x?xf32> attributes {keys = [1, 2]}

// -----

// expected-error @+1 {{has 1 keys, but its initial value has 2 rows}}
ballast.parameter @t : tensor<?xf32> = dense<0.0> : tensor<2xf32> attributes {keys = [1]}

// -----

// expected-error @+1 {{needs a fill of 'tensor<f32>' or 'tensor<3xf32>', not 'tensor<2xf32>'}}
ballast.parameter @t : tensor<?x3xf32> attributes {keys = [], fill = dense<0.0> : tensor<2xf32>}

// -----

// expected-error @+1 {{has a fill, but no keys}}
ballast.parameter @t : tensor<?xf32> attributes {fill = dense<0.0> : tensor<f32>}

// -----

// expected-error @+1 {{with a name, layout, shape, axis and coalesced}}
ballast.parameter @t : tensor<?xf32> attributes {compound = {name = "w"}}

// -----

ballast.parameter @w : tensor<2x3xf32>
// expected-error @+1 {{names @w, which has no keys}}
%0 = ballast.lookup @w [1] : tensor<1xi64>

// -----

ballast.parameter @t : tensor<?xf32> attributes {keys = []}
// expected-error @+1 {{lists 2 keys, but gives 'tensor<?xi64>'}}
%0 = ballast.lookup @t [1, 2] : tensor<?xi64>

// -----

ballast.parameter @t : tensor<?xf32> attributes {keys = []}
// expected-error @+1 {{needs either an operand or a list of keys}}
%0 = "ballast.lookup"() {parameter = @t} : () -> tensor<1xi64>

// -----

ballast.parameter @t : tensor<?xf32> attributes {keys = []}
func.func @f(%keys: tensor<2xf32>) {
  // expected-error @+1 {{needs keys that are Nxi64, Nxf64, NxKxi64, NxLxui8 or NxLxi8, not 'tensor<2xf32>'}}
  %0 = ballast.lookup @t[%keys : tensor<2xf32>] : tensor<2xi64>
  return
}

// -----

ballast.parameter @t : tensor<?xf32> attributes {keys = []}
func.func @f(%keys: tensor<2xi64>) {
  // expected-error @+1 {{needs one row for each key}}
  %0 = ballast.lookup @t[%keys : tensor<2xi64>] : tensor<3xi64>
  return
}

// -----

ballast.parameter @t : tensor<?xf32> attributes {keys = []}
func.func @f(%rows: tensor<2xi64>) {
  // expected-error @+1 {{needs a static width for each key}}
  %0 = ballast.keys @t[%rows : tensor<2xi64>] : tensor<2x?xui8>
  return
}

// -----

ballast.parameter @t : tensor<?xf32> attributes {keys = []}
func.func @f(%rows: memref<1xi64, strided<[2]>>) {
  // expected-error @+1 {{needs dense keys and rows}}
  ballast.lookup_into @t [1], %rows : memref<1xi64, strided<[2]>>
  return
}
