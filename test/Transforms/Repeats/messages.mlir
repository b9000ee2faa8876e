// Remarks and errors about a loop name its parameters.

// RUN: ballast-opt %s --ballast-roll-repeats=min-run=2 --ballast-bufferize -o /dev/null 2>&1 \
// RUN:   | FileCheck %s --check-prefix=REMARK
// REMARK: remark: {{.*}}parameter @a or another
// RUN: not ballast-opt %s --ballast-roll-repeats=min-run=2 --ballast-bufferize=in-place=true 2>&1 \
// RUN:   | FileCheck %s --check-prefix=DEMAND
// DEMAND: error: {{.*}}parameter @a or another

// RUN: ballast-opt %s --ballast-roll-repeats=min-run=2 --mlir-print-debuginfo -o %t.mlir
// RUN: not ballast-run %t.mlir 2>&1 | FileCheck %s --check-prefix=UNSET
// RUN: not ballast-run %t.mlir --entry at --input 2 2>&1 | FileCheck %s --check-prefix=OUTSIDE

ballast.parameter @a : tensor<2x2xf32> = dense<1.0>
ballast.parameter @b : tensor<2x2xf32>

func.func @main() {
  %empty = tensor.empty() : tensor<2x2xf32>
  %ra = ballast.get @a : !ballast.ref<2x2xf32>
  // UNSET: messages.mlir:[[@LINE+1]]:8 or a repeat of it: {{.*}}'b'
  %a = ballast.read %ra : tensor<2x2xf32>
  %ta = linalg.transpose ins(%a : tensor<2x2xf32>) outs(%empty : tensor<2x2xf32>) permutation = [1, 0]
  ballast.inplace %ra = %ta : tensor<2x2xf32>
  %rb = ballast.get @b : !ballast.ref<2x2xf32>
  %b = ballast.read %rb : tensor<2x2xf32>
  %tb = linalg.transpose ins(%b : tensor<2x2xf32>) outs(%empty : tensor<2x2xf32>) permutation = [1, 0]
  ballast.inplace %rb = %tb : tensor<2x2xf32>
  return
}

// OUTSIDE: 'ballast.pick' has no entry at this position
func.func @at(%i: index) -> index {
  %number = ballast.pick %i [[5, 7]] : index
  return %number : index
}
