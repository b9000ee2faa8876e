// Keys that are equal in their low 32 bits are still different keys.
// DEFINE: %{run} = ballast-run %s --json --input
// RUN: %{run} 1 | FileCheck %s -DCASE=10
// RUN: %{run} 4294967297 | FileCheck %s -DCASE=20
// RUN: %{run} 8589934593 | FileCheck %s -DCASE=30
// RUN: %{run} 8589934593 --reference | FileCheck %s -DCASE=30
// CHECK: "results":{{\[}}[[CASE]],[[CASE]]]
func.func @main(%key: i64) -> (i32, i32) {
  %low = arith.constant 10 : i32
  %high = arith.constant 20 : i32
  %other = arith.constant 30 : i32
  %index = arith.index_cast %key : i64 to index
  %chosen = scf.index_switch %index -> i32
  case 1 { scf.yield %low : i32 }
  case 4294967297 { scf.yield %high : i32 }
  default { scf.yield %other : i32 }
  cf.switch %key : i64, [default: ^end(%other : i32), 1: ^end(%low : i32), 4294967297: ^end(%high : i32)]
^end(%reached: i32):
  return %chosen, %reached : i32, i32
}
