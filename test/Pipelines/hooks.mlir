// Hooks see what lowered code allocates, copies and waits for, at the op that asked.

// DEFINE: %{build} = mlir-translate --mlir-to-llvmir | clang -w -fPIE -I %root/include \
// DEFINE:   %S/Inputs/HooksMain.c -x ir - -x none %lib/libBallastRuntime.so %cuda_double \
// DEFINE:   -Wl,-rpath,%lib -Wl,-rpath,%build/test -o %t
// RUN: ballast-opt %s --ballast-host-pipeline | %{build}
// RUN: %t | FileCheck %s
// RUN: ballast-opt %s --ballast-cuda-pipeline=host-compute | %{build}
// RUN: rm -f %t.log && env CUDA_DOUBLE_LOG=%t.log %t %cuda_double > %t.out
// RUN: FileCheck %s --check-prefixes=CHECK,CUDA < %t.out

// They see each wait and each byte that CUDA does.
// RUN: awk '/^cudaStreamSync/ {n++} /^cudaMemcpy/ {b += $2} END {print n, b}' %t.log > %t.cuda
// RUN: awk '/^wait/ {n++} /^transfer/ {b += $2} END {print n, b}' %t.out | diff - %t.cuda

ballast.parameter @w : tensor<8192xf32> = dense<1.0>
ballast.tag @t

func.func @main() -> (tensor<8192xf32>, f32) {
  // CHECK:      allocate 32768 backup t {{.*}}hooks.mlir:[[@LINE+2]]:3
  // CHECK-NEXT: transfer 32768 backup t {{.*}}hooks.mlir:[[#BACKUP:@LINE+1]]:3
  ballast.backup async @t
  %w = ballast.get @w : !ballast.ref<8192xf32>
  %x = ballast.read %w : tensor<8192xf32>
  // CHECK: allocate 32768 ballastProgramCall - {{.*}}hooks.mlir:[[@LINE+1]]:8
  %y = arith.addf %x, %x : tensor<8192xf32>
  %zero = arith.constant 0 : index
  // CUDA:      transfer 4 ballastProgramCall - {{.*}}hooks.mlir:[[@LINE+2]]:12
  // CUDA-NEXT: wait 0 ballastProgramCall - {{.*}}hooks.mlir:[[@LINE+1]]:12
  %first = tensor.extract %y[%zero] : tensor<8192xf32>
  // The wait for the backup keeps its name.
  // CUDA-NEXT: wait 0 backup t {{.*}}hooks.mlir:[[#BACKUP]]:3
  ballast.await backup @t
  return %y, %first : tensor<8192xf32>, f32
}
