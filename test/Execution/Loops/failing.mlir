// A large op with a check in its body fails as a small one does.

// RUN: ballast-run %s --input=-1 --copy-threads=5 | FileCheck %s
// RUN: not ballast-run %s --input=250000 --copy-threads=5 2>&1 | FileCheck %s --check-prefix=ZERO

// CHECK: result 0: I32 = 3
// ZERO: error: {{.*}}division by zero

ballast.parameter @x : tensor<300000xi32> = dense<1000000>

func.func @main(%pole: i32) -> i32 {
  %x = ballast.get @x : !ballast.ref<300000xi32>
  %old = ballast.read %x : tensor<300000xi32>
  %new = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>], iterator_types = ["parallel"]}
      outs(%old : tensor<300000xi32>) {
  ^bb0(%element: i32):
    %i = linalg.index 0 : index
    %position = arith.index_cast %i : index to i32
    %distance = arith.subi %position, %pole : i32
    %quotient = arith.divsi %element, %distance : i32
    linalg.yield %quotient : i32
  } -> tensor<300000xi32>
  ballast.inplace %x = %new : tensor<300000xi32>
  %last = arith.constant 299999 : index
  %result = tensor.extract %new[%last] : tensor<300000xi32>
  return %result : i32
}
