//===- TableTest.cpp - Keys and keyed tables ------------------------------===//

#include "test/Runtime/CudaDouble/CudaDouble.h"
#include "test/Runtime/Sources.h"

#include <algorithm>
#include <array>
#include <bit>
#include <random>

using namespace ballast::test;

namespace {

std::string keysError(const std::string &json) {
  BallastKeys *keys = nullptr;
  std::string message =
      messageOf(ballastKeysParse(json.data(), std::ssize(json), &keys));
  ballastKeysRelease(keys);
  return message;
}

TEST(KeysTest, EqualListsHaveEqualText) {
  std::string text = R"([2,0,1,0.1,-9223372036854775808,18446744073709551615,)"
                     R"(1.8446744073709552e+19,"é\u0000\"",[],[0,["a"],""]])";
  EXPECT_EQ(formatKeys(parseKeys(text).get()), text);
  OwnedKeys keys = parseKeys(
      "\xEF\xBB\xBF [2.0, -0.0, true, 1e-1, -9223372036854775808.0,\r\n"
      R"(18446744073709551615, 18446744073709551616.0, "\u00e9\u0000\"", [],
         [false, ["a"], ""]])");
  EXPECT_EQ(formatKeys(keys.get()), text);
  EXPECT_EQ(ballastKeysCount(keys.get()), 10);
}

TEST(KeysTest, NamesWhatIsNotAKey) {
  EXPECT_EQ(keysError(R"([[2, "a"], 3, [2.0, "a"]])"),
            R"(key [2,"a"] is repeated, at indices 0 and 2)");
  EXPECT_THAT(keysError("[1, true]"), StartsWith("key 1 is repeated"));
  EXPECT_THAT(keysError("[1, null]"), StartsWith("the key at index 1 is null"));
  EXPECT_THAT(keysError("[[1, {}]]"), HasSubstr("index 0 holds an object"));
  EXPECT_THAT(keysError("[1, 2, NaN]"), HasSubstr("index 2 is NaN"));
  EXPECT_THAT(keysError("[-Infinity]"), HasSubstr("index 0 is Infinity"));
  EXPECT_THAT(keysError("[1e999]"), HasSubstr("number overflow"));
  EXPECT_THAT(
      keysError("[18446744073709551617]"),
      HasSubstr("18446744073709551617, an integer of more than 64 bits"));
  for (const char *json : {"7", "{}", "null", R"("[]")"})
    EXPECT_EQ(keysError(json), "the keys are not a JSON list") << json;
  for (const std::string &json : std::vector<std::string>{
           "", "[1,]", "[1] 2", "[\"\xFF\"]", R"(["\ud800"])", {"[1]\0x", 5}})
    EXPECT_THAT(keysError(json), HasSubstr("is not valid JSON")) << json;
  EXPECT_EQ(keysError(std::string(33, '[') + std::string(33, ']')), "");
  EXPECT_THAT(keysError(std::string(100000, '[')),
              HasSubstr("more than 32 deep"));
  std::string huge = '"' + std::string(100000, 'x') + '"';
  EXPECT_LT(keysError("[" + huge + "," + huge + "]").size(), 300U);
}

TEST(KeysTest, ALongKeyIsCutBetweenCharacters) {
  std::string key = "\"";
  for (int count = 0; count < 150; ++count)
    key += "é";
  EXPECT_THAT(keysError("[" + key + "\"," + key + "\"]"),
              StartsWith("key " + key.substr(0, 199) + "... is repeated"));
}

/// Part of a manifest. The fill is the first `fillBytes` of the initial values.
std::string table(const std::string &name, int64_t width,
                  const std::string &keys, int64_t fillBytes = 4,
                  const std::string &more = "") {
  std::string escaped;
  for (char character : keys)
    escaped += character == '"' ? R"(\")" : std::string(1, character);
  return parameter(name, {-1, width},
                   R"("keys":")" + escaped +
                       R"(","fill":{"offset":0,"bytes":)" +
                       std::to_string(fillBytes) + "}" + more);
}

constexpr std::array<int32_t, 4> initialValues = {-7, -8, 20, 10};

