ballast.parameter @a : tensor<4xi32> = dense<[0, 1, 2, 3]>
ballast.parameter @b : tensor<2x2xi32> = dense<[[10, 11], [12, 13]]>

func.func private @swap(%x: !ballast.ref<4xi32>, %y: !ballast.ref<4xi32>) {
  ballast.swap %x, %y : tensor<4xi32>
  return
}

// A view from before the swaps stays with its parameter. The second call finds in @b what the
// first call's variable held.
// RUN: ballast-run %s --json --input true --repeat 2 | FileCheck %s
// RUN: ballast-run %s --json --input true --repeat 2 --reference | FileCheck %s
// RUN: ballast-run %s --json --input true --repeat 2 %on_double | FileCheck %s
// CHECK{LITERAL}: "results":[[22, 23],[[20, 21], [22, 23]],[10, 11, 12, 13]]
func.func @main(%which: i1) -> (tensor<2xi32>, tensor<2x2xi32>, tensor<4xi32>) {
  %a = ballast.get @a : !ballast.ref<4xi32>
  %b = ballast.get @b : !ballast.ref<2x2xi32>
  %tail = ballast.slice %a[2] [2] [1] : !ballast.ref<4xi32> to !ballast.ref<2xi32>
  %flat = ballast.reshape %b : !ballast.ref<2x2xi32> to !ballast.ref<4xi32>
  %init = arith.constant dense<[20, 21, 22, 23]> : tensor<4xi32>
  %v = ballast.var %init : tensor<4xi32>
  %chosen = arith.select %which, %v, %a : !ballast.ref<4xi32>
  call @swap(%a, %flat) : (!ballast.ref<4xi32>, !ballast.ref<4xi32>) -> ()
  call @swap(%flat, %chosen) : (!ballast.ref<4xi32>, !ballast.ref<4xi32>) -> ()
  %0 = ballast.read %tail : tensor<2xi32>
  %1 = ballast.read %b : tensor<2x2xi32>
  %2 = ballast.read %v : tensor<4xi32>
  return %0, %1, %2 : tensor<2xi32>, tensor<2x2xi32>, tensor<4xi32>
}

// RUN: not ballast-run %s --entry shapes --input [1] --input [2,3] 2>&1 \
// RUN:   | FileCheck %s --check-prefix=SHAPES
// RUN: not ballast-run %s --entry shapes --input [1] --input [2,3] --reference 2>&1 \
// RUN:   | FileCheck %s --check-prefix=SHAPES
func.func @shapes(%x: !ballast.ref<?xi32>, %y: !ballast.ref<?xi32>) {
  // SHAPES: swap.mlir:[[@LINE+1]]:3: the shape of the value differs
  ballast.swap %x, %y : tensor<?xi32>
  return
}
