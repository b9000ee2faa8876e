// RUN: ballast-opt %s --ballast-record-parameters --split-input-file --verify-diagnostics

ballast.parameter @w : tensor<2x3xf32>
ballast.view @v of @w [0] [2] [1] : tensor<2xf32>
// expected-error @+1 {{"v" is a view, so its initial value belongs on its parameter}}
%0 = ballast.capture "v" {init = dense<0.0> : tensor<2xf32>} : !ballast.ref<2xf32>

// -----

ballast.parameter @w : tensor<2x3xf32>
ballast.view @v of @w [0] [2] [1] : tensor<2xf32>
%0 = ballast.capture "u" {id = 1} : !ballast.ref<2xf32>
// expected-error @+1 {{"v" is a view, and cannot be tied to "u" by an id}}
%1 = ballast.capture "v" {id = 1} : !ballast.ref<2xf32>

// -----

ballast.parameter @w : tensor<2x3xf32> attributes {aliases = ["v"]}
// expected-error @+1 {{view "v" has the name of an alias of @w}}
ballast.view @v of @w [0] [2] [1] : tensor<2xf32>

// -----

%0 = ballast.capture "w" : !ballast.ref<2xf32>
// expected-error @+1 {{is out of bounds in the 2 elements of @w}}
ballast.view @v of @w [1] [2] [1] : tensor<2xf32>

// -----

ballast.parameter @w : tensor<2x3xf32>
ballast.view @v of @w [0] [2] [1] : tensor<2xf32>
ballast.tag @t covers []
// expected-error @+1 {{of @w, which tag @t does not cover}}
%0 = ballast.peek @t, @v : tensor<2xf32>
