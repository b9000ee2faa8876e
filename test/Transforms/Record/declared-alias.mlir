// RUN: ballast-run %s --json | FileCheck %s --check-prefix=VALUE
// RUN: ballast-run %s --json --reference | FileCheck %s --check-prefix=VALUE
// VALUE{LITERAL}: "results":[[1.0]],"stats"

// An alias names its parameter even in a module with nothing to capture.
ballast.parameter @embed : tensor<1xf32> = dense<1.0> attributes {aliases = ["head"]}
ballast.tag @t covers [@head]

func.func @main() -> tensor<1xf32> {
  ballast.backup @t
  %saved = ballast.peek @t, @head : tensor<1xf32>
  return %saved : tensor<1xf32>
}
