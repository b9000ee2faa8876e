// REQUIRES: cuda-toolkit
// RUN: ballast-opt %s --ballast-cuda-pipeline | %python %S/Inputs/extract_ptx.py > %t.ptx
// RUN: FileCheck %s --implicit-check-not=.extern < %t.ptx
// RUN: ptxas --gpu-name sm_75 %t.ptx -o %t.cubin

// The functions come from libdevice, and are linked in. Each chain of ops is one kernel.
// CHECK-COUNT-5: .entry kernel_
func.func @single(%x: tensor<4xf32>, %n: tensor<4xi32>) -> tensor<4xf32> {
  %0 = math.exp %x : tensor<4xf32>
  %1 = math.erf %0 : tensor<4xf32>
  %2 = math.powf %1, %x : tensor<4xf32>
  %3 = math.fpowi %2, %n : tensor<4xf32>, tensor<4xi32>
  %4 = arith.remf %3, %x : tensor<4xf32>
  return %4 : tensor<4xf32>
}

func.func @others(%d: tensor<4xf64>, %h: tensor<4xf16>, %b: tensor<4xbf16>, %n: tensor<4xi32>)
    -> (tensor<4xf64>, tensor<4xf16>, tensor<4xbf16>, tensor<4xi32>) {
  %0 = math.log1p %d : tensor<4xf64>
  %1 = math.tanh %h : tensor<4xf16>
  %2 = math.rsqrt %b : tensor<4xbf16>
  %3 = math.absi %n : tensor<4xi32>
  %4 = math.ctlz %3 : tensor<4xi32>
  return %0, %1, %2, %4 : tensor<4xf64>, tensor<4xf16>, tensor<4xbf16>, tensor<4xi32>
}