class Binding {
public:
  explicit Binding(const Harness &harness) {
    EXPECT_EQ(messageOf(ballastStoreBindKeys(harness.store, "t", &binding)),
              "");
  }
  Binding(const Binding &) = delete;
  Binding &operator=(const Binding &) = delete;
  ~Binding() { ballastKeyBindingRelease(binding); }

  // Both give the failure's message in place of an answer.
  std::string row(const char *key) const {
    int64_t row = -1;
    std::string message = messageOf(ballastKeyBindingRow(binding, key, &row));
    return message.empty() ? std::to_string(row) : message;
  }
  std::string key(int64_t row) const {
    const char *key = nullptr;
    std::string message = messageOf(ballastKeyBindingKey(binding, row, &key));
    return message.empty() ? key : message;
  }

private:
  BallastKeyBinding *binding = nullptr;
};

/// Starts with 20 for key 2 and 10 for key 1, in that order.
class TableTest : public OnEachTarget {
protected:
  void SetUp() override {
    ASSERT_EQ(
        declare({table("t", 1, "[2, 1]", 4,
                       R"(,"initial":{"offset":8,"bytes":8,"shape":[2,1]})")},
                {tag("a", {0}), tag("b", {0}), tag("hash", {0}, true)}),
        "");
  }

  std::string declare(const std::vector<std::string> &parameters,
                      const std::vector<std::string> &tags = {}) {
    return harness.load({parameters, tags}, initialValues.data());
  }
  std::string merge(const std::string &keys, const Values &values,
                    const char *tag = nullptr) {
    return load(harness, tag, {{"t", {std::ssize(values), 1}, values, keys}},
                &report);
  }
  std::string keys() const {
    return formatKeys(Snapshot(harness.store, false)[0].keys);
  }

  Harness harness{GetParam()};
  BallastMerge report{};
};
INSTANTIATE_ON_EACH_TARGET(TableTest);

TEST_P(TableTest, StartsWithTheFillInEachRow) {
  ASSERT_EQ(declare({table("row", 2, R"(["a", "b"])", 8),
                     parameter("zeros", {-1}, R"("keys":"[5]")"),
                     table("empty", 2, "[]")}),
            "");
  EXPECT_THAT(harness.read("row"), ElementsAre(-7, -8, -7, -8));
  EXPECT_THAT(harness.read("zeros"), ElementsAre(0));
  EXPECT_THAT(harness.read("empty"), ElementsAre());
  EXPECT_TRUE(ballastStoreParameter(harness.store, 0).isKeyed);
}

TEST_P(TableTest, RefusesDeclarationsThatDoNotFit) {
  EXPECT_THAT(declare({parameter("u", {2}, R"("keys":"[]")")}),
              HasSubstr("table 'u': its first size has to be dynamic"));
  EXPECT_THAT(declare({table("u", 1, "[1, 1]")}), HasSubstr("is repeated"));
  EXPECT_THAT(declare({table("u", 3, "[]", 8)}),
              HasSubstr("a fill of 8 bytes"));
  EXPECT_THAT(
      declare({table("u", 1, "[]", 4,
                     R"(,"initial":{"offset":0,"bytes":4,"shape":[1,1]})")}),
      HasSubstr("it has 0 keys"));
  EXPECT_THAT(harness.load({{table("u", 1, "[]")}}), HasSubstr("without any"));
  EXPECT_THAT(declare({parameter("t", {-1, 1})}),
              HasSubstr("keys in the store"));
  EXPECT_THAT(declare({parameter("t", {-1, 1}, R"("keys":"[]")")}),
              HasSubstr("another fill"));
  EXPECT_THAT(declare({table("t", 1, "[1, 3]")}),
              HasSubstr("has key 3 in the declaration"));
  EXPECT_EQ(declare({table("t", 1, "[1]")}), "");
  EXPECT_THAT(harness.read("t"), ElementsAre(20, 10));
}

