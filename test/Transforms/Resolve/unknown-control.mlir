// RUN: ballast-opt %s --ballast-resolve-inplace --split-input-file --verify-diagnostics \
// RUN:   --allow-unregistered-dialect | FileCheck %s

// CHECK-LABEL: @unknownReturn
// CHECK-NEXT: ballast.inplace
func.func private @unknownReturn(%r: !ballast.ref<i32>, %x: tensor<i32>) {
  ballast.inplace %r = %x : tensor<i32>
  // expected-note @+1 {{here}}
  "my.return"() : () -> ()
}
func.func @caller(%x: tensor<i32>) {
  // expected-remark @+1 {{how control flows through 'my.return'}}
  %r = ballast.var %x : tensor<i32>
  call @unknownReturn(%r, %x) : (!ballast.ref<i32>, tensor<i32>) -> ()
  return
}

// -----

// CHECK-LABEL: @exitWithRegion
// CHECK: ballast.inplace
ballast.parameter @w : tensor<i32> = dense<5>
func.func @exitWithRegion(%x: tensor<i32>) {
  // expected-remark @+1 {{how control flows through 'my.finally'}}
  %w = ballast.get @w : !ballast.ref<i32>
  ballast.inplace %w = %x : tensor<i32>
  // expected-note @+1 {{here}}
  "my.finally"() ({ "my.yield"() : () -> () }) : () -> ()
}

// -----

func.func @branchTakesNoTensor(%x: tensor<i32>) -> tensor<i32> {
  // expected-remark @+1 {{how control flows through 'llvm.br'}}
  %r = ballast.var %x : tensor<i32>
  // expected-note @+1 {{here}}
  llvm.br ^next
^next:
  %value = ballast.read %r : tensor<i32>
  return %value : tensor<i32>
}

// -----

// expected-note @+1 {{here}}
ml_program.subgraph @useBeforeDefinition(%x: tensor<i32>) -> tensor<i32> {
  %value = ballast.read %r : tensor<i32>
  // expected-remark @+1 {{how control flows through 'ml_program.subgraph'}}
  %r = ballast.var %x : tensor<i32>
  ml_program.output %value : tensor<i32>
}

// -----

// CHECK-LABEL: @restoredLater
// CHECK: async.await
// CHECK-NEXT: ballast.read
ballast.parameter @w : tensor<i32> = dense<5>
ballast.tag @t
func.func @restoredLater() -> tensor<i32> {
  // expected-remark @+1 {{it may be written inside 'async.execute'}}
  %w = ballast.get @w : !ballast.ref<i32>
  // expected-note @+1 {{here}}
  %token = async.execute {
    ballast.restore @t
    async.yield
  }
  async.await %token : !async.token
  %value = ballast.read %w : tensor<i32>
  return %value : tensor<i32>
}

// -----

ballast.parameter @w : tensor<i32>
// expected-remark @+2 {{because it is used outside a function}}
// expected-note @+1 {{here}}
%w = ballast.get @w : !ballast.ref<i32>
