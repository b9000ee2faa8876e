// RUN: ballast-opt %s --split-input-file --verify-diagnostics

// expected-error @+1 {{a reference cannot hold elements of type '!ballast.ref<2xf32>'}}
func.func private @nested(!ballast.ref<2x!ballast.ref<2xf32>>)

// -----

// expected-error @+1 {{a reference cannot hold elements of type 'tensor<2xf32>'}}
func.func private @tensors(!ballast.ref<2xtensor<2xf32>>)

// -----

// expected-error @+1 {{has an empty name}}
ballast.parameter @"" : tensor<2xf32>

// -----

// expected-error @+1 {{has an empty name}}
ballast.parameter @w : tensor<2xf32> attributes {aliases = [""]}

// -----

// expected-error @+1 {{has an empty name}}
ballast.tag @""

// -----

// expected-error @+1 {{has an empty name}}
%r = ballast.capture "" : !ballast.ref<2xf32>

// -----

// expected-error @+1 {{has to be public, as its state outlives calls}}
ballast.parameter @w : tensor<2xf32> attributes {sym_visibility = "private"}

// -----

// expected-error @+1 {{has to be public, as its state outlives calls}}
ballast.tag @t attributes {sym_visibility = "private"}

// -----

// expected-error @+1 {{has the name "w" twice}}
ballast.parameter @w : tensor<2xf32> attributes {aliases = ["v", "w"]}

// -----

// expected-error @+1 {{holds 'tensor<2xf32>', but its initial value is 'tensor<3xf32>'}}
"ballast.parameter"() <{sym_name = "w", type = tensor<2xf32>,
                        init = dense<0.0> : tensor<3xf32>}> : () -> ()

// -----

// expected-error @+1 {{holds 'tensor<?x2xf32>', but its initial value is 'tensor<2x3xf32>'}}
ballast.parameter @w : tensor<?x2xf32> = dense<0.0> : tensor<2x3xf32>

// -----

// expected-error @+1 {{holds 'tensor<?xf32>', but its initial value is 'tensor<2xi32>'}}
%r = ballast.capture "w" {init = dense<0> : tensor<2xi32>} : !ballast.ref<?xf32>

// -----

// expected-error @+1 {{holds 'tensor<?xf32>', but its initial value is 'vector<2xf32>'}}
%r = ballast.capture "w" {init = dense<0.0> : vector<2xf32>} : !ballast.ref<?xf32>

// -----

ballast.parameter @w : tensor<2xf32>
// expected-error @+1 {{covers @w twice}}
ballast.tag @t covers [@w, @w]

// -----

// expected-error @+1 {{names @w, which no 'ballast.parameter' declares}}
ballast.tag @t covers [@w]

// -----

ballast.tag @t
// expected-error @+1 {{names @t, which no 'ballast.parameter' declares}}
%r = ballast.get @t : !ballast.ref<2xf32>

// -----

// expected-note @+1 {{declared here}}
ballast.parameter @w : tensor<2xf32>
// expected-error @+1 {{uses @w as 'tensor<?xf32>', but it holds 'tensor<2xf32>'}}
%r = ballast.get @w : !ballast.ref<?xf32>

// -----

// expected-note @+1 {{declared here}}
ballast.parameter @w : tensor<2xf32>
ballast.tag @t
// expected-error @+1 {{uses @w as 'tensor<3xf32>', but it holds 'tensor<2xf32>'}}
%t = ballast.peek @t, @w : tensor<3xf32>

// -----

// expected-note @+1 {{declared here}}
ballast.parameter @w : tensor<2xf32>
ballast.tag @t
%buffer = memref.alloc() : memref<3xf32>
// expected-error @+1 {{uses @w as 'memref<3xf32>', but it holds 'tensor<2xf32>'}}
ballast.peek_into @t, @w, %buffer : memref<3xf32>

// -----

ballast.parameter @w : tensor<2xf32>
ballast.tag @t covers []
// expected-error @+1 {{of @w, which tag @t does not cover}}
%t = ballast.peek @t, @w : tensor<2xf32>

// -----

// expected-error @+1 {{names @t, which no 'ballast.tag' declares}}
ballast.backup @t

// -----

// expected-error @+1 {{names @t, which no 'ballast.tag' declares}}
ballast.restore @t

// -----

// expected-error @+1 {{names @t, which no 'ballast.tag' declares}}
%b = ballast.has_backup @t

// -----

// expected-error @+1 {{names @t, which no 'ballast.tag' declares}}
ballast.drop @t

// -----

ballast.parameter @w : tensor<2xf32>
// expected-error @+1 {{names @w, which no 'ballast.tag' declares}}
%t = ballast.peek @w, @w : tensor<2xf32>

// -----

ballast.tag @t
// expected-error @+1 {{names @source, which no 'ballast.tag' declares}}
ballast.copy @source to @t

// -----

ballast.tag @t
// expected-error @+1 {{names @target, which no 'ballast.tag' declares}}
ballast.copy @t to @target

// -----

ballast.tag @hashes verify_only
ballast.tag @data
// expected-error @+1 {{from @hashes, which keeps only hashes, to @data, which keeps data}}
ballast.copy @hashes to @data

// -----

ballast.parameter @v : tensor<2xf32>
ballast.parameter @w : tensor<2xf32>
ballast.tag @some covers [@v]
ballast.tag @all
// expected-error @+1 {{from @some to @all, which also covers @w; the source has to cover all of the target}}
ballast.copy @some to @all
