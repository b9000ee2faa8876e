// RUN: ballast-opt %s --ballast-structure-control-flow \
// RUN:   | FileCheck %s --implicit-check-not=cf.br --implicit-check-not=affine \
// RUN:       --implicit-check-not=cf.cond_br --implicit-check-not=execute_region

// RUN: ballast-run %s --json --entry loop --input [1,2] --input 3 \
// RUN:   | FileCheck %s --check-prefix=LOOP
// RUN: ballast-run %s --json --reference --entry loop --input [1,2] --input 3 \
// RUN:   | FileCheck %s --check-prefix=LOOP
// LOOP{LITERAL}: "results":[[8.0, 16.0]],"stats"
// CHECK-LABEL: @loop
// CHECK: scf.while
func.func @loop(%x: tensor<?xf32>, %n: index) -> tensor<?xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  cf.br ^test(%x, %n : tensor<?xf32>, index)
^test(%value: tensor<?xf32>, %left: index):
  %done = arith.cmpi eq, %left, %c0 : index
  cf.cond_br %done, ^exit, ^body
^body:
  %twice = arith.addf %value, %value : tensor<?xf32>
  %fewer = arith.subi %left, %c1 : index
  cf.br ^test(%twice, %fewer : tensor<?xf32>, index)
^unreachable:
  cf.br ^exit
^exit:
  return %value : tensor<?xf32>
}

// RUN: ballast-run %s --json --entry yields --input false --input [3] \
// RUN:   | FileCheck %s --check-prefix=YIELDS
// RUN: ballast-run %s --json --reference --entry yields --input false --input [3] \
// RUN:   | FileCheck %s --check-prefix=YIELDS
// YIELDS{LITERAL}: "results":[[9.0]],"stats"
// CHECK-LABEL: @yields
// CHECK: scf.if
func.func @yields(%c: i1, %x: tensor<1xf32>) -> tensor<1xf32> {
  %y = scf.execute_region -> tensor<1xf32> {
    cf.cond_br %c, ^same, ^square
  ^same:
    scf.yield %x : tensor<1xf32>
  ^square:
    %square = arith.mulf %x, %x : tensor<1xf32>
    scf.yield %square : tensor<1xf32>
  }
  return %y : tensor<1xf32>
}

// RUN: ballast-run %s --json --entry returns --input 7 --input [3] \
// RUN:   | FileCheck %s --check-prefix=SWITCH
// RUN: ballast-run %s --json --reference --entry returns --input 7 --input [3] \
// RUN:   | FileCheck %s --check-prefix=SWITCH
// SWITCH{LITERAL}: "results":[[6.0]],"stats"
// CHECK-LABEL: @returns
// CHECK: scf.index_switch
func.func @returns(%case: i32, %r: !ballast.ref<1xf32>) -> tensor<1xf32> {
  %old = ballast.read %r : tensor<1xf32>
  cf.switch %case : i32, [default: ^same, 7: ^double, 9: ^same]
^same:
  return %old : tensor<1xf32>
^double:
  %twice = arith.addf %old, %old : tensor<1xf32>
  ballast.inplace %r = %twice : tensor<1xf32>
  %new = ballast.read %r : tensor<1xf32>
  return %new : tensor<1xf32>
}

// RUN: ballast-run %s --json --entry negativeCase --input=-1 | FileCheck %s --check-prefix=NEGATIVE
// RUN: ballast-run %s --json --reference --entry negativeCase --input=-1 \
// RUN:   | FileCheck %s --check-prefix=NEGATIVE
// NEGATIVE: "results":[1],"stats"
// CHECK-LABEL: @negativeCase
func.func @negativeCase(%case: i32) -> i32 {
  cf.switch %case : i32, [default: ^other, -1: ^found]
^other:
  %zero = arith.constant 0 : i32
  return %zero : i32
^found:
  %one = arith.constant 1 : i32
  return %one : i32
}

// RUN: ballast-run %s --json --entry counted --input [1] | FileCheck %s --check-prefix=COUNTED
// RUN: ballast-run %s --json --reference --entry counted --input [1] \
// RUN:   | FileCheck %s --check-prefix=COUNTED
// COUNTED{LITERAL}: "results":[[16.0]],"stats"
// CHECK-LABEL: @counted
// CHECK: scf.for
func.func @counted(%r: !ballast.ref<1xf32>) -> tensor<1xf32> {
  affine.for %i = 0 to 4 {
    %old = ballast.read %r : tensor<1xf32>
    %twice = arith.addf %old, %old : tensor<1xf32>
    ballast.inplace %r = %twice : tensor<1xf32>
  }
  %now = ballast.read %r : tensor<1xf32>
  return %now : tensor<1xf32>
}

// A tensor that both goes round and leaves stays one value, so it needs no copy.
// RUN: ballast-opt %s --ballast-structure-control-flow --ballast-bufferize \
// RUN:   | FileCheck %s --check-prefix=ONE
// ONE-LABEL: @roundAndOut
// ONE: scf.while
// ONE-NOT: memref.copy
// ONE: return
func.func @roundAndOut(%x: f32, %i: index, %c: i1) -> f32 {
  %first = tensor.splat %x : tensor<4xf32>
  cf.br ^again(%first : tensor<4xf32>)
^again(%t: tensor<4xf32>):
  %u = tensor.insert %x into %t[%i] : tensor<4xf32>
  cf.cond_br %c, ^again(%u : tensor<4xf32>), ^out(%u : tensor<4xf32>)
^out(%last: tensor<4xf32>):
  %element = tensor.extract %last[%i] : tensor<4xf32>
  return %element : f32
}
