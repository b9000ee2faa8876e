//===- MemoryReport.cpp - Who holds a store's memory ----------------------===//
//
// The store's `Monitor` (Device/Observer.h) knows each allocation that came
// from the system, but not what is in it: one allocation may hold many
// parameters or chunks of tags. So the report visits every parameter, tag and
// result, and each claims its bytes from the allocation that contains them.
// Whatever is unclaimed is listed too:
//
//   allocation  [ w: 64 | b: 8 | padding: 56 ]
//   report      parameter w 64, parameter b 8, spare 56
//
// The report therefore adds up to what the store has taken from the system.
//
//===----------------------------------------------------------------------===//

#include "ballast/Runtime/MemoryReport.h"

#include "Runtime/Program/Program.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>
#include <set>

using namespace ballast;
using namespace ballast::runtime;

struct BallastMemoryReport {
  std::vector<BallastBufferInfo> buffers;
  /// These own the strings and the lists of tags that `buffers` points to.
  std::set<std::string, std::less<>> texts;
  std::set<std::vector<const char *>> tagLists;

  /// Guards `json`, which is made when it is first asked for.
  mutable std::mutex formatting;
  mutable std::string json;
};

namespace {
/// Fills a report, under the store's lock.
class Survey {
public:
  Survey(Store &store, BallastMemoryReport &report)
      : store(store), monitor(*store.observer.monitor), report(report),
        allocations(monitor.allocations()), claimed(allocations.size()) {}

  void addStorage(const Parameter &parameter);
  void addTags(const Parameter &parameter);
  void addResults();
  /// Lists the unclaimed bytes of each allocation, so it has to come last.
  void addRest();

private:
  const char *keep(std::string_view text) {
    return report.texts.emplace(text).first->c_str();
  }
  void setTags(BallastBufferInfo &buffer, std::vector<const char *> tags) {
    buffer.tagCount = static_cast<int32_t>(tags.size());
    buffer.tags = report.tagLists.insert(std::move(tags)).first->data();
  }
  BallastBufferInfo describe(BallastBufferRole role, const void *data,
                             int64_t bytes, const Origin &origin);
  void addEntry(const Entry &entry, const char *parameter, size_t chunk,
                std::vector<const char *> tags);
  /// Counts the bytes as claimed from the allocation that contains them, and
  /// returns that allocation.
  const Monitor::Allocation &claim(const std::byte *data, int64_t bytes);

  Store &store;
  Monitor &monitor;
  BallastMemoryReport &report;
  std::vector<Monitor::Allocation> allocations;
  /// How many bytes of each of `allocations` have been claimed.
  std::vector<int64_t> claimed;
};
} // namespace

BallastBufferInfo Survey::describe(BallastBufferRole role, const void *data,
                                   int64_t bytes, const Origin &origin) {
  BallastBufferInfo buffer = {};
  buffer.role = role;
  buffer.address = data;
  buffer.bytes = bytes;
  buffer.operation = origin.operation;
  buffer.location = keep(monitor.locationOf(origin));
  return buffer;
}

const Monitor::Allocation &Survey::claim(const std::byte *data, int64_t bytes) {
  auto after = std::ranges::upper_bound(allocations, data, {},
                                        &Monitor::Allocation::data);
  size_t index = after - allocations.begin() - 1;
  claimed.at(index) += bytes;
  return allocations[index];
}

void Survey::addStorage(const Parameter &parameter) {
  if (!parameter.data())
    return;
  BallastBufferRole role = BallastBufferBound;
  BallastMemoryKind kind = store.cuda ? BallastMemoryDevice : BallastMemoryHost;
  Origin origin{"bind"};
  if (parameter.whole.storage->isOwned()) {
    role = BallastBufferParameter;
    origin = *claim(parameter.data(), parameter.bytes()).origin;
  }
  if (!parameter.location.empty())
    origin.location = parameter.location.c_str();
  BallastBufferInfo buffer =
      describe(role, parameter.data(), parameter.bytes(), origin);
  buffer.memory = kind;
  buffer.parameter = keep(parameter.name);
  report.buffers.push_back(buffer);
}

/// Whether `next` directly follows `last`, both in memory and in the parameter,
/// and has the same holders and origin. The two are then listed as one buffer.
static bool continues(const BallastBufferInfo &last,
                      const BallastBufferInfo &next) {
  return last.parameter == next.parameter && last.tags == next.tags &&
         last.memory == next.memory && last.operation == next.operation &&
         last.location == next.location &&
         last.offset + last.bytes == next.offset &&
         static_cast<const std::byte *>(last.address) + last.bytes ==
             next.address;
}

void Survey::addEntry(const Entry &entry, const char *parameter, size_t chunk,
                      std::vector<const char *> tags) {
  const std::byte *data =
      entry.isDense() ? entry.data() : entry.delta()->data();
  const Monitor::Allocation &allocation = claim(data, entry.heldBytes());
  BallastBufferInfo buffer =
      describe(BallastBufferTag, data, entry.heldBytes(),
               entry.isDense() ? *entry.origin : *allocation.origin);
  buffer.memory = allocation.kind;
  buffer.parameter = parameter;
  buffer.offset = ChunkOf{nullptr, chunk}.offset();
  setTags(buffer, std::move(tags));
  if (!report.buffers.empty() && continues(report.buffers.back(), buffer))
    report.buffers.back().bytes += buffer.bytes;
  else
    report.buffers.push_back(buffer);
}

