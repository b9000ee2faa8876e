// DEFINE: %{run} = ballast-run %s --rename cams.= --params %root/test/Checkpoint/Inputs/torch/keyed.pt

// The file has gains of 1, 2 and 3 for the cameras 30, 10 and 20.
// RUN: %{run} --save %t.saved 2>&1 | FileCheck %s --check-prefixes=MERGE,UNION
// RUN: %{run} --reference 2>&1 | FileCheck %s --check-prefixes=MERGE,UNION
// RUN: %{run} %on_double 2>&1 | FileCheck %s --check-prefixes=MERGE,UNION
// MERGE: note: {{.*}} table 'gain' has 4 keys: 1 replaced, 2 added, 1 kept
// UNION: result 0: F32[4] = [2.0, 3.0, 40.0, 1.0]
// UNION: result 1: I64[4] = [10, 20, 25, 30]

// The keys are saved.
// RUN: ballast-run %s --params %t.saved | FileCheck %s --check-prefix=UNION

// Loading a tag adds the keys to the live table too, with the fill.
// RUN: ballast-run %s --tag ref=%t.saved | FileCheck %s --check-prefix=FILL
// FILL: result 0: F32[4] = [-1.0, 50.0, 40.0, -1.0]

// RUN: %python %S/../Inputs/tensors.py %t.plain gain=[5,6]
// RUN: ballast-run %s --params %t.plain 2>&1 | FileCheck %s --check-prefix=POSITION
// POSITION: warning: {{.*}} 'gain' is loaded by position, since it has no keys
// POSITION: result 0: F32[2] = [5.0, 6.0]
// POSITION: result 1: I64[2] = [25, 20]

// RUN: echo '[20, 1]' > %t.json
// RUN: ballast-run %s --params %t.plain --keys gain=%t.json | FileCheck %s --check-prefix=LISTED
// LISTED: result 0: F32[3] = [6.0, 5.0, 40.0]

// RUN: %python %S/../Inputs/tensors.py %t.plain gain=[5,6,7]
// RUN: not ballast-run %s --params %t.plain 2>&1 | FileCheck %s --check-prefix=SHAPE
// SHAPE: mismatched: 'gain' is F32 [3], but the parameter is F32 [2]; with no keys

ballast.parameter @gain : tensor<?xf32> = dense<[40.0, 50.0]> : tensor<2xf32>
    attributes {keys = [25, 20], fill = dense<-1.0> : tensor<f32>}
ballast.tag @ref

func.func @main() -> (!ballast.ref<?xf32>, tensor<?xi64>) {
  %gain = ballast.get @gain : !ballast.ref<?xf32>
  %count = ballast.dim %gain, 0 : !ballast.ref<?xf32>
  %rows = tensor.generate %count {
  ^bb0(%row: index):
    %number = arith.index_cast %row : index to i64
    tensor.yield %number : i64
  } : tensor<?xi64>
  %keys = ballast.keys @gain[%rows : tensor<?xi64>] : tensor<?xi64>
  return %gain, %keys : !ballast.ref<?xf32>, tensor<?xi64>
}