TEST_P(TableTest, SortsAsPythonDoes) {
  std::vector<std::string> sorted = {"-1e+300",
                                     "-9223372036854775808",
                                     "-9223372036854775807",
                                     "-9007199254740993",
                                     "-9007199254740992",
                                     "-0.5",
                                     "0",
                                     "1",
                                     "1.5",
                                     "2",
                                     "9007199254740992",
                                     "9007199254740993",
                                     "9007199254740994",
                                     "18446744073709551615",
                                     "1.8446744073709552e+19",
                                     R"("")",
                                     R"("Z")",
                                     R"("a")",
                                     R"("a\u0000")",
                                     R"("a long common prefix 10")",
                                     R"("a long common prefix 9")",
                                     "\"\uFF5E\"",
                                     "\"\U0001F600\"",
                                     "[]",
                                     "[1]",
                                     "[1,2]",
                                     R"([1,"a"])",
                                     "[1,[]]",
                                     "[2]",
                                     R"(["a",1])",
                                     R"(["ab"])",
                                     "[[]]"};
  auto list = [](const std::vector<std::string> &keys) {
    std::string json;
    for (const std::string &key : keys)
      json += (json.empty() ? "[" : ",") + key;
    return json + "]";
  };
  Values ranks = iota(std::ssize(sorted));
  std::ranges::shuffle(ranks, std::mt19937(1));
  std::vector<std::string> shuffled;
  for (int32_t rank : ranks)
    shuffled.push_back(sorted[rank]);
  ASSERT_EQ(merge(list(shuffled), ranks), "");
  EXPECT_EQ(keys(), list(sorted));
  EXPECT_EQ(harness.read("t"), iota(std::ssize(sorted)));
}

TEST_P(TableTest, TheSourcesRowsWinAndTheOthersStay) {
  ASSERT_EQ(backup(harness, "a"), "");
  ASSERT_EQ(merge("[3, 0, 2.0]", {33, 0, 22}), "");
  EXPECT_THAT((std::array{report.replaced, report.added, report.kept}),
              ElementsAre(1, 2, 1));
  EXPECT_THAT(harness.read("t"), ElementsAre(0, 10, 22, 33));
  EXPECT_THAT(peek(harness, "a", "t"), ElementsAre(-7, 10, 20, -7));

  ASSERT_EQ(merge("[4, 1]", {44, 11}, "b"), "");
  EXPECT_THAT(harness.read("t"), ElementsAre(0, 10, 22, 33, -7));
  EXPECT_THAT(peek(harness, "b", "t"), ElementsAre(0, 11, 22, 33, 44));
}

TEST_P(TableTest, AValueWithoutKeysNeedsTheCurrentShape) {
  ASSERT_EQ(merge("", {2, 1}), "");
  EXPECT_EQ(keys(), "[2,1]");
  EXPECT_THAT(merge("", {1, 2, 3}), HasSubstr("one row for each"));
  EXPECT_THAT(harness.write("t", {1, 1}, {1}), HasSubstr("one row for each"));
  EXPECT_THAT(merge("[1]", {1, 2}), HasSubstr("has 2 rows, but 1 keys"));
  EXPECT_THAT(harness.read("t"), ElementsAre(2, 1));
}

TEST_P(TableTest, ABindingLastsUntilARowMoves) {
  Binding before(harness);
  EXPECT_EQ(before.row("1.0"), "1");
  EXPECT_EQ(before.key(0), "2");
  EXPECT_EQ(before.row(R"([1, "x"])"), R"(table 't' has no key [1,"x"])");
  EXPECT_THAT(before.row("x"), StartsWith("the key is not valid JSON"));
  EXPECT_EQ(before.key(2), "table 't' has no row 2; it has 2");

  ASSERT_EQ(merge("[1, 2]", {1, 2}), "");
  EXPECT_EQ(before.row("1"), "1");
  ASSERT_EQ(merge("[2]", {2}), "");
  EXPECT_EQ(keys(), "[1,2]");
  EXPECT_THAT(before.row("1"), HasSubstr("bind them again"));
  EXPECT_THAT(before.key(0), HasSubstr("bind them again"));

  Binding after(harness);
  ASSERT_EQ(merge("[2, 1]", {4, 3}), "");
  ASSERT_EQ(merge(R"(["last"])", {5}), "");
  EXPECT_EQ(after.row(R"("last")"), "2");
  EXPECT_THAT(harness.read("t"), ElementsAre(3, 4, 5));
}