void Survey::addTags(const Parameter &parameter) {
  struct Holder {
    const char *name;
    std::span<const std::shared_ptr<Entry>> entries;
  };
  std::vector<Holder> holders;
  const char *name = keep(parameter.name);
  for (const Tag *tag : store.tags.all()) {
    Contents held = tag->valueOf(parameter).value_or(HeldValue()).contents;
    if (!held.entries.empty()) {
      holders.push_back({keep(tag->name), held.entries});
    } else if (held.bytes > 0) {
      // The reference lowering's tags hold a dense copy in a `std::vector`.
      // Such a copy is not shared, and is in none of the store's allocations.
      BallastBufferInfo &buffer = report.buffers.emplace_back(
          describe(BallastBufferTag, held.dense, held.bytes, {"backup"}));
      buffer.parameter = name;
      setTags(buffer, {keep(tag->name)});
    }
  }

  auto holdersOf = [&](const Entry &entry, size_t chunk) {
    std::vector<const char *> tags;
    for (const Holder &other : holders)
      if (other.entries[chunk].get() == &entry)
        tags.push_back(other.name);
    return tags;
  };
  for (const Holder &holder : holders) {
    for (size_t chunk = 0; chunk < holder.entries.size(); ++chunk) {
      // The entry comes first, and then the links of its chain that no tag
      // holds. Each is listed once, by the first tag that leads to it.
      std::vector<const char *> tags = holdersOf(*holder.entries[chunk], chunk);
      if (tags.front() != holder.name)
        continue;
      const Entry *link = holder.entries[chunk].get();
      do {
        addEntry(*link, name, chunk, tags);
        link = link->base().get();
      } while (link && holdersOf(*link, chunk).empty());
    }
  }
}

void Survey::addResults() {
  for (const BallastResults *results : store.results) {
    for (const BallastResults::Value &value : results->values) {
      const Buffer &held = value.buffer;
      // The result may have been dropped, or be a kernel's memory.
      if (!held.isFrom(store.hostScratch) && !held.isFrom(store.host.heap()))
        continue;
      claim(held.data(), held.capacity());
      report.buffers.push_back(describe(BallastBufferResult, held.data(),
                                        held.capacity(), *value.origin));
    }
  }
}

void Survey::addRest() {
  std::vector<const std::byte *> slabs, cached;
  store.parameters.arena.listSlabs(slabs);
  store.tags.engine.pool.listSlabs(slabs);
  store.hostScratch.listCached(cached);
  if (store.cudaScratch)
    store.cudaScratch->listCached(cached);
  std::ranges::sort(slabs);
  std::ranges::sort(cached);

  for (size_t index = 0; index < allocations.size(); ++index) {
    const auto &[data, bytes, kind, origin] = allocations[index];
    if (claimed[index] == bytes)
      continue;
    BallastBufferRole role = BallastBufferOther;
    if (claimed[index] > 0 || std::ranges::binary_search(slabs, data))
      role = BallastBufferSpare;
    else if (std::ranges::binary_search(cached, data))
      role = BallastBufferCached;
    report.buffers.push_back(
        describe(role, data, bytes - claimed[index], *origin));
    report.buffers.back().memory = kind;
  }
}

BallastStatus *ballastStoreReportMemory(BallastStore *store,
                                        BallastMemoryReport **report) {
  BALLAST_BEGIN_MAKING(report, store);
  auto take = [&](Store &state) {
    auto taken = std::make_unique<BallastMemoryReport>();
    Survey survey(state, *taken);
    for (const Parameter *parameter : state.parameters.inOrderOfName()) {
      survey.addStorage(*parameter);
      survey.addTags(*parameter);
    }
    survey.addResults();
    survey.addRest();
    *report = taken.release();
  };
  return withStore(store, take, /*usesDevice=*/false);
}

void ballastMemoryReportRelease(BallastMemoryReport *report) { delete report; }

int64_t ballastMemoryReportCount(const BallastMemoryReport *report) {
  return std::ssize(report->buffers);
}

BallastBufferInfo ballastMemoryReportBuffer(const BallastMemoryReport *report,
                                            int64_t index) {
  if (index < 0 || index >= ballastMemoryReportCount(report))
    return {};
  return report->buffers[index];
}

/// Writes the report as JSON with one buffer on each line, for `grep`.
static std::string format(std::span<const BallastBufferInfo> buffers) {
  using Json = nlohmann::ordered_json;
  constexpr std::array kinds = {"host", "pinned", "device", "disk"};
  constexpr std::array roles = {"parameter", "bound", "tag",  "result",
                                "cached",    "spare", "other"};
  std::array<int64_t, kinds.size()> owned = {};
  std::string lines;
  for (const BallastBufferInfo &buffer : buffers) {
    if (buffer.role != BallastBufferBound)
      owned[buffer.memory] += buffer.bytes;
    Json line = {{"role", roles[buffer.role]},
                 {"memory", kinds[buffer.memory]},
                 {"bytes", buffer.bytes}};
    if (buffer.parameter) {
      line["parameter"] = buffer.parameter;
      line["offset"] = buffer.offset;
    }
    for (const char *tag : std::span(buffer.tags, buffer.tagCount))
      line["tags"].push_back(tag);
    line["operation"] = buffer.operation;
    line["location"] = buffer.location;
    lines += lines.empty() ? "\n" : ",\n";
    lines += line.dump(-1, ' ', false, Json::error_handler_t::replace);
  }
  Json totals;
  for (size_t kind = 0; kind < kinds.size(); ++kind)
    totals[kinds[kind]] = owned[kind];
  return join(R"({"owned_bytes":)", totals.dump(), R"(,"buffers":[)", lines,
              "\n]}\n");
}

BallastStatus *ballastMemoryReportFormat(const BallastMemoryReport *report,
                                         const char **json) {
  BALLAST_BEGIN_MAKING(json, report);
  return toStatus([&] {
    std::scoped_lock lock(report->formatting);
    if (report->json.empty())
      report->json = format(report->buffers);
    *json = report->json.c_str();
  });
}
