// RUN: ballast-opt %s --ballast-parameters-to-arguments --split-input-file --verify-diagnostics \
// RUN:   | FileCheck %s

// CHECK: ballast.parameter @covered
// CHECK-NEXT: ballast.tag
// expected-remark @+1 {{@covered stays a parameter, because a tag covers it}}
ballast.parameter @covered : tensor<2xf32>
ballast.parameter @free : tensor<2xf32>
// expected-note @+1 {{here}}
ballast.tag @t covers [@covered]

// -----

// expected-remark @+1 {{@w stays a parameter, because it is used outside the body of a 'func.func'}}
ballast.parameter @w : tensor<2xf32>
// expected-note @+1 {{here}}
%w = ballast.get @w : !ballast.ref<2xf32>

// -----

// expected-remark @+1 {{@w stays a parameter, because a function that uses it is not called directly}}
ballast.parameter @w : tensor<2xf32>
func.func private @load() -> tensor<2xf32> {
  %w = ballast.get @w : !ballast.ref<2xf32>
  %value = ballast.read %w : tensor<2xf32>
  return %value : tensor<2xf32>
}
func.func @address() -> (() -> tensor<2xf32>) {
  // expected-note @+1 {{here}}
  %f = func.constant @load : () -> tensor<2xf32>
  return %f : () -> tensor<2xf32>
}

// -----

// expected-remark @+1 {{@w stays a parameter, because functions may reach it other than by name}}
ballast.parameter @w : tensor<2xf32>
func.func @leak() -> !ballast.ref<2xf32> {
  %w = ballast.get @w : !ballast.ref<2xf32>
  // expected-note @+1 {{here}}
  return %w : !ballast.ref<2xf32>
}
