// Returns what the call before it kept, and updates its reference argument.
ballast.parameter @history : tensor<?xf32> attributes {aliases = ["past"]}
ballast.tag @last

func.func @main(%r: !ballast.ref<?xf32>, %scale: f32) -> tensor<?xf32> {
  %history = ballast.get @history : !ballast.ref<?xf32>
  %started = ballast.has_backup @last
  scf.if %started {
  } else {
    ballast.backup @last
  }
  %kept = ballast.peek @last, @history : tensor<?xf32>
  ballast.backup @last

  %size = ballast.dim %r, 0 : !ballast.ref<?xf32>
  %scales = tensor.splat %scale[%size] : tensor<?xf32>
  %old = ballast.read %r : tensor<?xf32>
  %new = arith.mulf %old, %scales : tensor<?xf32>
  ballast.inplace %r = %new : tensor<?xf32>
  ballast.inplace %history = %new : tensor<?xf32>
  return %kept : tensor<?xf32>
}
