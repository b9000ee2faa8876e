// RUN: ballast-opt %s --ballast-resolve-inplace --verify-diagnostics -o /dev/null

ballast.parameter @carried : tensor<i32> = dense<0>
ballast.parameter @written : tensor<i32> = dense<0>

// The loop is replaced, to carry @written, before @second is looked at.
func.func @first(%n: index, %x: tensor<i32>) {
  // expected-remark @+1 {{parameter @carried stays in memory}}
  %carried = ballast.get @carried : !ballast.ref<i32>
  %written = ballast.get @written : !ballast.ref<i32>
  // expected-note @+1 {{here}}
  %last = scf.for %i = %n to %n step %n iter_args(%r = %carried) -> !ballast.ref<i32> {
    ballast.inplace %written = %x : tensor<i32>
    scf.yield %r : !ballast.ref<i32>
  }
  return
}

func.func @second() -> tensor<i32> {
  // expected-remark @+1 {{because a reference to it is passed to 'scf.for'}}
  %carried = ballast.get @carried : !ballast.ref<i32>
  %value = ballast.read %carried : tensor<i32>
  return %value : tensor<i32>
}
