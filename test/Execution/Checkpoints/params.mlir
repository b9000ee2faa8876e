// DEFINE: %{tensors} = %python %S/../Inputs/tensors.py
// DEFINE: %{run} = ballast-run %s --params %t.in

// A file may use an alias and fixes dynamic sizes. Saving over it uses the canonical name, and
// includes what only had an initial value.
// RUN: %{tensors} %t.in head=[1,2,3]
// RUN: %{run} --save %t.in
// RUN: %{run} --save %t.in --reference
// RUN: %{run} --save %t.in %on_double
// RUN: %{tensors} %t.in | FileCheck %s --check-prefix=SAVED
// SAVED: bias [7.0]
// SAVED-NEXT: embed [8.0, 16.0, 24.0]
// SAVED-NOT: head

// A file overrides an initial value, and may hold both names of a parameter, and more.
// RUN: %{tensors} %t.in head=[1] embed=[1] bias=[5] extra=[0]
// RUN: %{run} 2>&1 | FileCheck %s --check-prefix=LOADED
// LOADED: warning: {{.*}} has other names than the program:
// LOADED-NEXT: unexpected: 'extra'
// LOADED-NEXT: result 0: F32[1] = [5.0]

// RUN: %{tensors} %t.in head=[1] embed=[2]
// RUN: not %{run} 2>&1 | FileCheck %s --check-prefix=TIED
// TIED: error: {{.*}} 'embed' and 'head' are one parameter, but have different values

// RUN: %{tensors} %t.in bias=[1,2]
// RUN: not %{run} 2>&1 | FileCheck %s --check-prefix=SHAPE
// SHAPE: error: cannot load {{.*}}: it does not fit the parameters:
// SHAPE-NEXT: mismatched: 'bias' is F32 [2], but the parameter is F32 [1]

// RUN: not ballast-run %s --params %s 2>&1 | FileCheck %s --check-prefix=FORMAT
// FORMAT: error: {{.*}}params.mlir

// Neither a failed call nor a parameter with no value leaves a file.
// RUN: rm -f %t.out
// RUN: not ballast-run %s --save %t.out
// RUN: not ballast-run %s --entry idle --save %t.out 2>&1 | FileCheck %s --check-prefix=UNSET
// RUN: not test -e %t.out
// UNSET: error: cannot save to {{.*}} parameter 'embed' has no value

ballast.parameter @bias : tensor<1xf32> = dense<7.0>
ballast.parameter @embed : tensor<?xf32> attributes {aliases = ["head"]}

func.func @main() -> !ballast.ref<1xf32> {
  %embed = ballast.get @embed : !ballast.ref<?xf32>
  %old = ballast.read %embed : tensor<?xf32>
  %new = arith.addf %old, %old : tensor<?xf32>
  ballast.inplace %embed = %new : tensor<?xf32>
  %bias = ballast.get @bias : !ballast.ref<1xf32>
  return %bias : !ballast.ref<1xf32>
}

func.func @idle() {
  return
}