TEST_P(TableTest, AFailedMergeChangesNothing) {
  ASSERT_EQ(backup(harness, "a"), "");
  ASSERT_EQ(backup(harness, "hash"), "");
  Binding binding(harness);
  Source bad{.name = "t", .shape = {1, 1}, .keys = "[0]", .badByte = 0};
  for (const char *tag : {static_cast<const char *>(nullptr), "a", "b"})
    EXPECT_THAT(load(harness, tag, {bad}), HasSubstr("truncated"));
  setBudget(harness, 12);
  EXPECT_THAT(merge("[0]", {1}), HasSubstr("raise the budget"));
  EXPECT_EQ(binding.row("1"), "1");
  EXPECT_THAT(harness.read("t"), ElementsAre(20, 10));
  EXPECT_EQ(restoreMoves(harness, 0), 0);
  EXPECT_EQ(restore(harness, "hash"), "");
  EXPECT_FALSE(harness.hasBackup(1));
}

TEST(CudaTableTest, AnyCudaFailureInAMergeChangesNothing) {
  int failures = 0;
  for (const char *function : {"cudaMalloc", "cudaStreamSynchronize"}) {
    for (int call = 1;; ++call) {
      Harness harness(Target::Cuda);
      ASSERT_EQ(harness.load({{table("t", 1, "[2, 1]")},
                              {tag("a", {0}), tagOn("device", "d", {0})}},
                             initialValues.data()),
                "");
      ASSERT_EQ(harness.write("t", {2, 1}, {20, 10}), "");
      ASSERT_EQ(backup(harness, "a") + backup(harness, "d"), "");
      resetCudaDouble(function + (":" + std::to_string(call)));
      if (load(harness, nullptr, {{"t", {1, 1}, {5}, "[0]"}}).empty())
        break;
      ++failures;
      resetCudaDouble();
      EXPECT_THAT(harness.read("t"), ElementsAre(20, 10));
      EXPECT_THAT(peek(harness, "a", "t"), ElementsAre(20, 10));
      EXPECT_THAT(peek(harness, "d", "t"), ElementsAre(20, 10));
    }
  }
  EXPECT_GT(failures, 5);
}

TEST_P(TableTest, TagsStillShareAfterAMerge) {
  ASSERT_EQ(backup(harness, "a") + backup(harness, "b"), "");
  ASSERT_EQ(merge("[0]", {-7}), "");
  EXPECT_EQ(harness.stats().snapshotPeakBytes, 12);
  EXPECT_EQ(restoreMoves(harness, 0) + restoreMoves(harness, 1), 0);
}

TEST_P(TableTest, TagsAreStillDeltasAfterAMerge) {
  // Each row is a chunk. A new last key leaves them in place, and a new first
  // key moves them.
  ASSERT_EQ(declare({table("wide", chunk, "[1, 2]", 4)},
                    {tag("ref", {0}), tag("actor", {0})}),
            "");
  Values ref = iota(2 * chunk), actor = ref;
  actor.front() = actor.back() = -1;
  for (const auto &[name, values] : {std::pair("ref", ref), {"actor", actor}}) {
    ASSERT_EQ(harness.write("wide", {2, chunk}, values), "");
    ASSERT_EQ(backup(harness, name), "");
  }
  for (bool isFirst : {false, true}) {
    ASSERT_EQ(
        load(harness, nullptr,
             {{"wide", {1, chunk}, iota(chunk), isFirst ? "[0]" : "[3]"}}),
        "");
    for (Values *values : {&ref, &actor})
      values->insert(isFirst ? values->begin() : values->end(), chunk, -7);
    EXPECT_LT(harness.stats().snapshotPeakBytes, 4 * std::ssize(ref) + 200);
    EXPECT_TRUE(peek(harness, "actor", "wide") == actor);
    ASSERT_EQ(restore(harness, "ref"), "");
    EXPECT_TRUE(harness.read("wide") == ref);
  }
}

TEST_P(TableTest, AVerifyOnlyTagFollowsAValueThatMatchedIt) {
  ASSERT_EQ(backup(harness, "hash"), "");
  ASSERT_EQ(merge("[0]", {-7}), "");
  EXPECT_EQ(restore(harness, "hash"), "");
  ASSERT_EQ(backup(harness, "a"), "");
  ASSERT_EQ(merge("[1]", {11}), "");
  ASSERT_EQ(merge("[-1]", {5}), "");
  EXPECT_THAT(restore(harness, "hash"), HasSubstr("has changed"));
  ASSERT_EQ(restore(harness, "a"), "");
  EXPECT_EQ(restore(harness, "hash"), "");
}

