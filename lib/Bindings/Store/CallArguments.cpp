//===- CallArguments.cpp - The arguments of one call ----------------------===//
//
// `torch.compile` passes every weight as an argument, and Python would need
// milliseconds to look at some hundreds of them. So an ordinary PyTorch tensor
// is read here, through DLPack's C exchange interface. Whatever is unusual goes
// to `_interop.py`, which knows what to do with it and has the errors.
//
//===----------------------------------------------------------------------===//

#include "CallArguments.h"

#include "DLPackTypes.h"
#include "TensorExchange.h"

#include <algorithm>
#include <optional>

using namespace ballast::python;
namespace nb = nanobind;

/// Complex tensors are left out because they may be conjugated views, and
/// floats of 8 bits or fewer because they may be packed.
static bool isOrdinary(const nb::dlpack::dltensor &tensor) {
  using enum nb::dlpack::dtype_code;
  auto code = static_cast<nb::dlpack::dtype_code>(tensor.dtype.code);
  return tensor.data && tensor.byte_offset == 0 &&
         tensor.device.device_type == nb::device::cpu::value &&
         (tensor.strides || tensor.ndim == 0) &&
         (code == Int || code == UInt || code == Float || code == Bfloat ||
          code == Bool);
}

namespace {
/// Reads the tensors of PyTorch's own classes.
struct TensorReader {
  explicit TensorReader(const nb::tuple &types)
      : types(types), table(TensorExchange::of(types[0])) {}

  /// Returns the tensor's view and sets `storage`, unless it is unusual.
  std::optional<Array> read(nb::handle tensor, nb::object &storage) const;

  const nb::tuple &types;
  const TensorExchange *table;
  nb::object isNegative = types[0].attr("is_neg");
  nb::object storageOf = types[0].attr("untyped_storage");
  nb::object offsetOf = types[0].attr("storage_offset");
  nb::object bytesName = nb::steal(PyUnicode_InternFromString("nbytes"));
};
} // namespace

std::optional<Array> TensorReader::read(nb::handle tensor,
                                        nb::object &storage) const {
  nb::dlpack::dltensor found;
  auto isType = [&](nb::handle type) { return tensor.type().is(type); };
  if (!table || std::none_of(types.begin(), types.end(), isType))
    return std::nullopt;
  if (table->describe(tensor.ptr(), &found) != 0) {
    PyErr_Clear();
    return std::nullopt;
  }
  if (!isOrdinary(found) || nb::cast<bool>(isNegative(tensor)))
    return std::nullopt;
  Array array({fromDLPack(found.dtype), found.ndim, found.shape, found.data},
              nullptr);
  std::copy_n(found.strides, found.ndim, array.strides.begin());

  // A storage may have been freed or shrunk under its tensors.
  storage = storageOf(tensor);
  auto [begin, end] = array.extent();
  int64_t needed =
      nb::cast<int64_t>(offsetOf(tensor)) * array.width() + (end - begin);
  if (nb::cast<int64_t>(storage.attr(bytesName)()) < needed)
    return std::nullopt;
  return array;
}

CallArguments::CallArguments(const nb::tuple &values,
                             const nb::tuple &plainTypes,
                             const nb::callable &convert) {
  std::optional<TensorReader> reader;
  if (!plainTypes.empty())
    reader.emplace(plainTypes);
  arrays.reserve(values.size());
  storages.reserve(values.size());
  for (nb::handle value : values) {
    std::optional<Array> array;
    if (reader)
      array = reader->read(value, storages.emplace_back());
    arrays.push_back(array ? std::move(*array)
                           : nb::cast<Array>(convert(arrays.size())));
  }
}
