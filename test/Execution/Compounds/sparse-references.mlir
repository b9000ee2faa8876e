// DEFINE: %{all} = sh -c 'for how in "" --reference "%on_double"; do ballast-run %s $how "$@"; done 2>&1; true' sh

#csr = #sparse_tensor.encoding<{map = (i, j) -> (i : dense, j : compressed)}>
#batched = #sparse_tensor.encoding<{map = (b, i, j) -> (b : batch, i : dense, j : compressed)}>
!dense = tensor<2x2xi32>
!sparse = tensor<2x2xi32, #csr>
!ref = !ballast.ref<2x2xi32, #csr>

func.func private @variable(%x: !dense) -> !ref {
  %sparse = sparse_tensor.convert %x : !dense to !sparse
  %r = ballast.var %sparse : !sparse
  return %r : !ref
}

func.func private @show(%r: !ref) -> !dense {
  %sparse = ballast.read %r : !sparse
  %x = sparse_tensor.convert %sparse : !sparse to !dense
  return %x : !dense
}

// The two references take turns to be squared as matrices, and the first is then returned.
// RUN: %{all} --entry turns --json --input [[2,0],[0,3]] --input [[1,1],[0,1]] --input 3 \
// RUN:   | FileCheck %s --check-prefix=TURNS
// TURNS-COUNT-3: "results":{{\[\[}}[16, 0], [0, 81]],{{\[}}[1, 2], [0, 1]],3]
// RUN: %{all} --entry turns --input [[0,1],[1,1]] --input [[0,0],[0,0]] --input 1 \
// RUN:   | FileCheck %s --check-prefix=GROWS
// GROWS-COUNT-3: error: {{.*}}mlir:[[#@LINE+11]]:5: a write would change the number of entries
func.func @turns(%x: !dense, %y: !dense, %n: index) -> (!dense, !dense, index) {
  %a = call @variable(%x) : (!dense) -> !ref
  %b = call @variable(%y) : (!dense) -> !ref
  %last:2 = affine.for %i = 0 to %n iter_args(%now = %a, %next = %b) -> (!ref, !ref) {
    %old = ballast.read %now : !sparse
    %zero = arith.constant 0 : i32
    %empty = tensor.empty() : !sparse
    %zeros = linalg.fill ins(%zero : i32) outs(%empty : !sparse) -> !sparse
    %new = linalg.matmul ins(%old, %old : !sparse, !sparse) outs(%zeros : !sparse) -> !sparse
    // The check is at run time.
    ballast.inplace %now = %new : !sparse
    affine.yield %next, %now : !ref, !ref
  }
  %first = call @show(%a) : (!ref) -> !dense
  %second = call @show(%b) : (!ref) -> !dense
  %value = ballast.read %last#0 : !sparse
  %entries = sparse_tensor.number_of_entries %value : !sparse
  return %first, %second, %entries : !dense, !dense, index
}

// RUN: %{all} --entry chosen --input [[1,0],[0,2]] --input [[0,3],[4,0]] --input true \
// RUN:   | FileCheck %s --check-prefix=SWAPPED
// SWAPPED-COUNT-3: I32[2, 2] = {{\[}}[0, 3], [4, 0]]
// RUN: %{all} --entry chosen --input [[1,0],[0,2]] --input [[0,3],[4,0]] --input false \
// RUN:   | FileCheck %s --check-prefix=KEPT
// KEPT-COUNT-3: I32[2, 2] = {{\[}}[1, 0], [0, 2]]
func.func @chosen(%x: !dense, %y: !dense, %swaps: i1) -> !dense {
  %a = call @variable(%x) : (!dense) -> !ref
  %b = call @variable(%y) : (!dense) -> !ref
  cf.cond_br %swaps, ^swap(%b : !ref), ^done(%b : !ref)
^swap(%other: !ref):
  ballast.swap %a, %other : !sparse
  cf.br ^done(%a : !ref)
^done(%met: !ref):
  %r = arith.select %swaps, %met, %a : !ref
  %shown = call @show(%r) : (!ref) -> !dense
  return %shown : !dense
}

// RUN: not ballast-run %s --entry batches --input [[[1,2]],[[0,0]]] 2>&1 \
// RUN:   | FileCheck %s --check-prefix=UNEVEN
// UNEVEN: error: {{.*}}the batches of a sparse result store different numbers of entries
func.func @batches(%x: tensor<2x1x2xi32>) -> index {
  %sparse = sparse_tensor.convert %x : tensor<2x1x2xi32> to tensor<2x1x2xi32, #batched>
  %entries = sparse_tensor.number_of_entries %sparse : tensor<2x1x2xi32, #batched>
  return %entries : index
}
