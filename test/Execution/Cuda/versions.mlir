// One lowered program suits each version of CUDA, and each order that the double may choose.

// DEFINE: %{version} =
// DEFINE: %{seed} = 0
// DEFINE: %{run} = rm -f %t && env CUDA_DOUBLE_LOG=%t CUDA_DOUBLE_VERSION=%{version} \
// DEFINE:   CUDA_DOUBLE_SEED=%{seed} ballast-run %s --json %on_double | FileCheck %s
// CHECK{LITERAL}: "results":[[1, 2],[5, 6]]

// REDEFINE: %{version} = 12000
// RUN: %{run}
// RUN: FileCheck %s --check-prefix=SINGLE --implicit-check-not=Batch < %t
// SINGLE:      cudaHostAlloc
// SINGLE:      cudaStreamSynchronize
// SINGLE:      cudaStreamWaitEvent
// SINGLE-NEXT: cudaMemcpyAsync 8
// SINGLE-NEXT: cudaMemcpyAsync 8
// SINGLE-NEXT: cudaStreamSynchronize

// REDEFINE: %{version} = 12080
// REDEFINE: %{seed} = 1
// RUN: %{run}
// RUN: FileCheck %s --check-prefix=BATCH < %t
// REDEFINE: %{version} = 13000
// REDEFINE: %{seed} = 2
// RUN: %{run}
// RUN: FileCheck %s --check-prefix=BATCH < %t
// BATCH:      cudaHostAlloc
// BATCH:      cudaStreamSynchronize
// BATCH:      cudaStreamWaitEvent
// BATCH-NEXT: cudaMemcpyBatchAsync 16
// BATCH-NEXT: cudaStreamSynchronize

// The parameter in the middle does not change, so the restore's two copies do not merge.
ballast.parameter @a : tensor<2xi32> = dense<[1, 2]>
ballast.parameter @b : tensor<2xi32> = dense<[3, 4]>
ballast.parameter @c : tensor<2xi32> = dense<[5, 6]>
ballast.tag @t

func.func @main() -> (tensor<2xi32>, tensor<2xi32>) {
  %a = ballast.get @a : !ballast.ref<2xi32>
  %b = ballast.get @b : !ballast.ref<2xi32>
  %c = ballast.get @c : !ballast.ref<2xi32>
  ballast.backup @t
  %0 = ballast.read %b : tensor<2xi32>
  ballast.inplace %a = %0 : tensor<2xi32>
  ballast.inplace %c = %0 : tensor<2xi32>
  ballast.restore @t
  %1 = ballast.read %a : tensor<2xi32>
  %2 = ballast.read %c : tensor<2xi32>
  return %1, %2 : tensor<2xi32>, tensor<2xi32>
}

// Packing would move a parameter that nothing writes out of the middle.
func.func @set(%value: tensor<2xi32>) {
  %b = ballast.get @b : !ballast.ref<2xi32>
  ballast.inplace %b = %value : tensor<2xi32>
  return
}
