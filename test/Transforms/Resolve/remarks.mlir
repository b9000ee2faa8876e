// RUN: ballast-opt %s --ballast-resolve-inplace --split-input-file --verify-diagnostics \
// RUN:   --allow-unregistered-dialect | FileCheck %s

// Only the root that escapes stays.
// CHECK-LABEL: @passed
// CHECK-NEXT: ballast.var %arg0
// CHECK-NOT: ballast.var
// CHECK: return %arg0
func.func private @take(!ballast.ref<2xf32>)
func.func @passed(%x: tensor<2xf32>) -> tensor<2xf32> {
  // expected-remark @+1 {{variable stays in memory, because code outside the module may get a}}
  %r = ballast.var %x : tensor<2xf32>
  %other = ballast.var %x : tensor<2xf32>
  %view = ballast.slice %r[1] [2] [-1] : !ballast.ref<2xf32> to !ballast.ref<2xf32>
  // expected-note @+1 {{here}}
  call @take(%view) : (!ballast.ref<2xf32>) -> ()
  %value = ballast.read %other : tensor<2xf32>
  return %value : tensor<2xf32>
}

// -----

// expected-remark @+2 {{argument stays in memory, because code outside the module may get a}}
// expected-note @+1 {{here}}
func.func @returned(%r: !ballast.ref<2xf32>) -> !ballast.ref<2xf32> {
  return %r : !ballast.ref<2xf32>
}

// -----

func.func @unknownOp(%x: tensor<2xf32>) {
  // expected-remark @+1 {{stays in memory, because a reference to it is passed to 'my.op'}}
  %r = ballast.var %x : tensor<2xf32>
  // expected-note @+1 {{here}}
  "my.op"(%r) : (!ballast.ref<2xf32>) -> ()
  return
}

// -----

func.func @unknownBranch(%x: tensor<2xf32>) {
  // expected-remark @+1 {{because it is not known how control flows through 'my.jump'}}
  %r = ballast.var %x : tensor<2xf32>
  // expected-note @+1 {{here}}
  "my.jump"()[^next] : () -> ()
^next:
  ballast.inplace %r = %x : tensor<2xf32>
  return
}

// -----

// The region may run after a later write, so even a read is an obstacle.
func.func @unknownRegion(%x: tensor<2xf32>) {
  // expected-remark @+1 {{because it is not known how control flows through 'my.later'}}
  %r = ballast.var %x : tensor<2xf32>
  // expected-note @+1 {{here}}
  "my.later"() ({
    %value = ballast.read %r : tensor<2xf32>
    "my.print"(%value) : (tensor<2xf32>) -> ()
  }) : () -> ()
  return
}

// -----

func.func @writtenInside(%x: tensor<2xf32>) {
  // expected-remark @+1 {{it may be written inside 'scf.forall', which cannot carry values}}
  %r = ballast.var %x : tensor<2xf32>
  // expected-note @+1 {{here}}
  scf.forall (%i) in (1) {
    ballast.inplace %r = %x : tensor<2xf32>
  }
  return
}

// -----

// expected-note @+1 {{here}}
func.func private @choose(%c: i1, %r: !ballast.ref<2xf32>, %x: tensor<2xf32>) {
  // expected-remark @+1 {{because a reference names either it or storage that stays there}}
  %local = ballast.var %x : tensor<2xf32>
  %chosen = arith.select %c, %r, %local : !ballast.ref<2xf32>
  ballast.inplace %chosen = %x : tensor<2xf32>
  return
}
func.func @sharesChoice(%c: i1, %x: tensor<2xf32>) {
  // expected-remark @+1 {{variable stays in memory}}
  %r = ballast.var %x : tensor<2xf32>
  // expected-note @+1 {{here}}
  "my.op"(%r) : (!ballast.ref<2xf32>) -> ()
  call @choose(%c, %r, %x) : (i1, !ballast.ref<2xf32>, tensor<2xf32>) -> ()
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
