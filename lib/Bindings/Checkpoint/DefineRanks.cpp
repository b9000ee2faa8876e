//===- DefineRanks.cpp - The class _checkpoint.Ranks ----------------------===//
//
// Lets the ranks of `torch.distributed` write a checkpoint with the same code
// as those of MPI. Only the transport is Python's (_ranks.py).
//
//===----------------------------------------------------------------------===//

#include "Bindings/Interop/Errors.h"
#include "Bindings/Interop/Gil.h"
#include "CheckpointModule.h"

using namespace ballast;
using namespace ballast::python;
namespace nb = nanobind;

static nb::list listMessages(const BallastMessage *messages, int32_t count) {
  nb::list list;
  for (auto [peer, data, bytes] : std::span(messages, count))
    list.append(nb::make_tuple(
        peer, nb::steal(PyMemoryView_FromMemory(static_cast<char *>(data),
                                                bytes, PyBUF_WRITE))));
  return list;
}

RankGroup Ranks::group() {
  auto call = [](void *self, int32_t, const BallastMessage *sends,
                 int32_t sendCount, const BallastMessage *receives,
                 int32_t receiveCount) -> BallastStatus * {
    nb::gil_scoped_acquire acquired;
    try {
      static_cast<Ranks *>(self)->exchange(
          listMessages(sends, sendCount), listMessages(receives, receiveCount));
      return nullptr;
    } catch (const nb::python_error &error) {
      return ballastStatusCreate(nb::str(error.value()).c_str());
    }
  };
  return {{rank, count, 0, call, this}};
}

static std::vector<std::string> gather(Ranks &ranks, const std::string &own) {
  return check(ranks.group().gather(own));
}

void python::defineRanks(nb::module_ &module) {
  nb::class_<Ranks>(module, "Ranks")
      .def(nb::init<int32_t, int32_t, nb::callable>())
      .def("gather", gather, ReleasesGil());
}
