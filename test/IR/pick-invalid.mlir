// RUN: ballast-opt %s -split-input-file -verify-diagnostics

func.func @uneven(%i: index) {
  // expected-error@+1 {{needs a list for each result, all of one length}}
  %a, %b = ballast.pick %i [[1, 2], [3]] : index, index
  return
}

// -----

ballast.parameter @w : tensor<4xf32>
func.func @otherType(%i: index) {
  // expected-error@+1 {{lists @w for a '!ballast.ref<2xf32>'}}
  %w = ballast.pick %i [[@w]] : !ballast.ref<2xf32>
  return
}

// -----

ballast.parameter @w : tensor<4xf32>
func.func @overlapping(%i: index) {
  // expected-error@+1 {{lists @w twice at position 0}}
  %a, %b = ballast.pick %i [[@w], [@w]] : !ballast.ref<4xf32>, !ballast.ref<4xf32>
  return
}
