// An append moves its own row, however long the cache is.
// RUN: ballast-opt %s --ballast-bufferize --verify-diagnostics \
// RUN:   | FileCheck %s --implicit-check-not=alloc
// CHECK: ballast.buffer

ballast.parameter @cache : tensor<1000x2xf32> = dense<0.0>

// RUN: ballast-run %s --json --count-copies --entry static --input 999 --input [3,4] \
// RUN:   | FileCheck %s --check-prefixes=STATIC,STATIC-BYTES
// RUN: ballast-run %s --json --reference --entry static --input 999 --input [3,4] \
// RUN:   | FileCheck %s --check-prefix=STATIC
// RUN: ballast-run %s --json %on_double --entry static --input 999 --input [3,4] \
// RUN:   | FileCheck %s --check-prefix=STATIC
// STATIC: "results":[4.0],"stats"
// STATIC-BYTES: "copied_bytes":8}
func.func @static(%i: index, %key: tensor<2xf32>) -> f32 {
  %c1 = arith.constant 1 : index
  %cache = ballast.get @cache : !ballast.ref<1000x2xf32>
  %row = ballast.slice %cache[%i, 0] [1, 2] [1, 1]
      : !ballast.ref<1000x2xf32> to !ballast.ref<2xf32>
  // expected-remark @below {{a 'tensor<2xf32>' is copied into parameter @cache, because the program puts it there}}
  ballast.inplace %row = %key : tensor<2xf32>
  %all = ballast.read %cache : tensor<1000x2xf32>
  %last = tensor.extract %all[%i, %c1] : tensor<1000x2xf32>
  return %last : f32
}

// RUN: ballast-run %s --json --count-copies --entry dynamic --input [[1,2],[0,0],[0,0]] --input 1 --input [3,4] \
// RUN:   | FileCheck %s --check-prefixes=DYNAMIC,DYNAMIC-BYTES
// RUN: ballast-run %s --json --reference --entry dynamic --input [[1,2],[0,0],[0,0]] --input 1 --input [3,4] \
// RUN:   | FileCheck %s --check-prefix=DYNAMIC
// RUN: ballast-run %s --json %on_double --entry dynamic --input [[1,2],[0,0],[0,0]] --input 1 --input [3,4] \
// RUN:   | FileCheck %s --check-prefix=DYNAMIC
// DYNAMIC: "results":[4.0],"stats"
// DYNAMIC-BYTES: "copied_bytes":8}
func.func @dynamic(%cache: !ballast.ref<?x2xf32>, %i: index, %key: tensor<2xf32>) -> f32 {
  %c1 = arith.constant 1 : index
  %row = ballast.slice %cache[%i, 0] [1, 2] [1, 1] : !ballast.ref<?x2xf32> to !ballast.ref<2xf32>
  // expected-remark @below {{a 'tensor<2xf32>' is copied into a reference, because the program puts it there}}
  ballast.inplace %row = %key : tensor<2xf32>
  %all = ballast.read %cache : tensor<?x2xf32>
  %last = tensor.extract %all[%i, %c1] : tensor<?x2xf32>
  return %last : f32
}

// RUN: ballast-run %s --json --count-copies --entry inserted --input 999 --input [3,4] \
// RUN:   | FileCheck %s --check-prefixes=INSERTED,INSERTED-BYTES
// RUN: ballast-run %s --json --reference --entry inserted --input 999 --input [3,4] \
// RUN:   | FileCheck %s --check-prefix=INSERTED
// RUN: ballast-run %s --json %on_double --entry inserted --input 999 --input [3,4] \
// RUN:   | FileCheck %s --check-prefix=INSERTED
// INSERTED: "results":[4.0],"stats"
// INSERTED-BYTES: "copied_bytes":8}
func.func @inserted(%i: index, %key: tensor<2xf32>) -> f32 {
  %c1 = arith.constant 1 : index
  %cache = ballast.get @cache : !ballast.ref<1000x2xf32>
  %old = ballast.read %cache : tensor<1000x2xf32>
  // expected-remark @below {{a 'tensor<2xf32>' is copied into parameter @cache, because the program puts it there}}
  %new = tensor.insert_slice %key into %old[%i, 0] [1, 2] [1, 1]
      : tensor<2xf32> into tensor<1000x2xf32>
  %last = tensor.extract %new[%i, %c1] : tensor<1000x2xf32>
  ballast.inplace %cache = %new : tensor<1000x2xf32>
  return %last : f32
}

// Each row is the one before plus the key, and is computed where it is going.
// RUN: ballast-run %s --json --count-copies --entry loop --input 5 --input [3,4] \
// RUN:   | FileCheck %s --check-prefixes=LOOP,LOOP-BYTES
// RUN: ballast-run %s --json --reference --entry loop --input 5 --input [3,4] \
// RUN:   | FileCheck %s --check-prefix=LOOP
// RUN: ballast-run %s --json %on_double --entry loop --input 5 --input [3,4] \
// RUN:   | FileCheck %s --check-prefix=LOOP
// LOOP: "results":[20.0],"stats"
// LOOP-BYTES: "copied_bytes":0}
func.func @loop(%count: index, %key: tensor<2xf32>) -> f32 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0.0 : f32
  %cache = ballast.get @cache : !ballast.ref<1000x2xf32>
  %last = scf.for %i = %c0 to %count step %c1 iter_args(%previous = %zero) -> f32 {
    %row = ballast.slice %cache[%i, 0] [1, 2] [1, 1]
        : !ballast.ref<1000x2xf32> to !ballast.ref<2xf32>
    %context = tensor.splat %previous : tensor<2xf32>
    %new = arith.addf %context, %key : tensor<2xf32>
    ballast.inplace %row = %new : tensor<2xf32>
    %all = ballast.read %cache : tensor<1000x2xf32>
    %element = tensor.extract %all[%i, %c1] : tensor<1000x2xf32>
    scf.yield %element : f32
  }
  return %last : f32
}

func.func private @append(%cache: !ballast.ref<1000x2xf32>, %i: index, %key: tensor<2xf32>) {
  %row = ballast.slice %cache[%i, 0] [1, 2] [1, 1]
      : !ballast.ref<1000x2xf32> to !ballast.ref<2xf32>
  // expected-remark @below {{a 'tensor<2xf32>' is copied into parameter @cache, because the program puts it there}}
  ballast.inplace %row = %key : tensor<2xf32>
  return
}

// RUN: ballast-run %s --json --count-copies --entry callee --input 999 --input [3,4] \
// RUN:   | FileCheck %s --check-prefixes=CALLEE,CALLEE-BYTES
// RUN: ballast-run %s --json --reference --entry callee --input 999 --input [3,4] \
// RUN:   | FileCheck %s --check-prefix=CALLEE
// RUN: ballast-run %s --json %on_double --entry callee --input 999 --input [3,4] \
// RUN:   | FileCheck %s --check-prefix=CALLEE
// CALLEE: "results":[4.0],"stats"
// CALLEE-BYTES: "copied_bytes":8}
func.func @callee(%i: index, %key: tensor<2xf32>) -> f32 {
  %c1 = arith.constant 1 : index
  %cache = ballast.get @cache : !ballast.ref<1000x2xf32>
  call @append(%cache, %i, %key) : (!ballast.ref<1000x2xf32>, index, tensor<2xf32>) -> ()
  %all = ballast.read %cache : tensor<1000x2xf32>
  %last = tensor.extract %all[%i, %c1] : tensor<1000x2xf32>
  return %last : f32
}
