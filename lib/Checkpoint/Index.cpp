//===- Index.cpp - The index of a sharded checkpoint ----------------------===//

#include "Index.h"

#include "Json.h"

#include <nlohmann/json.hpp>

using namespace ballast;
using nlohmann::json;

Result<Index> Index::read(const Storage &file) {
  Result<std::string> text = readJsonText(file);
  Result<json> root = text ? parseJson(*text) : text.failure();
  if (!root)
    return root.failure();
  auto shards = root->find("weight_map");
  if (shards == root->end() || !shards->is_object())
    return Failure{
        "it is JSON, but has no 'weight_map' object, as the index of "
        "a sharded checkpoint does"};
  Index index;
  for (const auto &[name, shard] : shards->items()) {
    if (!shard.is_string())
      return tensorFailure(name, "its shard is not a file's name");
    index.shards.emplace(name, shard.get<std::string>());
  }
  if (auto metadata = root->find("metadata");
      metadata != root->end() && metadata->is_object())
    for (const auto &[key, value] : metadata->items())
      if (value.is_string())
        index.metadata.emplace(key, value.get<std::string>());
  return index;
}

std::string Index::encode(int64_t totalBytes) const {
  json root = {{"metadata", metadata}, {"weight_map", shards}};
  root["metadata"]["total_size"] = totalBytes;
  return root.dump(2) + "\n";
}