TEST_P(TableTest, TheOldBytesUnderOtherKeysDoNotVerify) {
  ASSERT_EQ(backup(harness, "hash"), "");
  ASSERT_EQ(harness.write("t", {2, 1}, {10, 20}), "");
  ASSERT_EQ(merge("[]", {}), "");
  ASSERT_THAT(harness.read("t"), ElementsAre(20, 10));
  EXPECT_THAT(restore(harness, "hash"), HasSubstr("has changed"));
}

TEST_P(TableTest, ADigestOfUnsortedRowsLoadsIntoSortedOnes) {
  ASSERT_EQ(backup(harness, "hash"), "");
  auto saved = Snapshot(harness.store, false).save();
  ASSERT_EQ(harness.drop(2), "");
  ASSERT_EQ(load(harness, nullptr, saved[""]), "");
  ASSERT_EQ(merge("[1]", {10}), "");
  ASSERT_EQ(load(harness, "hash", saved["hash"]), "");
  EXPECT_EQ(restore(harness, "hash"), "");
  ASSERT_EQ(harness.write("t", {2, 1}, {20, 10}), "");
  ASSERT_EQ(load(harness, "hash", saved["hash"]), "");
  EXPECT_THAT(restore(harness, "hash"), HasSubstr("has changed"));
}

TEST_P(TableTest, TheSameKeysKeepTheirOrder) {
  ASSERT_EQ(merge("[1, 2]", {5, 6}), "");
  EXPECT_THAT(harness.read("t"), ElementsAre(6, 5));
}

TEST_P(TableTest, AReleasedTableMergesOnlyIfNoRowIsKept) {
  ASSERT_EQ(backup(harness, "a"), "");
  ASSERT_EQ(messageOf(ballastStoreReleaseParameters(harness.store)), "");
  EXPECT_THAT(merge("[3]", {3}), HasSubstr("released"));
  ASSERT_EQ(merge("[3, 2, 1]", {3, 2, 1}, "b"), "");
  EXPECT_THAT(harness.readError("t"), HasSubstr("released"));
  ASSERT_EQ(restore(harness, "a"), "");
  EXPECT_THAT(harness.read("t"), ElementsAre(10, 20, -7));
  ASSERT_EQ(messageOf(ballastStoreReleaseParameters(harness.store)), "");
  ASSERT_EQ(merge("[1, 2, 3]", {4, 5, 6}), "");
  EXPECT_THAT(harness.read("t"), ElementsAre(4, 5, 6));
}

TEST_P(TableTest, ASwapExchangesRowsAndNotKeys) {
  ASSERT_EQ(declare({table("t", 1, "[]"), table("u", 1, "[8, 9]")}), "");
  ASSERT_EQ(harness.call([](BallastCall *call) {
    ballastRefSwap(call, ballastRefGet(call, 0), ballastRefGet(call, 1));
  }),
            "");
  ASSERT_EQ(merge("[3]", {3}), "");
  EXPECT_THAT(harness.read("t"), ElementsAre(-7, -7, 3));
  EXPECT_THAT(harness.read("u"), ElementsAre(20, 10));
}

