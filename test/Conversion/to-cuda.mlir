// RUN: ballast-opt %s --ballast-bufferize --convert-ballast-to-cuda -o %t.mlir
// RUN: FileCheck %s --implicit-check-not=RunTransfers --implicit-check-not='call @cuda' < %t.mlir
// RUN: %python %S/Inputs/check_statuses.py < %t.mlir | FileCheck %s --check-prefix=CHECKED
// CHECKED: cudaEventRecord cudaMemcpyAsync cudaStreamSynchronize cudaStreamWaitEvent

ballast.parameter @w : tensor<2xf32>
ballast.tag @t

// CHECK-LABEL: @main
// CHECK: call @ballastPlanBackup
// CHECK: call @ballast.transfer
// CHECK: call @ballastPlanRestore
// CHECK: call @ballast.transfer
func.func @main() {
  ballast.backup @t
  ballast.restore @t
  return
}

// Copies run on their own stream, after the compute so far, and the one wait follows the loop.
// CHECK-LABEL: func.func private @ballast.transfer
// CHECK: %[[COPY:.*]] = call @ballastCudaCopyStream
// CHECK: %[[EVENT:.*]] = call @ballastCudaEvent
// CHECK: %[[COMPUTE:.*]] = call @ballastCudaComputeStream
// CHECK: call @cudaEventRecord(%[[EVENT]], %[[COMPUTE]])
// CHECK: call @cudaStreamWaitEvent(%[[COPY]], %[[EVENT]],
// CHECK: scf.for
// CHECK: call @cudaMemcpyAsync({{.*}}, %[[COPY]])
// CHECK: {{^ *}}}
// CHECK-NEXT: call @cudaStreamSynchronize(%[[COPY]])
// CHECK: call @ballastFinishTransfers
