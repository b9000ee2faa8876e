// RUN: ballast-run %s --input 1 --memory-report %t.json
// RUN: %python -m json.tool %t.json > /dev/null
// RUN: FileCheck %s -DLIVE=host -DKEPT=host < %t.json
// RUN: ballast-run %s --input 1 --memory-report %t.json %on_double
// RUN: FileCheck %s -DLIVE=device -DKEPT=pinned < %t.json

// A run that fails leaves a report too.
// RUN: rm %t.json && not ballast-run %s --input 9 --memory-report %t.json
// RUN: FileCheck %s --check-prefix=TAGS < %t.json
// RUN: ballast-run %s --input 1 --memory-report %t.json --reference
// RUN: FileCheck %s --check-prefix=TAGS < %t.json
// TAGS: "role":"tag",{{.*}}"parameter":"w",{{.*}}"tags":["a"

// RUN: cp %s %t.mlir
// RUN: not ballast-run %t.mlir --memory-report %t.mlir 2>&1 | FileCheck %s --check-prefix=SAME
// SAME: error: --memory-report would overwrite
// RUN: not ballast-run %s --input 1 --memory-report %t.none/r 2>&1 | FileCheck %s --check-prefix=PATH
// PATH: error: cannot write the memory report {{.*}}: No such file or directory

// CHECK: {"role":"parameter","memory":"[[LIVE]]","bytes":16,"parameter":"w",{{.*}}memory-report.mlir:[[@LINE+1]]:1"}
ballast.parameter @w : tensor<4xf32> = dense<1.0>
ballast.tag @a
ballast.tag @b

func.func @main(%i: index) -> tensor<1xf32> {
  // CHECK-NEXT: {"role":"tag","memory":"[[KEPT]]","bytes":16,"parameter":"w","offset":0,"tags":["a","b"],"operation":"backup",{{.*}}memory-report.mlir:[[@LINE+1]]:3"}
  ballast.backup @a
  ballast.copy @a to @b
  %w = ballast.get @w : !ballast.ref<4xf32>
  %one = ballast.slice %w[%i] [1] [1] : !ballast.ref<4xf32> to !ballast.ref<1xf32>
  %x = ballast.read %one : tensor<1xf32>
  // CHECK-NEXT: {"role":"result","memory":"host","bytes":4,{{.*}}memory-report.mlir:
  %y = arith.addf %x, %x : tensor<1xf32>
  return %y : tensor<1xf32>
}
