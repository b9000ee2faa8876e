//===- NpyTensor.cpp - A NumPy array as a tensor --------------------------===//

#include "ElementKind.h"
#include "InputFormats.h"
#include "NpyHeader.h"
#include "ballast/Checkpoint/Escape.h"

#include <algorithm>
#include <array>
#include <cstring>

using namespace ballast;

namespace {
struct NumpyType {
  BallastElement element;
  std::string_view code;
  const char *name;
};
} // namespace

/// NumPy has no bfloat16 of its own, and saves that of ml_dtypes as two opaque
/// bytes. One opaque byte could be any 8-bit float, so it is not accepted.
static constexpr auto numpyTypes = std::to_array<NumpyType>({
    {BallastElementBool, "b1", "bool"},
    {BallastElementI8, "i1", "int8"},
    {BallastElementU8, "u1", "uint8"},
    {BallastElementI16, "i2", "int16"},
    {BallastElementU16, "u2", "uint16"},
    {BallastElementI32, "i4", "int32"},
    {BallastElementU32, "u4", "uint32"},
    {BallastElementI64, "i8", "int64"},
    {BallastElementU64, "u8", "uint64"},
    {BallastElementF16, "f2", "float16"},
    {BallastElementBF16, "V2", "bfloat16"},
    {BallastElementF32, "f4", "float32"},
    {BallastElementF64, "f8", "float64"},
    {BallastElementC64, "c8", "complex64"},
    {BallastElementC128, "c16", "complex128"},
});

static Result<> checkElement(std::string_view descr, const InputType &type) {
  auto wanted =
      std::ranges::find(numpyTypes, type.element, &NumpyType::element);
  if (wanted == numpyTypes.end())
    return Failure{std::string(".npy has no type for ") +
                   ballastElementName(type.element) +
                   "; give the value as JSON"};

  std::string_view code = descr.substr(descr.find_first_of("<>|=") == 0);
  auto held = std::ranges::find(numpyTypes, code, &NumpyType::code);
  bool known = held != numpyTypes.end();
  bool sameWidthInteger =
      known && isInteger(held->element) && isInteger(type.element) &&
      ballastElementBytes(held->element) == ballastElementBytes(type.element);
  if (held == wanted || (type.signless && sameWidthInteger))
    return {};
  return Failure{"it holds " + (known ? held->name : quoteText(descr)) +
                 ", not " + wanted->name + "; convert it with astype('" +
                 wanted->name + "')"};
}

/// Fills `tensor` from data in which the first index changes fastest.
static void copyColumnMajor(const std::byte *source, HostTensor &tensor) {
  int64_t width = ballastElementBytes(tensor.element);
  size_t rank = tensor.shape.size();
  std::vector<int64_t> strides(rank, width), index(rank, 0);
  for (size_t axis = 1; axis < rank; ++axis)
    strides[axis] = strides[axis - 1] * tensor.shape[axis - 1];

  int64_t from = 0;
  for (int64_t to = 0; to < std::ssize(tensor.data); to += width) {
    std::memcpy(&tensor.data[to], source + from, width);
    for (size_t axis = rank; axis-- > 0;) {
      from += strides[axis];
      if (++index[axis] < tensor.shape[axis])
        break;
      from -= strides[axis] * std::exchange(index[axis], 0);
    }
  }
}

Result<HostTensor> ballast::parseNpyTensor(std::string_view bytes,
                                           const InputType &type) {
  Result<NpyHeader> header = parseNpyHeader(bytes);
  if (!header)
    return header.failure();
  if (Result<> matches = checkElement(header->descr, type); !matches)
    return matches.failure();
  Result<int64_t> size = checkedByteSize(type.element, header->shape);
  if (!size)
    return size.failure();
  if (*size != std::ssize(header->data))
    return Failure{"its shape " + formatShape(header->shape) + " takes " +
                   std::to_string(*size) + " bytes, but it holds " +
                   std::to_string(header->data.size())};

  const auto *data = reinterpret_cast<const std::byte *>(header->data.data());
  HostTensor tensor{type.element, header->shape, {data, data + *size}};
  if (header->fortranOrder)
    copyColumnMajor(data, tensor);
  if (header->descr.starts_with('>')) {
    int64_t width = ballastElementBytes(partOf(type.element));
    for (auto at = tensor.data.begin(); at != tensor.data.end(); at += width)
      std::reverse(at, at + width);
  }
  // NumPy takes any other byte for true, but compiled code reads only one bit.
  if (type.element == BallastElementBool)
    for (std::byte &value : tensor.data)
      value = std::byte{value != std::byte{0}};
  return tensor;
}
