// A loop that is made of blocks updates its tensors where they lie.
// RUN: ballast-run %s --input 3 --json --count-copies | FileCheck %s --check-prefixes=CHECK,COPIES
// RUN: ballast-run %s --input 3 --json --reference | FileCheck %s
// CHECK: "results":[7,4,9]
// COPIES-SAME: "copied_bytes":0

ballast.parameter @a : tensor<8xindex> = dense<5>
ballast.parameter @b : tensor<8xindex> = dense<1>
ballast.parameter @c : tensor<8xindex> = dense<0>

func.func @main(%n: index) -> (index, index, index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %a = ballast.get @a : !ballast.ref<8xindex>
  %b = ballast.get @b : !ballast.ref<8xindex>
  %c = ballast.get @c : !ballast.ref<8xindex>
  %a0 = ballast.read %a : tensor<8xindex>
  %b0 = ballast.read %b : tensor<8xindex>
  cf.br ^head(%c0, %a0, %b0 : index, tensor<8xindex>, tensor<8xindex>)

// This loop tests first, and leaves with its tensors in another order.
^head(%i: index, %s: tensor<8xindex>, %t: tensor<8xindex>):
  %more = arith.cmpi slt, %i, %n : index
  cf.cond_br %more, ^body, ^between(%t, %s : tensor<8xindex>, tensor<8xindex>)
^body:
  %old = tensor.extract %s[%i] : tensor<8xindex>
  %new = arith.addi %old, %i : index
  %s1 = tensor.insert %new into %s[%i] : tensor<8xindex>
  %t1 = tensor.insert %n into %t[%i] : tensor<8xindex>
  %j = arith.addi %i, %c1 : index
  cf.br ^head(%j, %s1, %t1 : index, tensor<8xindex>, tensor<8xindex>)
^between(%b1: tensor<8xindex>, %a1: tensor<8xindex>):
  ballast.inplace %a = %a1 : tensor<8xindex>
  ballast.inplace %b = %b1 : tensor<8xindex>
  %u0 = ballast.read %c : tensor<8xindex>
  cf.br ^again(%c0, %u0 : index, tensor<8xindex>)

// This one tests last.
^again(%k: index, %u: tensor<8xindex>):
  %square = arith.muli %k, %k : index
  %u1 = tensor.insert %square into %u[%k] : tensor<8xindex>
  %l = arith.addi %k, %c1 : index
  %repeats = arith.cmpi slt, %k, %n : index
  cf.cond_br %repeats, ^again(%l, %u1 : index, tensor<8xindex>), ^end
^end:
  ballast.inplace %c = %u1 : tensor<8xindex>
  %last = arith.subi %n, %c1 : index
  %x = tensor.extract %a1[%last] : tensor<8xindex>
  %written = tensor.extract %b1[%last] : tensor<8xindex>
  %kept = tensor.extract %b1[%n] : tensor<8xindex>
  %y = arith.addi %written, %kept : index
  %z = tensor.extract %u1[%n] : tensor<8xindex>
  return %x, %y, %z : index, index, index
}
