//===- OwnTiles.h - Reading a tile where it is about to be written -*- C++
//-*-===//

#ifndef BALLAST_LIB_TRANSFORMS_BUFFERIZE_INPLACE_OWNTILES_H
#define BALLAST_LIB_TRANSFORMS_BUFFERIZE_INPLACE_OWNTILES_H

#include "mlir/Interfaces/LoopLikeInterface.h"

namespace ballast {

/// Makes the body of a tiled loop read the tensor that the loop carries, and
/// not its initial value, if each iteration reads only elements that no other
/// writes. The initial value is then not needed during the loop, which can
/// update it in place. Call it on outer loops first.
void readOwnTilesInside(mlir::LoopLikeOpInterface loop);

} // namespace ballast

#endif // BALLAST_LIB_TRANSFORMS_BUFFERIZE_INPLACE_OWNTILES_H
