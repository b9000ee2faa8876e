// RUN: ballast-run %s --input [-2,-3] --input 3 | FileCheck %s
// RUN: ballast-run %s --input [-2,-3] --input 3 --reference | FileCheck %s
// CHECK: result 0: I16[2] = [-3, -2]

// Both elements are NaNs as bf16, and trade places three times.
func.func @main(%bits: !ballast.ref<2xi16>, %turns: index) -> tensor<2xi16> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %floats = ballast.bitcast %bits : !ballast.ref<2xi16> to !ballast.ref<2xbf16>
  %old = ballast.read %floats : tensor<2xbf16>
  %first = tensor.extract %old[%c0] : tensor<2xbf16>
  %second = tensor.extract %old[%c1] : tensor<2xbf16>
  %pair:2 = scf.for %i = %c0 to %turns step %c1 iter_args(%a = %first, %b = %second)
      -> (bf16, bf16) {
    scf.yield %b, %a : bf16, bf16
  }
  %new = tensor.from_elements %pair#0, %pair#1 : tensor<2xbf16>
  ballast.inplace %floats = %new : tensor<2xbf16>
  %now = ballast.read %bits : tensor<2xi16>
  return %now : tensor<2xi16>
}

func.func private @exchange(%a: bf16, %b: bf16) -> (bf16, bf16) attributes {no_inline} {
  return %b, %a : bf16, bf16
}

// The same through the arguments and results of a call.
// RUN: ballast-run %s --entry called --input [-2,-3] | FileCheck %s
func.func @called(%bits: !ballast.ref<2xi16>) -> tensor<2xi16> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %floats = ballast.bitcast %bits : !ballast.ref<2xi16> to !ballast.ref<2xbf16>
  %old = ballast.read %floats : tensor<2xbf16>
  %first = tensor.extract %old[%c0] : tensor<2xbf16>
  %second = tensor.extract %old[%c1] : tensor<2xbf16>
  %pair:2 = call @exchange(%first, %second) : (bf16, bf16) -> (bf16, bf16)
  %new = tensor.from_elements %pair#0, %pair#1 : tensor<2xbf16>
  ballast.inplace %floats = %new : tensor<2xbf16>
  %now = ballast.read %bits : tensor<2xi16>
  return %now : tensor<2xi16>
}
