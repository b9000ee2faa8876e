// RUN: ballast-opt %s --ballast-functionalize | FileCheck %s --check-prefix=VALUES
// VALUES: %[[NEW:.*]]:2 = ballast.invoke ordered "step" outs(%arg0 : tensor<4xf32>)
// VALUES: return %[[NEW]]#1, %[[NEW]]#0

// RUN: not ballast-opt %s --ballast-cuda-pipeline 2>&1 | FileCheck %s --check-prefix=CUDA
// CUDA: error: 'ballast.invoke' runs kernels on the host only; compile this program for the host
// CUDA-NOT: error:

// RUN: not ballast-opt %s --convert-ballast-to-host 2>&1 | FileCheck %s --check-prefix=EARLY
// EARLY: error: 'ballast.invoke' op is on tensors; run 'ballast-bufferize' first

// RUN: not ballast-run %s 2>&1 | FileCheck %s --check-prefix=MISSING
// MISSING: the program invokes kernel 'step', which nobody has supplied

// RUN: sed 's/i64/i7/' %s | not ballast-opt --ballast-host-pipeline 2>&1 \
// RUN:   | FileCheck %s --check-prefix=ELEMENT
// ELEMENT: error: a kernel cannot take or give elements of type 'i7'

// RUN: sed 's/"step"/"\\FF"/' %s | not ballast-opt --ballast-host-pipeline 2>&1 \
// RUN:   | FileCheck %s --check-prefix=NAME
// NAME: error: the name "\FF" is not UTF-8 text

ballast.parameter @w : tensor<4xf32> = dense<0.0>

func.func @main() -> tensor<i64> {
  %w = ballast.get @w : !ballast.ref<4xf32>
  %old = ballast.read %w : tensor<4xf32>
  %new, %n = ballast.invoke ordered "step" outs(%old : tensor<4xf32>) -> tensor<4xf32>, tensor<i64>
  ballast.inplace %w = %new : tensor<4xf32>
  return %n : tensor<i64>
}
