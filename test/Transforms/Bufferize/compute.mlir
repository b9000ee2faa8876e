// RUN: ballast-run %s --json --entry softmax --input [[5,5],[0,-1000]] \
// RUN:   | FileCheck %s --check-prefix=SOFTMAX
// RUN: ballast-run %s --json --reference --entry softmax --input [[5,5],[0,-1000]] \
// RUN:   | FileCheck %s --check-prefix=SOFTMAX
// RUN: ballast-run %s --json %on_double --entry softmax --input [[5,5],[0,-1000]] \
// RUN:   | FileCheck %s --check-prefix=SOFTMAX
// SOFTMAX{LITERAL}: "results":[[[0.5, 0.5], [1.0, 0.0]]],"stats"
func.func @softmax(%x: tensor<2x2xf32>) -> tensor<2x2xf32> {
  %empty = tensor.empty() : tensor<2x2xf32>
  %y = linalg.softmax dimension(1) ins(%x : tensor<2x2xf32>) outs(%empty : tensor<2x2xf32>)
      -> tensor<2x2xf32>
  return %y : tensor<2x2xf32>
}

// A choice between whole tensors is not elementwise: their shapes may differ.
// RUN: ballast-run %s --json --entry choice --input false --input [1] --input [2,3] \
// RUN:   | FileCheck %s --check-prefix=CHOICE
// RUN: ballast-run %s --json --reference --entry choice --input false --input [1] --input [2,3] \
// RUN:   | FileCheck %s --check-prefix=CHOICE
// RUN: ballast-run %s --json %on_double --entry choice --input false --input [1] --input [2,3] \
// RUN:   | FileCheck %s --check-prefix=CHOICE
// CHOICE{LITERAL}: "results":[[2.0, 3.0]],"stats"
func.func @choice(%c: i1, %x: tensor<?xf32>, %y: tensor<?xf32>) -> tensor<?xf32> {
  %chosen = arith.select %c, %x, %y : tensor<?xf32>
  return %chosen : tensor<?xf32>
}

// RUN: ballast-run %s --json --entry assembled --input [1,2] --input 7 \
// RUN:   | FileCheck %s --check-prefix=ASSEMBLED
// RUN: ballast-run %s --json --reference --entry assembled --input [1,2] --input 7 \
// RUN:   | FileCheck %s --check-prefix=ASSEMBLED
// RUN: ballast-run %s --json %on_double --entry assembled --input [1,2] --input 7 \
// RUN:   | FileCheck %s --check-prefix=ASSEMBLED
// ASSEMBLED{LITERAL}: "results":[[7.0, 1.0, 2.0, 7.0, 0.0, 1.0]],"stats"
func.func @assembled(%x: tensor<2xf32>, %fill: f32) -> tensor<6xf32> {
  %padded = tensor.pad %x low[1] high[1] {
  ^bb0(%i: index):
    tensor.yield %fill : f32
  } : tensor<2xf32> to tensor<4xf32>
  %counted = tensor.generate {
  ^bb0(%i: index):
    %integer = arith.index_cast %i : index to i32
    %real = arith.sitofp %integer : i32 to f32
    tensor.yield %real : f32
  } : tensor<2xf32>
  %joined = tensor.concat dim(0) %padded, %counted : (tensor<4xf32>, tensor<2xf32>) -> tensor<6xf32>
  return %joined : tensor<6xf32>
}
