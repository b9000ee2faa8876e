//===- DefineArray.cpp - The class _store.Array ---------------------------===//
//
// An Array comes from another library through a DLPack capsule, and goes back
// through DLPack or the buffer protocol, without a copy either way:
//
//   array = Array.from_capsule(tensor.__dlpack__())
//   numpy.asarray(memoryview(array.export()))
//
// The other methods view, copy, cast and compare elements, so that the package
// needs neither NumPy nor PyTorch for that.
//
//===----------------------------------------------------------------------===//

#include "Bindings/Interop/Array.h"
#include "Bindings/Interop/Errors.h"
#include "Bindings/Interop/Gil.h"
#include "DLPackTypes.h"
#include "StoreModule.h"
#include "ballast/Runtime/Cast.h"

#include <nanobind/ndarray.h>

#include <algorithm>
#include <array>

using namespace ballast::python;
namespace nb = nanobind;

static Array importCapsule(nb::handle capsule) {
  using Imported = nb::ndarray<nb::ro>;
  nb::ndarray<> writable;
  bool isWritable = nb::try_cast(capsule, writable, /*convert=*/false);
  auto imported = std::make_shared<Imported>(writable);
  if (!isWritable && !nb::try_cast(capsule, *imported, /*convert=*/false))
    throw Error("'__dlpack__' did not return a usable DLPack capsule");

  Array array({fromDLPack(imported->dtype()),
               static_cast<int32_t>(imported->ndim()), imported->shape_ptr(),
               const_cast<void *>(imported->data())},
              imported);
  std::copy_n(imported->stride_ptr(), imported->ndim(), array.strides.begin());
  array.isReadOnly = !isWritable;
  int kind = imported->device_type();
  if (kind == nb::device::cuda::value)
    array.device = imported->device_id();
  else if (kind != nb::device::cpu::value &&
           kind != nb::device::cuda_host::value)
    throw Error("the tensor is on a device of DLPack's type " +
                std::to_string(kind) + ", and not on the host or on CUDA");
  return array;
}

template <typename... Traits>
static nb::object exportAs(const Array &array, nb::handle owner) {
  std::vector<size_t> shape(array.shape.begin(), array.shape.end());
  return nb::ndarray<nb::array_api, Traits...>(
             array.data, shape.size(), shape.data(), owner,
             array.strides.data(), toDLPack(array.element),
             array.device < 0 ? nb::device::cpu::value
                              : nb::device::cuda::value,
             std::max(array.device, 0))
      .cast(nb::rv_policy::reference);
}

/// Returns an object with `__dlpack__` and the buffer protocol, which keeps
/// `owner` alive, or `self` if that is None. An owner has to keep `self` alive.
static nb::object exportArray(nb::handle_t<Array> self, nb::handle owner) {
  const auto &array = nb::cast<const Array &>(self);
  if (owner.is_none())
    owner = self;
  return array.isReadOnly ? exportAs<nb::ro>(array, owner)
                          : exportAs<>(array, owner);
}

static Array makeScalar(const std::string &element, const nb::bytes &bytes) {
  Array array = Array::allocate(parseElement(element), {});
  if (std::cmp_not_equal(bytes.size(), array.bytes()))
    throw Error("the bytes do not fit the element type");
  std::memcpy(array.data, bytes.data(), bytes.size());
  return array;
}

/// Allocates a vector of zeros. With `calloc`, pages that are never written
/// cost no memory.
static Array zeros(const std::string &name, int64_t count) {
  BallastElement element = parseElement(name);
  void *data = count < 0 ? nullptr
                         : std::calloc(std::max<int64_t>(count, 1),
                                       ballastElementBytes(element));
  if (!data)
    throw std::bad_alloc();
  return {{element, 1, &count, data}, std::shared_ptr<void>(data, std::free)};
}

static Array reinterpret(Array array, const std::string &name) {
  BallastElement element = parseElement(name);
  if (ballastElementBytes(element) != array.width())
    throw Error("the element types differ in size");
  array.element = element;
  return array;
}

