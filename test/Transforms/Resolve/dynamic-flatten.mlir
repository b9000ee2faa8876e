// RUN: ballast-run %s --json --input [[0,0,0],[0,0,0]] --input [1,2,3,4,5,6] \
// RUN:   | FileCheck %s --check-prefix=VALUE
// RUN: ballast-run %s --json --reference --input [[0,0,0],[0,0,0]] --input [1,2,3,4,5,6] \
// RUN:   | FileCheck %s --check-prefix=VALUE
// RUN: ballast-run %s --json %on_double --input [[0,0,0],[0,0,0]] --input [1,2,3,4,5,6] \
// RUN:   | FileCheck %s --check-prefix=VALUE
// VALUE{LITERAL}: "results":[[[1.0, 3.0, 5.0], [2.0, 4.0, 6.0]]],"stats"

// The write splits one dynamic size into two.
func.func @main(%r: !ballast.ref<?x?xf32>, %x: tensor<?xf32>) -> tensor<?x?xf32> {
  %t = ballast.transpose %r [1, 0] : !ballast.ref<?x?xf32> to !ballast.ref<?x?xf32>
  %flat = ballast.reshape %t : !ballast.ref<?x?xf32> to !ballast.ref<?xf32>
  ballast.inplace %flat = %x : tensor<?xf32>
  %now = ballast.read %r : tensor<?x?xf32>
  return %now : tensor<?x?xf32>
}
