// RUN: ballast-opt %s --ballast-resolve-inplace --split-input-file --verify-diagnostics \
// RUN:   | FileCheck %s

// Only the root that escapes stays.
// CHECK-LABEL: @passed
// CHECK-NEXT: ballast.var %arg0
// CHECK-NOT: ballast.var
// CHECK: return %arg0
func.func private @take(!ballast.ref<2xf32>)
func.func @passed(%x: tensor<2xf32>) -> tensor<2xf32> {
  // expected-remark @+1 {{variable stays in memory, because a reference to it is passed to 'func.call'}}
  %r = ballast.var %x : tensor<2xf32>
  %other = ballast.var %x : tensor<2xf32>
  %view = ballast.slice %r[1] [2] [-1] : !ballast.ref<2xf32> to !ballast.ref<2xf32>
  // expected-note @+1 {{here}}
  call @take(%view) : (!ballast.ref<2xf32>) -> ()
  %value = ballast.read %other : tensor<2xf32>
  return %value : tensor<2xf32>
}

// -----

// expected-remark @+1 {{argument stays in memory, because a reference to it is passed to 'func.return'}}
func.func @returned(%r: !ballast.ref<2xf32>) -> !ballast.ref<2xf32> {
  // expected-note @+1 {{here}}
  return %r : !ballast.ref<2xf32>
}

// -----

ballast.parameter @w : tensor<2xf32>
func.func @blocks(%x: tensor<2xf32>) {
  // expected-remark @+1 {{parameter @w stays in memory, because it lives across the blocks of a region}}
  %w = ballast.get @w : !ballast.ref<2xf32>
  // expected-note @+1 {{here}}
  cf.br ^next
^next:
  ballast.inplace %w = %x : tensor<2xf32>
  return
}

// -----

func.func @region(%x: tensor<2xf32>) {
  // expected-remark @+1 {{variable stays in memory, because it is used inside 'scf.execute_region'}}
  %r = ballast.var %x : tensor<2xf32>
  // expected-note @+1 {{here}}
  scf.execute_region {
    ballast.inplace %r = %x : tensor<2xf32>
    scf.yield
  }
  return
}

// -----

ballast.parameter @w : tensor<2xf32>
// expected-note @+1 {{here}}
func.func private @find() -> !ballast.ref<2xf32>
func.func @external(%x: tensor<2xf32>) {
  // expected-remark @+1 {{parameter @w stays in memory, because an external function may return a reference to it}}
  %w = ballast.get @w : !ballast.ref<2xf32>
  ballast.inplace %w = %x : tensor<2xf32>
  return
}

// -----

func.func @unrecorded() {
  // expected-error @+1 {{capture of "w" is not recorded; run 'ballast-record-parameters' first}}
  %w = ballast.capture "w" : !ballast.ref<2xf32>
  return
}

// -----

ml_program.global private mutable @w : tensor<2xf32>
func.func @unimported() {
  // expected-error @+1 {{no 'ballast.parameter' declares @w; declare it, or run 'ballast-record-parameters' first}}
  %w = ballast.get @w : !ballast.ref<2xf32>
  return
}