TEST(BoundTableTest, LeavesTheEmbeddersMemoryWhenItsKeysChange) {
  Harness harness(Target::Host);
  ASSERT_EQ(harness.load({{table("t", 1, "[1, 2]")}, {tag("a", {0})}},
                         initialValues.data()),
            "");
  auto bind = [&](Values &memory) {
    Shape shape = {std::ssize(memory), 1};
    BallastTensor value{BallastElementI32, 2, shape.data(), memory.data()};
    return messageOf(ballastStoreBind(harness.store, "t", &value, true));
  };
  Values memory = {1, 2};
  ASSERT_EQ(bind(memory), "");
  ASSERT_EQ(load(harness, nullptr, {{"t", {1, 1}, {22}, "[2]"}}), "");
  EXPECT_THAT(memory, ElementsAre(1, 22));
  ASSERT_EQ(harness.backup(0), "");

  ASSERT_EQ(load(harness, nullptr, {{"t", {1, 1}, {5}, "[0]"}}), "");
  EXPECT_THAT(memory, ElementsAre(1, 22));
  for (const std::string &message :
       {harness.backup(0), backup(harness, "a"), restore(harness, "a"),
        messageOf(ballastStoreMarkWritten(harness.store, "t", 0, 4))})
    EXPECT_THAT(message, HasSubstr("bind it again"));
  EXPECT_THAT(bind(memory), HasSubstr("has shape [3, 1]"));
  Values larger = harness.read("t");
  ASSERT_EQ(bind(larger), "");
  ASSERT_EQ(harness.restore(0), "");
  EXPECT_THAT(larger, ElementsAre(-7, 1, 22));
}

TEST_P(TableTest, CompiledCodeFindsRowsAndKeysInEachForm) {
  ASSERT_EQ(merge(R"([2.5, 9007199254740993, "é", "", [4, 5], [4]])", iota(6)),
            "");
  // Takes and gives words, which are in the store's memory in between.
  auto through = [&](const Shape &input, Shape &output, auto function) {
    return harness.call([&](BallastCall *call) {
      auto copy = [&](void *target, const void *source, size_t words) {
        if (GetParam() == Target::Host) {
          std::memcpy(target, source, 8 * words);
          return;
        }
        auto *stream =
            static_cast<cudaStream_t>(ballastCudaComputeStream(call));
        cudaMemcpyAsync(target, source, 8 * words, cudaMemcpyDefault, stream);
        cudaStreamSynchronize(stream);
      };
      int64_t size = 8;
      auto *in = static_cast<int64_t *>(ballastAllocate(call, 8, 1, &size));
      auto *out = static_cast<int64_t *>(ballastAllocate(call, 8, 1, &size));
      copy(in, input.data(), input.size());
      if (function(call, in, out) == 0)
        copy(output.data(), out, output.size());
    });
  };
  auto find = [&](int64_t form, int64_t width, const Shape &keys, Shape &rows) {
    return through(keys, rows,
                   [&](BallastCall *call, int64_t *in, int64_t *out) {
                     return ballastTableFindRows(call, 0, form, in,
                                                 std::ssize(rows), width, out);
                   });
  };
  auto get = [&](int64_t form, int64_t width, const Shape &rows, Shape &keys) {
    return through(rows, keys,
                   [&](BallastCall *call, int64_t *in, int64_t *out) {
                     return ballastTableGetKeys(call, 0, form, in,
                                                std::ssize(rows), width, out);
                   });
  };
  auto expectPairs = [&](int64_t form, int64_t width, const Shape &keys,
                         const Shape &rows) {
    Shape foundRows(rows.size()), foundKeys(keys.size());
    EXPECT_EQ(find(form, width, keys, foundRows), "");
    EXPECT_EQ(get(form, width, rows, foundKeys), "");
    EXPECT_EQ(foundRows, rows);
    EXPECT_EQ(foundKeys, keys);
  };
  expectPairs(BallastKeyIntegers, 0, {9007199254740993, 1, 1}, {3, 0, 0});
  expectPairs(BallastKeyFloats, 0,
              {std::bit_cast<int64_t>(2.5), std::bit_cast<int64_t>(2.0)},
              {2, 1});
  expectPairs(BallastKeyTuples, 2, {4, 5}, {7});
  expectPairs(BallastKeyStrings, 4, {0xA9C3}, {5, 4});

  Shape out(1);
  EXPECT_EQ(find(BallastKeyTuples, 2, {4, 6}, out),
            "table 't' has no key [4,6]");
  EXPECT_EQ(find(BallastKeyStrings, 1, {0xFF}, out),
            "table 't' has no key \"\uFFFD\"");
  EXPECT_EQ(get(BallastKeyIntegers, 0, {2}, out),
            "key 2.5 of table 't' is not an i64");
  EXPECT_THAT(get(BallastKeyFloats, 0, {3}, out), HasSubstr("is not an f64"));
  EXPECT_THAT(get(BallastKeyTuples, 1, {7}, out),
              HasSubstr("a tuple of 1 i64"));
  EXPECT_THAT(get(BallastKeyTuples, 2, {6}, out),
              HasSubstr("a tuple of 2 i64"));
  EXPECT_THAT(get(BallastKeyStrings, 1, {5}, out),
              HasSubstr("at most 1 bytes"));
  EXPECT_THAT(get(BallastKeyIntegers, 0, {-1}, out), HasSubstr("no row -1"));

  Shape rows(3);
  EXPECT_EQ(through({0}, rows,
                    [](BallastCall *call, int64_t *, int64_t *out) {
                      return ballastTableFindListed(call, 0,
                                                    R"([[4], "", [4]])", out);
                    }),
            "");
  EXPECT_THAT(rows, ElementsAre(6, 4, 6));
}

