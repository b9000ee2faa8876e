// A decoder's products read a transposed weight and the filled part of a cache where they are.
// REQUIRES: openblas

// RUN: ballast-run %s --input 3 --json --reference | FileCheck %s
// RUN: ballast-run %s --input 3 --json --blas libopenblas.so.0 --count-copies \
// RUN:   | FileCheck %s --check-prefixes=CHECK,COPIES

// Token n adds 256 * 256 * n for a row of ones in the weight, and twice that for a row of twos.
// CHECK: "results":{{\[+}}393216.0, 786432.0]
// COPIES-SAME: "copied_bytes":0}

!cache = !ballast.ref<1000x512xf32>
!filled = tensor<?x256xf32>
!row = tensor<1x256xf32>

ballast.parameter @cache : tensor<1000x512xf32> = dense<0.0>
ballast.parameter @head : tensor<2x256xf32> = dense<1.0>

func.func @main(%count: index) -> tensor<1x2xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0.0 : f32
  %one = arith.constant 1.0 : f32
  %two = arith.constant 2.0 : f32
  %ones = arith.constant dense<1.0> : !row
  %cache = ballast.get @cache : !cache
  %head = ballast.get @head : !ballast.ref<2x256xf32>
  %second = ballast.slice %head[1, 0] [1, 256] [1, 1] : !ballast.ref<2x256xf32> to !ballast.ref<1x256xf32>
  %row = tensor.empty() : !row
  %twos = linalg.fill ins(%two : f32) outs(%row : !row) -> !row
  ballast.inplace %second = %twos : !row

  %pair = tensor.empty() : tensor<1x2xf32>
  %start = linalg.fill ins(%zero : f32) outs(%pair : tensor<1x2xf32>) -> tensor<1x2xf32>
  %total = scf.for %at = %c0 to %count step %c1 iter_args(%sum = %start) -> tensor<1x2xf32> {
    %length = arith.addi %at, %c1 : index
    %new = ballast.slice %cache[%at, 0] [1, 256] [1, 1] : !cache to !ballast.ref<1x256xf32>
    %key = linalg.fill ins(%one : f32) outs(%row : !row) -> !row
    ballast.inplace %new = %key : !row
    %part = ballast.slice %cache[0, 0] [%length, 256] [1, 1] : !cache to !ballast.ref<?x256xf32>
    %keys = ballast.read %part : !filled

    %columns = tensor.empty(%length) : tensor<256x?xf32>
    %turned = linalg.transpose ins(%keys : !filled) outs(%columns : tensor<256x?xf32>) permutation = [1, 0]
    %line = tensor.empty(%length) : tensor<1x?xf32>
    %no_scores = linalg.fill ins(%zero : f32) outs(%line : tensor<1x?xf32>) -> tensor<1x?xf32>
    %scores = linalg.matmul ins(%ones, %turned : !row, tensor<256x?xf32>)
                            outs(%no_scores : tensor<1x?xf32>) -> tensor<1x?xf32>
    %nothing = linalg.fill ins(%zero : f32) outs(%row : !row) -> !row
    %mixed = linalg.matmul ins(%scores, %keys : tensor<1x?xf32>, !filled) outs(%nothing : !row) -> !row

    %weight = ballast.read %head : tensor<2x256xf32>
    %tall = tensor.empty() : tensor<256x2xf32>
    %output = linalg.transpose ins(%weight : tensor<2x256xf32>) outs(%tall : tensor<256x2xf32>) permutation = [1, 0]
    %next = linalg.matmul ins(%mixed, %output : !row, tensor<256x2xf32>)
                          outs(%sum : tensor<1x2xf32>) -> tensor<1x2xf32>
    scf.yield %next : tensor<1x2xf32>
  }
  return %total : tensor<1x2xf32>
}
