// DEFINE: %{entry} =
// DEFINE: %{check} = ballast-run %s --entry %{entry} | FileCheck %s --check-prefix=%{entry} && \
// DEFINE:   ballast-run %s --entry %{entry} --reference | FileCheck %s --check-prefix=%{entry} && \
// DEFINE:   ballast-run %s --entry %{entry} %on_double | FileCheck %s --check-prefix=%{entry}

!t = tensor<4xi32>
!tile = tensor<2xi32>
ballast.parameter @w : !t = dense<[1, 2, 3, 4]>

// A tiled update stays where the parameter is.
// REDEFINE: %{entry} = squared
// RUN: %{check}
// RUN: ballast-run %s --entry squared --json --count-copies | FileCheck %s --check-prefix=BYTES
// squared: result 0: I32 = 16
// BYTES: "copied_bytes":0}
func.func @squared() -> i32 {
  %c3 = arith.constant 3 : index
  %w = ballast.get @w : !ballast.ref<4xi32>
  %old = ballast.read %w : !t
  %new = scf.forall (%i) = (0) to (4) step (2) shared_outs(%o = %old) -> !t {
    %tile = tensor.extract_slice %o[%i] [2] [1] : !t to !tile
    %square = arith.muli %tile, %tile : !tile
    scf.forall.in_parallel {
      tensor.parallel_insert_slice %square into %o[%i] [2] [1] : !tile into !t
    }
  }
  ballast.inplace %w = %new : !t
  %last = tensor.extract %new[%c3] : !t
  return %last : i32
}

// So does one that looks at more of its row than it replaces, and must leave the rest alone.
// REDEFINE: %{entry} = rows
// RUN: %{check}
// rows{LITERAL}: result 0: I32[2, 2] = [[4, 2], [16, 4]]
func.func @rows() -> tensor<2x2xi32> {
  %w = ballast.get @w : !ballast.ref<4xi32>
  %matrix = ballast.reshape %w : !ballast.ref<4xi32> to !ballast.ref<2x2xi32>
  %old = ballast.read %matrix : tensor<2x2xi32>
  %new = scf.forall (%i) in (2) shared_outs(%o = %old) -> tensor<2x2xi32> {
    %row = tensor.extract_slice %o[%i, 0] [1, 2] [1, 1] : tensor<2x2xi32> to !tile
    %square = arith.muli %row, %row : !tile
    %last = tensor.extract_slice %square[1] [1] [1] : !tile to tensor<1xi32>
    scf.forall.in_parallel {
      tensor.parallel_insert_slice %last into %o[%i, 0] [1, 1] [1, 1]
          : tensor<1xi32> into tensor<2x2xi32>
    }
  }
  ballast.inplace %matrix = %new : tensor<2x2xi32>
  return %new : tensor<2x2xi32>
}

// Two outputs trade their tiles, after one of them has been updated.
// REDEFINE: %{entry} = traded
// RUN: %{check}
// traded: result 0: I32[4] = [5, 6, 7, 8]
// traded: result 1: I32[4] = [1, 4, 9, 16]
func.func @traded() -> (!t, !t) {
  %x = arith.constant dense<[1, 2, 3, 4]> : !t
  %y = arith.constant dense<[5, 6, 7, 8]> : !t
  %r:2 = scf.forall (%i) = (0) to (4) step (2) shared_outs(%a = %x, %b = %y) -> (!t, !t) {
    %left = tensor.extract_slice %a[%i] [2] [1] : !t to !tile
    %right = tensor.extract_slice %b[%i] [2] [1] : !t to !tile
    %square = arith.muli %left, %left : !tile
    scf.forall.in_parallel {
      tensor.parallel_insert_slice %right into %a[%i] [2] [1] : !tile into !t
      tensor.parallel_insert_slice %square into %b[%i] [2] [1] : !tile into !t
    }
  }
  return %r#0, %r#1 : !t, !t
}

// An output that gets no tile comes out as it went in, though a slice of it was updated.
// REDEFINE: %{entry} = unchanged
// RUN: %{check}
// unchanged: result 0: I32[4] = [1, 4, 9, 16]
// unchanged: result 1: I32[4] = [1, 2, 3, 4]
func.func @unchanged() -> (!t, !t) {
  %x = arith.constant dense<[1, 2, 3, 4]> : !t
  %r:2 = scf.forall (%i) = (0) to (4) step (2) shared_outs(%a = %x, %b = %x) -> (!t, !t) {
    %tile = tensor.extract_slice %b[%i] [2] [1] : !t to !tile
    %square = arith.muli %tile, %tile : !tile
    scf.forall.in_parallel {
      tensor.parallel_insert_slice %square into %a[%i] [2] [1] : !tile into !t
    }
  }
  return %r#0, %r#1 : !t, !t
}

// Each iteration finds the other's tile as it was before the loop.
// REDEFINE: %{entry} = mirrored
// RUN: %{check}
// mirrored: result 0: I32[4] = [3, 4, 1, 2]
func.func @mirrored() -> !t {
  %c2 = arith.constant 2 : index
  %w = ballast.get @w : !ballast.ref<4xi32>
  %old = ballast.read %w : !t
  %new = scf.forall (%i) = (0) to (4) step (2) shared_outs(%o = %old) -> !t {
    %j = arith.subi %c2, %i : index
    %tile = tensor.extract_slice %o[%j] [2] [1] : !t to !tile
    scf.forall.in_parallel {
      tensor.parallel_insert_slice %tile into %o[%i] [2] [1] : !tile into !t
    }
  }
  ballast.inplace %w = %new : !t
  return %new : !t
}
