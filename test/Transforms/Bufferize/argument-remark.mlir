// RUN: ballast-opt %s --ballast-bufferize --verify-diagnostics -o /dev/null

func.func @main(%r: !ballast.ref<2xf32>) -> tensor<2xf32> {
  %value = ballast.read %r : tensor<2xf32>
  // expected-remark @+1 {{a 'tensor<2xf32>' is copied out of a reference, because it is returned}}
  return %value : tensor<2xf32>
}
