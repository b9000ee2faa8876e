// RUN: ballast-run %s --json --input [[1,2,3],[4,5,6]] | FileCheck %s --check-prefix=VALUE
// RUN: ballast-run %s --json --reference --input [[1,2,3],[4,5,6]] \
// RUN:   | FileCheck %s --check-prefix=VALUE
// RUN: ballast-run %s --json %on_double --input [[1,2,3],[4,5,6]] \
// RUN:   | FileCheck %s --check-prefix=VALUE
// VALUE{LITERAL}: "results":[[[6.0, 5.0, 4.0], [3.0, 2.0, 1.0]]],"stats"

// Reverses a view that has no strides, by swapping its ends and recurring on the middle.
func.func private @reverse(%r: !ballast.ref<?xf32>) {
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %n = ballast.dim %r, 0 : !ballast.ref<?xf32>
  %long = arith.cmpi ugt, %n, %c1 : index
  scf.if %long {
    %end = arith.subi %n, %c1 : index
    %first = ballast.slice %r[0] [1] [1] : !ballast.ref<?xf32> to !ballast.ref<f32>
    %last = ballast.slice %r[%end] [1] [1] : !ballast.ref<?xf32> to !ballast.ref<f32>
    ballast.swap %first, %last : tensor<f32>
    %rest = arith.subi %n, %c2 : index
    %middle = ballast.slice %r[1] [%rest] [1] : !ballast.ref<?xf32> to !ballast.ref<?xf32>
    func.call @reverse(%middle) : (!ballast.ref<?xf32>) -> ()
  }
  return
}

func.func @main(%r: !ballast.ref<2x3xf32>) -> !ballast.ref<2x3xf32> {
  %t = ballast.transpose %r [1, 0] : !ballast.ref<2x3xf32> to !ballast.ref<3x2xf32>
  %flat = ballast.reshape %t : !ballast.ref<3x2xf32> to !ballast.ref<?xf32>
  call @reverse(%flat) : (!ballast.ref<?xf32>) -> ()
  return %r : !ballast.ref<2x3xf32>
}
