// RUN: ballast-opt %s --ballast-resolve-inplace | FileCheck %s
// RUN: ballast-run %s --json --input true --input [1] --input [2] \
// RUN:   | FileCheck %s --check-prefix=THEN
// RUN: ballast-run %s --json --reference --input true --input [1] --input [2] \
// RUN:   | FileCheck %s --check-prefix=THEN
// THEN{LITERAL}: "results":[[2.0],[1.0],[2.0]],"stats"
// RUN: ballast-run %s --json --input false --input [1] --input [2] \
// RUN:   | FileCheck %s --check-prefix=ELSE
// RUN: ballast-run %s --json --reference --input false --input [1] --input [2] \
// RUN:   | FileCheck %s --check-prefix=ELSE
// ELSE{LITERAL}: "results":[[1.0],[2.0],[1.0]],"stats"

// Neither branch sees the other's write, and the op's own result stays first.
// CHECK: @main(%{{.*}}: i1, %[[X:.*]]: tensor<1xf32>, %[[Y:.*]]: tensor<1xf32>)
// CHECK-NEXT: scf.if
// CHECK-NEXT: scf.yield %[[Y]], %[[Y]], %[[X]] :
// CHECK-NEXT: else
// CHECK-NEXT: scf.yield %[[X]], %[[X]], %[[Y]] :
func.func @main(%c: i1, %x: tensor<1xf32>, %y: tensor<1xf32>)
    -> (tensor<1xf32>, tensor<1xf32>, tensor<1xf32>) {
  %a = ballast.var %x : tensor<1xf32>
  %b = ballast.var %x : tensor<1xf32>
  %seen = scf.if %c -> tensor<1xf32> {
    ballast.inplace %a = %y : tensor<1xf32>
    %value = ballast.read %a : tensor<1xf32>
    scf.yield %value : tensor<1xf32>
  } else {
    ballast.inplace %b = %y : tensor<1xf32>
    %value = ballast.read %a : tensor<1xf32>
    scf.yield %value : tensor<1xf32>
  }
  %0 = ballast.read %a : tensor<1xf32>
  %1 = ballast.read %b : tensor<1xf32>
  return %0, %1, %seen : tensor<1xf32>, tensor<1xf32>, tensor<1xf32>
}