/// Views some elements of the dense array `base`, in which `offset` and
/// `strides` count. They may come from a file, so they are checked.
static Array view(const Array &base, const Sizes &shape, const Sizes &strides,
                  int64_t offset) {
  Array result = base;
  result.shape = shape;
  result.strides = strides;
  int64_t last = offset, reach = 0;
  bool fits = base.isDense() && offset >= 0 && shape.size() == strides.size();
  for (size_t axis = 0; fits && axis < shape.size(); ++axis)
    fits = shape[axis] > 0 && strides[axis] >= 0 &&
           !__builtin_mul_overflow(shape[axis] - 1, strides[axis], &reach) &&
           !__builtin_add_overflow(last, reach, &last);
  if (!fits || last >= base.count())
    throw Error("the view does not fit its base");
  result.data += offset * base.width();
  return result;
}

static Array cast(const Array &array, const std::string &name) {
  array.requireHost();
  BallastElement element = parseElement(name);
  if (!ballastCanCast(array.element, element))
    throw Error("cannot cast " + array.elementName() + " to " + name);
  Array source = array.dense(), result = Array::allocate(element, array.shape);
  ballastCast(source.element, source.data, element, result.data,
              result.count());
  return result;
}

static bool haveSameType(const Array &first, const Array &second) {
  return first.element == second.element && first.shape == second.shape;
}

static bool haveEqualBits(const Array &first, const Array &second) {
  first.requireHost();
  second.requireHost();
  return haveSameType(first, second) &&
         (first.count() == 0 ||
          std::memcmp(first.dense().data, second.dense().data, first.bytes()) ==
              0);
}

static void assign(const Array &target, const Array &source) {
  if (target.isReadOnly || !haveSameType(target, source))
    throw Error("the target is read-only, or of another type");
  target.assign(target.mayOverlap(source) ? source.copy() : source);
}

/// Swaps the elements of two arrays. If they overlap, the result is as if both
/// were read, then `first` written, and then `second`.
static void exchange(const Array &first, const Array &second) {
  first.requireHost();
  second.requireHost();
  if (first.isReadOnly || second.isReadOnly || !haveSameType(first, second))
    throw Error("one of the tensors is read-only, or of another type");
  if (!first.isDense() || !second.isDense() || first.mayOverlap(second)) {
    Array firstValue = first.copy(), secondValue = second.copy();
    first.assign(secondValue);
    second.assign(firstValue);
    return;
  }
  std::array<std::byte, 4096> block;
  for (int64_t done = 0, total = first.bytes(); done < total;
       done += std::ssize(block)) {
    size_t bytes = std::min<size_t>(block.size(), total - done);
    std::memcpy(block.data(), first.data + done, bytes);
    std::memcpy(first.data + done, second.data + done, bytes);
    std::memcpy(second.data + done, block.data(), bytes);
  }
}

void ballast::python::defineArray(nb::module_ &module) {
  nb::class_<Array>(module, "Array")
      .def_static("from_capsule", importCapsule)
      .def_static("scalar", makeScalar)
      .def_static("zeros", zeros)
      .def_prop_ro("element", &Array::elementName)
      .def_ro("shape", &Array::shape)
      .def_ro("strides", &Array::strides)
      .def_ro("device", &Array::device)
      .def_ro("is_read_only", &Array::isReadOnly)
      .def_prop_ro("is_dense", &Array::isDense)
      .def_prop_ro("width", &Array::width)
      .def_prop_ro("address", &Array::address)
      .def("export", exportArray, nb::arg("owner") = nb::none())
      .def(
          "await_on",
          [](const Array &array, uintptr_t stream) {
            if (array.awaitOn)
              // NOLINTNEXTLINE(performance-no-int-to-ptr)
              array.awaitOn(reinterpret_cast<void *>(stream));
          },
          ReleasesGil())
      .def("reinterpret", reinterpret)
      .def("view", view)
      .def("copy", &Array::copy, ReleasesGil())
      .def("cast", cast, ReleasesGil())
      .def("has_bits_of", haveEqualBits, ReleasesGil())
      .def("assign", assign, ReleasesGil())
      .def("swap", exchange, ReleasesGil());
}
