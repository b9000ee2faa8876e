// RUN: not ballast-run %s 2>&1 | FileCheck %s

// Only a tensor becomes a parameter, and nothing else can hold a global's state.
// CHECK: error: {{.*}}{{count|ml_program}}
ml_program.global private mutable @count(1 : i32) : i32

func.func @main() -> i32 {
  %value = ml_program.global_load @count : i32
  return %value : i32
}
