// RUN: ballast-opt %s --ballast-bufferize --verify-diagnostics -o /dev/null

ballast.parameter @w : tensor<2x2xf32> = dense<[[1.0, 2.0], [3.0, 4.0]]>

// A product cannot overwrite its own factor.
// RUN: ballast-run %s --json --count-copies --entry squared \
// RUN:   | FileCheck %s --check-prefixes=SQUARED,SQUARED-BYTES
// RUN: ballast-run %s --json --reference --entry squared | FileCheck %s --check-prefix=SQUARED
// RUN: ballast-run %s --json %on_double --entry squared | FileCheck %s --check-prefix=SQUARED
// SQUARED: "results":[22.0],"stats"
// SQUARED-BYTES: "copied_bytes":16}
func.func @squared() -> f32 {
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0.0 : f32
  %w = ballast.get @w : !ballast.ref<2x2xf32>
  %old = ballast.read %w : tensor<2x2xf32>
  %empty = tensor.empty() : tensor<2x2xf32>
  %zeros = linalg.fill ins(%zero : f32) outs(%empty : tensor<2x2xf32>) -> tensor<2x2xf32>
  // expected-note @below {{the use that conflicts with it is here}}
  %new = linalg.matmul ins(%old, %old : tensor<2x2xf32>, tensor<2x2xf32>)
      outs(%zeros : tensor<2x2xf32>) -> tensor<2x2xf32>
  // expected-remark @below {{the new value of parameter @w, a 'tensor<2x2xf32>', is computed aside and copied, because the write would change elements that are still to be read}}
  ballast.inplace %w = %new : tensor<2x2xf32>
  %last = tensor.extract %new[%c1, %c1] : tensor<2x2xf32>
  return %last : f32
}

// The backup comes between the computation and the write, and has to see the old value.
ballast.tag @t

// RUN: ballast-run %s --json --entry saved | FileCheck %s --check-prefix=SAVED
// RUN: ballast-run %s --json --reference --entry saved | FileCheck %s --check-prefix=SAVED
// RUN: ballast-run %s --json %on_double --entry saved | FileCheck %s --check-prefix=SAVED
// SAVED: "results":[4.0],"stats"
func.func @saved() -> f32 {
  %c1 = arith.constant 1 : index
  %w = ballast.get @w : !ballast.ref<2x2xf32>
  %old = ballast.read %w : tensor<2x2xf32>
  %new = arith.addf %old, %old : tensor<2x2xf32>
  // expected-note @below {{the use that conflicts with it is here}}
  ballast.backup @t
  // expected-remark @below {{is computed aside and copied, because that storage may be in use meanwhile}}
  ballast.inplace %w = %new : tensor<2x2xf32>
  // expected-remark @below {{a 'tensor<2x2xf32>' is copied, because the op is one that copies}}
  %kept = ballast.peek @t, @w : tensor<2x2xf32>
  %last = tensor.extract %kept[%c1, %c1] : tensor<2x2xf32>
  return %last : f32
}
