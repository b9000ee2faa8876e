// RUN: ballast-opt %s --ballast-record-parameters --split-input-file --verify-diagnostics

// expected-note @+1 {{the other is here}}
%0 = ballast.capture "w" : !ballast.ref<2xf32>
// expected-error @+1 {{parameter "w" has two types: tensor<3xf32> and tensor<2xf32>}}
%1 = ballast.capture "w" : !ballast.ref<3xf32>

// -----

// expected-note @+1 {{the other is here}}
%0 = ballast.capture "a" {id = 1, init = dense<1.0> : tensor<2xf32>} : !ballast.ref<2xf32>
// expected-error @+1 {{"b" and "a" are one parameter, but have two initial values}}
%1 = ballast.capture "b" {id = 1, init = dense<2.0> : tensor<2xf32>} : !ballast.ref<2xf32>

// -----

// expected-error @+1 {{parameter "w" has two values of 'trainable': true and false}}
ballast.parameter @w : tensor<2xf32> attributes {trainable = true}
// expected-note @+1 {{the other is here}}
%0 = ballast.capture "w" {trainable = false} : !ballast.ref<2xf32>

// -----

// expected-note @+1 {{the other is here}}
%0 = ballast.capture "w" {sharding = "rows"} : !ballast.ref<2xf32>
// expected-error @+1 {{parameter "w" has two shardings: "columns" and "rows"}}
%1 = ballast.capture "w" {sharding = "columns"} : !ballast.ref<2xf32>

// -----

// expected-note @+1 {{the other is here}}
ballast.parameter @a : tensor<2xf32> attributes {aliases = ["shared"]}
// expected-error @+1 {{"b" and "a" are one parameter, but have two declarations}}
ballast.parameter @b : tensor<2xf32> attributes {aliases = ["shared"]}

// -----

// expected-note @+1 {{the other is here}}
func.func @main() {
  // expected-error @+1 {{parameter "main" has the name of a 'func.func'; rename one of them}}
  %0 = ballast.capture "main" : !ballast.ref<2xf32>
  return
}

// -----

// What the verifier put off is checked once the parameters are known.
// expected-error @+1 {{names @typo, which no 'ballast.parameter' declares}}
ballast.tag @t covers [@typo]
%0 = ballast.capture "w" : !ballast.ref<2xf32>

// -----

// expected-note @+1 {{declared here}}
%0 = ballast.capture "w" : !ballast.ref<2xf32>
// expected-error @+1 {{uses @w as 'tensor<3xf32>', but it holds 'tensor<2xf32>'}}
%1 = ballast.get @w : !ballast.ref<3xf32>

// -----

ballast.tag @none covers []
ballast.tag @all
%0 = ballast.capture "w" : !ballast.ref<2xf32>
// expected-error @+1 {{from @none to @all, which also covers @w}}
ballast.copy @none to @all

// -----

shard.grid @line(shape = 2)
// expected-note @+1 {{the other is here}}
%0 = ballast.capture "a" {id = 1, sharding = #ballast.sharding<@line, [split(0)]>} : !ballast.ref<2xf32>
// expected-error @+1 {{two shardings: #ballast.sharding<@line, [partial]> and #ballast.sharding<@line, [split(0)]>}}
%1 = ballast.capture "b" {id = 1, sharding = #ballast.sharding<@line, [partial]>} : !ballast.ref<2xf32>
