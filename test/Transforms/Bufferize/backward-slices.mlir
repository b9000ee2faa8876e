// Slices of tensors may run backwards, even where that is known only at run time.

// RUN: ballast-run %s --json --entry fixed --input [1,2,3,4,5] | FileCheck %s --check-prefix=FIXED
// RUN: ballast-run %s --json --reference --entry fixed --input [1,2,3,4,5] \
// RUN:   | FileCheck %s --check-prefix=FIXED
// RUN: ballast-run %s --json %on_double --entry fixed --input [1,2,3,4,5] \
// RUN:   | FileCheck %s --check-prefix=FIXED
// FIXED{LITERAL}: "results":[[5, 3, 1]],"stats"
func.func @fixed(%x: tensor<5xi8>) -> tensor<3xi8> {
  %slice = tensor.extract_slice %x[4] [3] [-2] : tensor<5xi8> to tensor<3xi8>
  return %slice : tensor<3xi8>
}

// RUN: ballast-run %s --json --entry read --input [1,2,3,4,5] --input 3 --input=-1 \
// RUN:   | FileCheck %s --check-prefix=READ-BACK
// RUN: ballast-run %s --json --reference --entry read --input [1,2,3,4,5] --input 3 --input=-1 \
// RUN:   | FileCheck %s --check-prefix=READ-BACK
// RUN: ballast-run %s --json %on_double --entry read --input [1,2,3,4,5] --input 3 --input=-1 \
// RUN:   | FileCheck %s --check-prefix=READ-BACK
// READ-BACK{LITERAL}: "results":[[4, 3, 2]],"stats"
// RUN: ballast-run %s --json --entry read --input [1,2,3,4,5] --input 0 --input 2 \
// RUN:   | FileCheck %s --check-prefix=READ-ON
// RUN: ballast-run %s --json --reference --entry read --input [1,2,3,4,5] --input 0 --input 2 \
// RUN:   | FileCheck %s --check-prefix=READ-ON
// RUN: ballast-run %s --json %on_double --entry read --input [1,2,3,4,5] --input 0 --input 2 \
// RUN:   | FileCheck %s --check-prefix=READ-ON
// READ-ON{LITERAL}: "results":[[1, 3, 5]],"stats"
func.func @read(%x: tensor<5xi8>, %start: index, %step: index) -> tensor<3xi8> {
  %slice = tensor.extract_slice %x[%start] [3] [%step] : tensor<5xi8> to tensor<3xi8>
  return %slice : tensor<3xi8>
}

// RUN: ballast-run %s --json --entry inserted --input [1,2,3,4,5] --input [7,8] --input 4 --input=-3 \
// RUN:   | FileCheck %s --check-prefix=INSERTED
// RUN: ballast-run %s --json --reference --entry inserted --input [1,2,3,4,5] --input [7,8] --input 4 --input=-3 \
// RUN:   | FileCheck %s --check-prefix=INSERTED
// RUN: ballast-run %s --json %on_double --entry inserted --input [1,2,3,4,5] --input [7,8] --input 4 --input=-3 \
// RUN:   | FileCheck %s --check-prefix=INSERTED
// INSERTED{LITERAL}: "results":[[1, 8, 3, 4, 7]],"stats"
func.func @inserted(%x: tensor<5xi8>, %part: tensor<2xi8>, %start: index, %step: index)
    -> tensor<5xi8> {
  %new = tensor.insert_slice %part into %x[%start] [2] [%step] : tensor<2xi8> into tensor<5xi8>
  return %new : tensor<5xi8>
}

// RUN: ballast-run %s --json --entry parallel --input [[1,2,3],[4,5,6]] \
// RUN:   | FileCheck %s --check-prefix=PARALLEL
// RUN: ballast-run %s --json --reference --entry parallel --input [[1,2,3],[4,5,6]] \
// RUN:   | FileCheck %s --check-prefix=PARALLEL
// RUN: ballast-run %s --json %on_double --entry parallel --input [[1,2,3],[4,5,6]] \
// RUN:   | FileCheck %s --check-prefix=PARALLEL
// PARALLEL{LITERAL}: "results":[[[3, 2, 1], [6, 5, 4]]],"stats"
func.func @parallel(%x: tensor<2x3xi32>) -> tensor<2x3xi32> {
  %empty = tensor.empty() : tensor<2x3xi32>
  %mirrored = scf.forall (%i) in (2) shared_outs(%out = %empty) -> tensor<2x3xi32> {
    %row = tensor.extract_slice %x[%i, 0] [1, 3] [1, 1] : tensor<2x3xi32> to tensor<3xi32>
    scf.forall.in_parallel {
      tensor.parallel_insert_slice %row into %out[%i, 2] [1, 3] [1, -1]
          : tensor<3xi32> into tensor<2x3xi32>
    }
  }
  return %mirrored : tensor<2x3xi32>
}
