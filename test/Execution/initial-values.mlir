// RUN: ballast-run %s --json | FileCheck %s --check-prefix=VALUE
// RUN: ballast-run %s --json --reference | FileCheck %s --check-prefix=VALUE
// VALUE{LITERAL}: "results":[[true, true, true],[7, 7],[0, 5, 0],[]],"stats"

ballast.parameter @bits : tensor<3xi1> = dense<true>
ballast.parameter @dynamic : tensor<?xi16> = dense<7> : tensor<2xi16>
ballast.parameter @sparse : tensor<3xi32> = sparse<[[1]], [5]>
ballast.parameter @empty : tensor<0xf32> = dense<>

func.func @main()
    -> (!ballast.ref<3xi1>, !ballast.ref<?xi16>, !ballast.ref<3xi32>, !ballast.ref<0xf32>) {
  %0 = ballast.get @bits : !ballast.ref<3xi1>
  %1 = ballast.get @dynamic : !ballast.ref<?xi16>
  %2 = ballast.get @sparse : !ballast.ref<3xi32>
  %3 = ballast.get @empty : !ballast.ref<0xf32>
  return %0, %1, %2, %3
      : !ballast.ref<3xi1>, !ballast.ref<?xi16>, !ballast.ref<3xi32>, !ballast.ref<0xf32>
}