/// Random merges, writes and tag ops, against maps from key to row.
void compareWithMaps(Target target, bool isReference, unsigned seed) {
  using Rows = std::map<int32_t, int32_t>;
  std::mt19937 random(seed);
  // Rows cross chunks, and a few make a chunk.
  constexpr int64_t width = chunk / 3 + 1;
  constexpr int32_t fill = initialValues[0];
  Module module{
      {parameter("before", {1}), table("t", width, "[]"), parameter("z", {1})}};
  std::vector<std::string> names = {"host", "host2", "device", "disk"};
  for (const std::string &name : names) {
    std::string declared =
        tagOn(name == "host2" ? "host" : name, name, {0, 1, 2});
    module.tags.push_back(isReference ? asReference(declared) : declared);
  }
  Harness harness(target);
  ASSERT_EQ(harness.load(module, initialValues.data()), "");
  ASSERT_EQ(harness.write("before", {1}, {1}) + harness.write("z", {1}, {2}),
            "");
  ballastStoreCheckSkipped(harness.store, true);

  auto addRow = [&](Values &values, int32_t row) {
    values.resize(values.size() + width, row);
    if (row != fill)
      values.back() = ~row;
  };
  auto dense = [&](const Rows &rows) {
    Values values;
    for (auto [key, row] : rows)
      addRow(values, row);
    return values;
  };
  Rows live;
  std::map<std::string, Rows> tags;
  for (int step = 0; step < 24; ++step) {
    SCOPED_TRACE(testing::Message() << "seed " << seed << ", step " << step);
    const std::string &name = names[random() % names.size()];
    unsigned op = random() % 4;
    if (op == 0) {
      ASSERT_EQ(backup(harness, name.c_str()), "");
      tags[name] = live;
    } else if (op == 1 && tags.contains(name)) {
      ASSERT_EQ(restore(harness, name.c_str()), "");
      live = tags[name];
    } else {
      Values keys = iota(3 + step / 3, -step / 6);
      if (random() % 3 != 0) {
        std::ranges::shuffle(keys, random);
        keys.resize(random() % 4);
      }
      Rows &loaded = op == 2 ? tags[name] = live : live;
      Source source{"t", {std::ssize(keys), width}};
      for (int32_t key : keys) {
        source.keys += (source.keys.empty() ? "" : ",") + std::to_string(key);
        live.emplace(key, fill);
        for (auto &[tag, rows] : tags)
          rows.emplace(key, fill);
        addRow(source.values, loaded[key] = key + int32_t(random() % 2));
      }
      source.keys = "[" + source.keys + "]";
      ASSERT_EQ(load(harness, op == 2 ? name.c_str() : nullptr, {source}), "");
    }
    auto saved = Snapshot(harness.store, step % 2 == 0).save();
    ASSERT_EQ(saved.size(), tags.size() + 1);
    for (const auto &[tag, sources] : saved) {
      ASSERT_TRUE(sources[1].values == dense(tag.empty() ? live : tags[tag]))
          << tag;
      ASSERT_THAT(sources[2].values, ElementsAre(2));
    }
  }
}

TEST(RandomTableTest, AgreesWithMaps) {
  for (unsigned seed = 0; seed < 2; ++seed) {
    compareWithMaps(Target::Host, false, seed);
    compareWithMaps(Target::Host, true, seed + 100);
    compareWithMaps(Target::Cuda, false, seed + 200);
  }
}

} // namespace
