// With strides other than 1, upstream cannot tell which dimension a subview has dropped.

// RUN: ballast-run %s --json --entry units --input [[[7,8,9]]] | FileCheck %s --check-prefix=UNITS
// RUN: ballast-run %s --json --reference --entry units --input [[[7,8,9]]] \
// RUN:   | FileCheck %s --check-prefix=UNITS
// RUN: ballast-run %s --json %on_double --entry units --input [[[7,8,9]]] \
// RUN:   | FileCheck %s --check-prefix=UNITS
// UNITS{LITERAL}: "results":[[[7]]],"stats"
func.func @units(%x: tensor<1x1x3xi32>) -> tensor<1x1xi32> {
  %slice = tensor.extract_slice %x[0, 0, 0] [1, 1, 1] [2, 1, 2]
      : tensor<1x1x3xi32> to tensor<1x1xi32>
  return %slice : tensor<1x1xi32>
}

// RUN: ballast-run %s --json --entry column --input [[1,2,3],[4,5,6]] --input 1 \
// RUN:   | FileCheck %s --check-prefix=COLUMN
// RUN: ballast-run %s --json --reference --entry column --input [[1,2,3],[4,5,6]] --input 1 \
// RUN:   | FileCheck %s --check-prefix=COLUMN
// RUN: ballast-run %s --json %on_double --entry column --input [[1,2,3],[4,5,6]] --input 1 \
// RUN:   | FileCheck %s --check-prefix=COLUMN
// COLUMN{LITERAL}: "results":[[6]],"stats"
func.func @column(%x: tensor<2x3xi32>, %n: index) -> tensor<?xi32> {
  %slice = tensor.extract_slice %x[1, 2] [%n, 1] [2, 1] : tensor<2x3xi32> to tensor<?xi32>
  return %slice : tensor<?xi32>
}
