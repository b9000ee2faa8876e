// RUN: ballast-opt %s --split-input-file --verify-diagnostics

// expected-error @+1 {{is on "tape"; choose "host", "device" or "disk"}}
ballast.tag @t on "tape"

// -----

ballast.parameter @w : tensor<2xf32>
ballast.tag @t verify_only
func.func @f() {
  // expected-error @+1 {{skips parameters of @t, which keeps only hashes}}
  ballast.restore @t skipping [@w]
  return
}

// -----

ballast.parameter @w : tensor<2xf32>
ballast.tag @t covers []
func.func @f() {
  // expected-error @+1 {{skips @w, which is no parameter that @t covers}}
  ballast.restore @t skipping [@w]
  return
}

// -----

ballast.tag @t
func.func @f() {
  // expected-error @+1 {{skips @f, which is no parameter that @t covers}}
  ballast.restore @t skipping [@f]
  return
}

// -----

func.func @f() {
  // expected-error @+1 {{names @t, which no 'ballast.tag' declares}}
  ballast.await backup @t
  return
}

// -----

// expected-error @+1 {{holds @w, which is no parameter of static shape}}
ballast.bucket [@w]

// -----

ballast.parameter @w : tensor<?xf32>
// expected-error @+1 {{holds @w, which is no parameter of static shape}}
ballast.bucket [@w]

// -----

ballast.parameter @a : tensor<2xf32>
ballast.parameter @b : tensor<2xi32>
// expected-error @+1 {{holds @b of 'i32' after parameters of 'f32'}}
ballast.bucket [@a, @b]

// -----

func.func @f() {
  // expected-error @+1 {{expects parent op 'builtin.module'}}
  ballast.bucket []
  return
}

// -----

func.func @f(%x: tensor<2xf32>) {
  // expected-error @+1 {{operand #0 must be reference to mutable storage}}
  %has = "ballast.has_value"(%x) : (tensor<2xf32>) -> i1
  return
}

// -----

func.func @f(%r: !ballast.ref<2xf32>, %x: tensor<2xf32>) {
  // expected-error @+1 {{operand #1 must be strided memref}}
  "ballast.mark_written"(%r, %x) : (!ballast.ref<2xf32>, tensor<2xf32>) -> ()
  return
}
