// RUN: ballast-opt %s --ballast-insert-checks | FileCheck %s --implicit-check-not=cf.assert

#each = affine_map<(i) -> (i)>

// CHECK-LABEL: @tiles
func.func @tiles(%t: tensor<8xi32>) -> tensor<8xi32> {
  %c0 = arith.constant 0 : index
  %c4 = arith.constant 4 : index
  %c8 = arith.constant 8 : index
  %three = arith.constant dense<3> : tensor<4xi32>
  %r = scf.for %i = %c0 to %c8 step %c4 iter_args(%all = %t) -> tensor<8xi32> {
    %tile = tensor.extract_slice %all[%i] [4] [1] : tensor<8xi32> to tensor<4xi32>
    %third = arith.divsi %tile, %three : tensor<4xi32>
    %next = tensor.insert_slice %third into %all[%i] [4] [1] : tensor<4xi32> into tensor<8xi32>
    scf.yield %next : tensor<8xi32>
  }
  return %r : tensor<8xi32>
}

// CHECK-LABEL: @own_size
func.func @own_size(%t: tensor<?xi32>) -> i32 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0 : i32
  %squares = arith.muli %t, %t : tensor<?xi32>
  %sums = arith.addi %squares, %t : tensor<?xi32>
  %size = tensor.dim %t, %c0 : tensor<?xi32>
  %r = scf.for %i = %c0 to %size step %c1 iter_args(%sum = %zero) -> i32 {
    %x = tensor.extract %sums[%i] : tensor<?xi32>
    %next = arith.addi %sum, %x : i32
    scf.yield %next : i32
  }
  return %r : i32
}

// CHECK-LABEL: @hoisted
// CHECK: cf.assert {{.*}} "index is out of bounds
// CHECK: cf.assert {{.*}} "integer division by zero"
// CHECK-NEXT: linalg.generic
func.func @hoisted(%t: tensor<?xi32>, %start: index, %divisor: i32) -> tensor<4xi32> {
  %room = tensor.empty() : tensor<4xi32>
  %r = linalg.generic {indexing_maps = [#each], iterator_types = ["parallel"]}
      outs(%room : tensor<4xi32>) {
  ^bb0(%old: i32):
    %i = linalg.index 0 : index
    %at = arith.addi %start, %i : index
    %x = tensor.extract %t[%at] : tensor<?xi32>
    %y = arith.divui %x, %divisor : i32
    linalg.yield %y : i32
  } -> tensor<4xi32>
  return %r : tensor<4xi32>
}

ballast.tag @good

// The backups before the bad iteration have to run.
// CHECK-LABEL: @stays_in_loop
// CHECK: ballast.backup
// CHECK: cf.assert
func.func @stays_in_loop(%t: tensor<4xi32>, %count: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  scf.for %i = %c0 to %count step %c1 {
    ballast.backup @good
    %x = tensor.extract %t[%i] : tensor<4xi32>
  }
  return
}
