// Lowered code needs both of its waits: without either, the double gives a wrong result.

// RUN: ballast-opt %s --ballast-cuda-pipeline=host-compute \
// RUN:   | mlir-translate --mlir-to-llvmir -o %t.ll
// DEFINE: %{run} = %python %S/Inputs/delete_wait.py %build %t.ll

// RUN: %{run} | FileCheck %s --check-prefix=RIGHT
// RIGHT{LITERAL}: [[3, 4]]

// The backup overtakes the copy that is queued on the compute stream.
// RUN: %{run} ballast.func.ballast.start_transfers cudaStreamWaitEvent \
// RUN:   | FileCheck %s --check-prefix=EARLY
// EARLY{LITERAL}: [[1, 2]]

// The update overtakes the backup.
// RUN: %{run} ballast.func.ballast.await_transfers cudaStreamSynchronize \
// RUN:   | FileCheck %s --check-prefix=LATE
// LATE{LITERAL}: [[6, 8]]

// The script releases nothing, which the double reports if asked to.
// RUN: env CUDA_DOUBLE_LEAKS=1 %{run} 2>&1 | FileCheck %s --check-prefix=LEAK
// LEAK: CUDA double: leaked {{[0-9]+}} allocations, 2 streams, 1 events

ballast.parameter @a : tensor<2xi32> = dense<[1, 2]>
ballast.parameter @b : tensor<2xi32> = dense<[3, 4]>
ballast.tag @t covers [@a]

func.func @main() -> tensor<2xi32> {
  %a = ballast.get @a : !ballast.ref<2xi32>
  %b = ballast.get @b : !ballast.ref<2xi32>
  %0 = ballast.read %b : tensor<2xi32>
  ballast.inplace %a = %0 : tensor<2xi32>
  ballast.backup @t
  %1 = ballast.read %a : tensor<2xi32>
  %2 = arith.addi %1, %1 : tensor<2xi32>
  ballast.inplace %a = %2 : tensor<2xi32>
  // The host reads an element, which makes the double run the update now.
  %zero = arith.constant 0 : index
  %element = tensor.extract %2[%zero] : tensor<2xi32>
  %first = arith.index_cast %element : i32 to index
  %isSet = arith.cmpi ne, %first, %zero : index
  cf.assert %isSet, "the update is missing"
  %kept = ballast.peek @t, @a : tensor<2xi32>
  return %kept : tensor<2xi32>
}
