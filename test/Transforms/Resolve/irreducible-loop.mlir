// RUN: ballast-opt %s --ballast-resolve-inplace --verify-diagnostics -o %t.mlir
// RUN: FileCheck %s --implicit-check-not=ballast. < %t.mlir
// RUN: ballast-run %t.mlir --json --input true --input 1 --input 3 \
// RUN:   | FileCheck %s --check-prefix=ADDING
// RUN: ballast-run %s --json --reference --input true --input 1 --input 3 \
// RUN:   | FileCheck %s --check-prefix=ADDING
// ADDING: "results":[22],"stats"
// RUN: ballast-run %t.mlir --json --input false --input 1 --input 3 \
// RUN:   | FileCheck %s --check-prefix=DOUBLING
// RUN: ballast-run %s --json --reference --input false --input 1 --input 3 \
// RUN:   | FileCheck %s --check-prefix=DOUBLING
// DOUBLING: "results":[26],"stats"

// The loop has two entries. Both take the state that changes, and no block takes the step.
// CHECK: ^bb1(%{{[0-9]+}}: tensor<i32>):
// CHECK: ^bb2(%{{[0-9]+}}: tensor<i32>):
// CHECK: ^bb3:
func.func @main(%addsFirst: i1, %x: tensor<i32>, %y: tensor<i32>) -> tensor<i32> {
  %limit = arith.constant 20 : i32
  %r = ballast.var %x : tensor<i32>
  %step = ballast.var %y : tensor<i32>
  cf.cond_br %addsFirst, ^add, ^double
^add:
  %amount = ballast.read %step : tensor<i32>
  %old = ballast.read %r : tensor<i32>
  %new = arith.addi %old, %amount : tensor<i32>
  ballast.inplace %r = %new : tensor<i32>
  cf.br ^double
^double:
  %old1 = ballast.read %r : tensor<i32>
  %new1 = arith.addi %old1, %old1 : tensor<i32>
  ballast.inplace %r = %new1 : tensor<i32>
  %now = tensor.extract %new1[] : tensor<i32>
  %more = arith.cmpi slt, %now, %limit : i32
  cf.cond_br %more, ^add, ^done
^done:
  %0 = ballast.read %r : tensor<i32>
  return %0 : tensor<i32>
}
