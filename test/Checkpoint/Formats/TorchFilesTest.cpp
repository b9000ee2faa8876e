//===- TorchFilesTest.cpp - PyTorch and NumPy files, good and bad ---------===//
//
// torch-files.test checks the values in the files that PyTorch wrote. This
// checks what else they say, and pickles and archives that it would not write.
//
//===----------------------------------------------------------------------===//

#include "Checkpoint/Formats/Formats.h"
#include "Checkpoint/Formats/Zip/Inflate.h"
#include "CommandLine/TensorOutput.h"
#include "test/Checkpoint/Scratch.h"

#include <atomic>
#include <random>
#include <thread>
#include <zlib.h>

using namespace ballast;
using namespace std::literals;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsSupersetOf;
using testing::Pair;

static constexpr OpenOptions skipping = {.skipUnknown = true};

static Result<Checkpoint> open(std::string bytes, OpenOptions options = {}) {
  return readAnyFormat(storageOf(std::move(bytes)), "array", options);
}

static std::string fixtureBytes(const std::string &name) {
  std::ifstream file(BALLAST_TORCH_FILES "/" + name, std::ios::binary);
  return {std::istreambuf_iterator<char>(file), {}};
}

static Checkpoint opened(std::string bytes, OpenOptions options = {}) {
  Result<Checkpoint> checkpoint = open(std::move(bytes), options);
  if (!checkpoint)
    throw std::runtime_error(checkpoint.error());
  return *checkpoint;
}

static Checkpoint fixture(const std::string &name, OpenOptions options = {}) {
  return opened(fixtureBytes(name), options);
}

static const StoredTensor &at(const Checkpoint &checkpoint,
                              const std::string &name) {
  if (const StoredTensor *tensor = checkpoint.find(name))
    return *tensor;
  throw std::runtime_error("no tensor " + name);
}

static std::string valuesOf(const StoredTensor &tensor) {
  Result<HostTensor> values = readTensor(tensor);
  return values ? formatTensorJson(values->view()) : values.error();
}

static std::vector<std::string> namesOf(const Checkpoint &checkpoint) {
  std::vector<std::string> names;
  names.reserve(checkpoint.tensors.size());
  for (const StoredTensor &tensor : checkpoint.tensors)
    names.push_back(tensor.name);
  return names;
}

template <typename T>
static std::string raw(T number) {
  return {reinterpret_cast<const char *>(&number), sizeof(number)};
}

static std::string repeat(const std::string &text, size_t count) {
  std::string all;
  while (count-- > 0)
    all += text;
  return all;
}

// Pieces of pickles.

static std::string str(const std::string &text) {
  return "X" + raw<uint32_t>(text.size()) + text;
}
static std::string num(int64_t number) { return "\x8a\x08" + raw(number); }
static std::string tuple(const std::string &items) { return "(" + items + "t"; }
static std::string list(const std::string &items) { return "](" + items + "e"; }
static std::string dict(const std::string &items) { return "}(" + items + "u"; }
static std::string call(const std::string &module, const std::string &name,
                        const std::string &arguments = "") {
  return "c" + module + "\n" + name + "\n" + tuple(arguments) + "R";
}
static std::string storage(int64_t size = 4, const std::string &view = "N",
                           const std::string &type = "ByteStorage") {
  return tuple(str("storage") + "ctorch\n" + type + "\n" + str("0") +
               str("cpu") + num(size) + view) +
         "Q";
}
static std::string tensor(int64_t size = 4, int64_t offset = 0,
                          int64_t stride = 1,
                          const std::string &of = storage()) {
  return call("torch._utils", "_rebuild_tensor",
              of + num(offset) + tuple(num(size)) + tuple(num(stride)));
}
static std::string pickled(const std::string &value) {
  return "\x80\x02" + value + ".";
}

/// A legacy file, in which `storage()` holds 1, 2, 3, 4.
static std::string legacy(const std::string &value) {
  bool hasStorage = value.find(str("storage")) != std::string::npos;
  return pickled("\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19") +
         pickled(num(1001)) + pickled("}") + pickled(value) +
         pickled(list(hasStorage ? str("0") : "")) +
         (hasStorage ? raw<int64_t>(4) + "\1\2\3\4" : "");
}

static std::string refusal(const std::string &value) {
  return errorOf(open(legacy(value)));
}

static std::string entryRefusal(const std::string &value) {
  return refusal(dict(str("w") + value));
}

static uint32_t crcOf(const std::string &bytes) {
  return crc32_z(0, reinterpret_cast<const Bytef *>(bytes.data()),
                 bytes.size());
}

static std::string deflated(const std::string &bytes) {
  std::string packed(compressBound(bytes.size()), '\0');
  uLongf size = packed.size();
  compress2(reinterpret_cast<Bytef *>(packed.data()), &size,
            reinterpret_cast<const Bytef *>(bytes.data()), bytes.size(), 1);
  // Without zlib's own header and checksum.
  return packed.substr(2, size - 6);
}

namespace {
struct Member {
  std::string name, data;
  uint16_t method = 0;
  uint32_t size = data.size();
  uint32_t crc = crcOf(data);
  uint16_t flags = 0;
};

class Counted final : public Storage {
public:
  explicit Counted(const std::string &bytes)
      : Storage(std::ssize(bytes)), inner(storageOf(bytes)) {}
  Result<> read(int64_t offset, std::span<std::byte> target) const override {
    bytesRead += std::ssize(target);
    return inner->read(offset, target);
  }

  StoragePtr inner;
  mutable std::atomic<int64_t> bytesRead = 0;
};
} // namespace

static std::string zip(const std::vector<Member> &members) {
  std::string body, directory;
  for (const Member &member : members) {
    std::string data = member.method == 8 ? deflated(member.data) : member.data;
    std::string fields = raw<uint16_t>(20) + raw(member.flags) +
                         raw(member.method) + raw<uint32_t>(0) +
                         raw(member.crc) + raw<uint32_t>(data.size()) +
                         raw(member.size) + raw<uint32_t>(member.name.size());
    directory += "PK\1\2\0\0"s + fields + std::string(10, '\0') +
                 raw<uint32_t>(body.size()) + member.name;
    body.append("PK\3\4").append(fields).append(member.name).append(data);
  }
  std::string count = raw<uint16_t>(members.size());
  return body + directory + "PK\5\6\0\0\0\0"s + count + count +
         raw<uint32_t>(directory.size()) + raw<uint32_t>(body.size()) + "\0\0"s;
}

static std::string torchZip(const Member &data, int64_t size = 4) {
  return zip(
      {{"a/data.pkl", pickled(tensor(size, 0, 1, storage(size)))}, data});
}

static std::string noise(size_t size) {
  std::minstd_rand random(size);
  std::string bytes(size, '\0');
  for (char &byte : bytes)
    byte = static_cast<char>(random() % 16);
  return bytes;
}

TEST(TorchFiles, KeepTiesAndViews) {
  for (const char *name : {"views.pt", "legacy.pt", "deflated.pt"}) {
    Checkpoint file = fixture(name);
    for (const char *other : {"tied", "row", "transposed", "stepped"})
      EXPECT_EQ(at(file, other).data.storage, at(file, "weight").data.storage);
    EXPECT_EQ(at(file, "low").sharing->base, at(file, "high").sharing->base);
    EXPECT_EQ(at(file, "high").sharing->offset, 4);
    EXPECT_FALSE(at(file, "scalar").sharing);
  }
  EXPECT_EQ(at(fixture("legacy_views.pt"), "part").sharing,
            (Sharing{"all", false, 6, 3, {1}}));
}

TEST(TorchFiles, KeepWhatParametersSay) {
  Checkpoint file = fixture("parameters.pt");
  auto flags = [&](const char *name) {
    return std::pair(at(file, name).isParameter, *at(file, name).requiresGrad);
  };
  EXPECT_THAT(flags("trained"), Pair(true, true));
  EXPECT_THAT(flags("frozen"), Pair(true, false));
  EXPECT_THAT(flags("leaf"), Pair(false, true));
  EXPECT_THAT(flags("from_cpu"), Pair(false, true));
  EXPECT_THAT(at(file, "marked").state,
              ElementsAre(Pair("group", R"("decay")"),
                          Pair("options", R"({"betas":[0.5,1]})")));
  EXPECT_THAT(at(file, "tagged").state, ElementsAre(Pair("unit", R"("m")")));
  EXPECT_EQ(at(file, "from_numpy").device, "xla:0");
  EXPECT_EQ(at(fixture("cuda.pt"), "weight").device, "cuda:3");
  EXPECT_EQ(at(fixture("meta.pt"), "weight").data.storage, nullptr);
  EXPECT_TRUE(at(fixture("sparse.pt"), "coo.values").isParameter);
}

TEST(TorchFiles, DescribeCompounds) {
  std::vector<Compound> all;
  for (const char *name : {"sparse.pt", "quantized.pt", "nested.pt"}) {
    Checkpoint file = fixture(name);
    for (const Compound &compound : file.compounds) {
      all.push_back(compound);
      if (compound.layout < Layout::Quantized)
        EXPECT_EQ(errorOf(checkIndices(compound, file.partsOf(compound))),
                  "no error");
    }
  }
  EXPECT_THAT(all, IsSupersetOf(std::vector<Compound>{
                       {"coo", Layout::Coo, {4, 4}},
                       {"uncoalesced", Layout::Coo, {4, 4}, -1, false},
                       {"batched", Layout::Csr, {2, 4, 4}},
                       {"csc", Layout::Csc, {4, 4}},
                       {"bsr", Layout::Bsr, {4, 4}},
                       {"bsc", Layout::Bsc, {4, 4}},
                       {"quint4x2", Layout::Quantized, {3, 5}},
                       {"columns", Layout::Quantized, {5, 3}, 1},
                       {"jagged", Layout::Nested, {2}}}));
}

TEST(TorchFiles, GiveScalarsAsMetadata) {
  for (const char *name : {"training.pt", "protocol5.pt"}) {
    std::map<std::string, std::string> metadata = fixture(name).metadata;
    for (const auto &[key, value] : std::map<std::string, std::string>{
             {"epoch", "3"},
             {"seed", "18446744073709551615"},
             {"debt", "-1180591620717411303424"},
             {"loss", "0.5"},
             {"best", "Infinity"},
             {"args.name", "rün"},
             {"args.amp", "true"},
             {"dtype", "torch.bfloat16"},
             {"device", "cuda:1"},
             {"size.1", "3"},
             {"others.6", "é"},
             {"counts.a", "2"},
             {"optimizer.param_groups.0.betas.1", "0.999"}})
      EXPECT_EQ(metadata[key], value) << key;
    EXPECT_FALSE(metadata.contains("format"));
    EXPECT_THAT(metadata["losses"], testing::StartsWith("["));
  }
}

TEST(TorchFiles, SayWhichScalarsTheyLeaveOut) {
  std::string many;
  for (int index = 0; index < 2000; ++index)
    many += num(index) + "K\1";
  Checkpoint file = opened(legacy(dict(many)));
  EXPECT_EQ(file.metadata.size(), 2000U);
  EXPECT_THAT(file.warnings, ElementsAre());

  for (const std::string &entry :
       {str("ballast_tags") + "K\1", str("text") + str(std::string(70000, 'x')),
        str("history") + list(repeat("K\1", 40000)), str("odd") + str("\xff"),
        str("bytes") + "C\1x"}) {
    file = opened(legacy(dict(entry)));
    EXPECT_THAT(file.metadata, ElementsAre());
    EXPECT_THAT(file.warnings, ElementsAre(HasSubstr("left out 1 values")));
  }
}

TEST(TorchFiles, NameRowsByKeyLists) {
  std::map<std::string, std::string> keys;
  for (const StoredTensor &tensor : fixture("keyed.pt").tensors)
    keys[tensor.name] = tensor.keys ? *tensor.keys : "none";
  EXPECT_THAT(
      keys,
      ElementsAre(
          Pair("cams.bias", "none"), Pair("cams.gain", "[30,10,20]"),
          Pair("cams.pose", "[30,10,20]"),
          Pair("extra.weight", R"([["rig",2],["rig",[1,0.5]]])"),
          Pair("flat.weight", R"(["left","r\"\u00ef"])"),
          Pair("ids.weight", "[5,-7]"), Pair("objects.weight", R"(["a",1])"),
          Pair("own", R"(["a","b"])"), Pair("pairs.weight", "[[1,3],[2,4]]"),
          Pair("words.weight", R"(["\u00e9","\ud83d\ude00b"])")));
  EXPECT_EQ(*at(fixture("compressed.npz"), "cams.weight").keys,
            R"(["left","right"])");
}

TEST(TorchFiles, RefuseKeysThatDoNotFit) {
  auto with = [](const std::string &name, const std::string &keys) {
    return refusal(dict(str("w") + tensor(2) + str(name) + keys));
  };
  EXPECT_EQ(with("key_list", "N"), "no error");
  EXPECT_EQ(with("key_list", list("K\1")),
            "entry 'key_list': it has 1 keys, but no dense tensor beside it "
            "has that many rows");
  EXPECT_EQ(with("w.key_list", list("K\1")),
            "tensor 'w': its shape is [2], but 'w.key_list' has 1 keys");
  for (const std::string &key :
       {"N"s, "}"s, "G\x7f\xf0\0\0\0\0\0\0"s, str("\xff"), call("os", "f")})
    EXPECT_THAT(with("key_list", list("K\1" + key)),
                HasSubstr("its key 1 is not a finite number"));
  EXPECT_THAT(with("key_list", "\x8f(K\1K\2\x90"), HasSubstr("come as a list"));
  EXPECT_THAT(with("key_list", tensor(1000, 0, 0)),
              HasSubstr("larger than its storage"));
  EXPECT_THAT(with("key_list", list("K\1K\2") + str("_extra_state.key_list") +
                                   list("K\2K\1")),
              HasSubstr("the same rows as 'key_list'"));
}

TEST(TorchFiles, NameUnknownClassesOrSkipThem) {
  EXPECT_THAT(fixture("unknown.pt").warnings,
              ElementsAre(HasSubstr("left out 1 values")));
  EXPECT_EQ(entryRefusal(call("a", "f", tensor())),
            "entry 'w': it needs 'a.f', which is not on the allowlist; "
            "--skip-unknown skips it");
  EXPECT_THAT(errorOf(open(fixtureBytes("unknown.npz"))),
              HasSubstr("'b': it holds an array of Python objects"));
  EXPECT_THAT(fixture("unknown.npz", skipping).warnings,
              ElementsAre(HasSubstr("'b'"), HasSubstr("structured")));
  EXPECT_EQ(errorOf(open(fixtureBytes("module.pt"), skipping)),
            "it is a whole module of the class "
            "'torch.nn.modules.linear.Linear', which needs its code; save its "
            "state_dict() instead");
  EXPECT_THAT(
      entryRefusal(call("torch._utils", "_rebuild_meta_tensor_no_storage",
                        "ctorch\nint3\n))\x89")),
      HasSubstr("its type 'torch.int3' is not supported; --skip"));
  EXPECT_THAT(refusal(dict(tensor() + tensor())), HasSubstr("not plain data"));
  EXPECT_EQ(
      opened(legacy(list(repeat(call("a", "B", tensor()), 200))), skipping)
          .warnings.size(),
      102U);
}

TEST(TorchFiles, NameACallThatNoEntryKeeps) {
  std::string file = legacy(call("os", "getcwd") + "0" + tensor());
  EXPECT_THAT(errorOf(open(file)),
              HasSubstr("outside its entries, it needs 'os.getcwd'"));
  EXPECT_THAT(opened(file, skipping).warnings,
              ElementsAre(HasSubstr("outside its entries"),
                          HasSubstr("its pickle calls: 'os.getcwd'")));
}

TEST(TorchFiles, JoinKeysWithDots) {
  EXPECT_THAT(
      namesOf(opened(legacy(
          dict(str("") + dict(str("a") + tensor()) + "I4294967296\n" +
               tensor() + tuple("K\1" + str("b")) + list("N" + storage()))))),
      ElementsAre(".a", "4294967296", R"([1,"b"].1)"));
  EXPECT_THAT(refusal(dict(str("a.b") + tensor() + str("a") +
                           dict(str("b") + tensor()))),
              HasSubstr("'a.b'"));
}

TEST(TorchFiles, ListAWrapperWithNothingInsideAsMeta) {
  std::string wrapper =
      call("torch._tensor", "_rebuild_from_type_v2",
           "ctorch._utils\n_rebuild_wrapper_subclass\ncmy\nFake\n" +
               tuple("cmy\nFake\nctorch\nint8\n" + tuple("K\3")) +
               dict(str("n") + "K\1"));
  Checkpoint file = opened(legacy(dict(str("w") + wrapper)));
  EXPECT_THAT(at(file, "w").shape, ElementsAre(3));
  EXPECT_EQ(at(file, "w").data.storage, nullptr);
}

TEST(TorchFiles, RefuseTensorsOutsideTheirStorage) {
  EXPECT_EQ(entryRefusal(tensor(2, 1, 2)), "no error");
  for (const std::string &value :
       {tensor(5), tensor(1, 4), tensor(3, 0, 2), tensor(3, 0, INT64_MAX),
        tensor(-1), tensor(2, 2, -1), tensor(1, -1), tensor(1, 0, 1, "N"),
        tensor(1, 0, 1, storage(5)),
        tensor(3, 0, 1, storage(4, tuple(str("v") + "K\1K\2"))),
        tensor(2, 0, 2, storage(4, "N", "QUInt4x2Storage"))})
    EXPECT_THAT(entryRefusal(value), testing::StartsWith("tensor 'w': "));
  EXPECT_THAT(entryRefusal(storage(4, tuple(str("v") + "K\3K\2"))),
              HasSubstr("view of a storage is malformed"));
}

TEST(TorchFiles, RefuseBadCompounds) {
  auto jagged = [](const std::string &offsets) {
    return entryRefusal(
        call("torch.nested._internal.nested_tensor", "_rebuild_njt",
             dict(str("values") + tensor(3) + str("offsets") + offsets)));
  };
  EXPECT_EQ(jagged(tensor(3)), "no error");
  EXPECT_EQ(jagged(tensor(4)),
            "tensor 'w': its component 2 is outside its values");
  EXPECT_THAT(jagged(tensor(1'000'001, 0, 0)),
              HasSubstr("more than 1000000 components"));

  auto quantized = [](const std::string &parameters) {
    return legacy(call("torch._utils", "_rebuild_qtensor",
                       storage() + "K\0K\2\x85K\1\x85"s + tuple(parameters)));
  };
  std::string lists =
      "ctorch\nper_channel_affine\n" + list("K\1K\2") + list("K\3K\4");
  Checkpoint old = opened(quantized(lists + num(0)));
  EXPECT_EQ(valuesOf(at(old, "tensor.scales")), "[1.0, 2.0]");
  EXPECT_EQ(valuesOf(at(old, "tensor.zero_points")), "[3, 4]");
  EXPECT_THAT(errorOf(open(quantized(lists + num(1)))),
              HasSubstr("channel axis"));
  EXPECT_THAT(errorOf(open(quantized("ctorch\nper_tensor_affine\nNN"))),
              HasSubstr("scale or zero point is malformed"));
  EXPECT_THAT(entryRefusal(call("torch._utils", "_rebuild_sparse_tensor",
                                call("torch.serialization", "_get_layout",
                                     str("torch._mkldnn")))),
              HasSubstr("layout 'torch._mkldnn' is not supported"));
}

TEST(TorchFiles, RefuseDamagedPickles) {
  for (const auto &[value, cause] : std::map<std::string, std::string>{
           {"", "lacks an operand"},
           {"N(\x85", "lacks an operand"},
           {"](Na", "lacks an operand"},
           {"t", "lacks its mark"},
           {"h\5", "has not made"},
           {"Nr\xff\xff\xff\xff", "memo index"},
           {"}(Nu", "a key has no value"},
           {")Na", "wrong kind of value"},
           {call("a", "B") + "NaNNs", "wrong kind of value"},
           {"NNR", "not a tuple"},
           {"NNb", "plain value"},
           {"NQ", "persistent id"},
           {"Ix\n", "'x' is not an integer"},
           {"NN\x93", "name of a class"},
           {"c" + repeat("a", 2000), "a line does not end"},
           {"\x82\1", "never writes the instruction '\\x82'"},
           {"\x8e" + raw<int64_t>(-1), "truncated"}})
    EXPECT_THAT(refusal(value), HasSubstr(cause));
  EXPECT_THAT(errorOf(open(pickled(dict(str("some key") + "N")))),
              HasSubstr("torch.save did not write"));
  EXPECT_THAT(errorOf(open(zip({{"a/data.pkl", "}."}}))),
              HasSubstr("protocol 2 to 5"));
}

TEST(TorchFiles, SurviveCyclesAndSharing) {
  Checkpoint cyclic = opened(legacy("]q\1(" + tensor() + "h\1e"));
  EXPECT_THAT(namesOf(cyclic), ElementsAre("0"));
  EXPECT_THAT(cyclic.warnings, ElementsAre(HasSubstr("entry '1'")));
  std::string doubled = "N" + repeat("2\x86", 60);
  EXPECT_THAT(refusal(doubled), HasSubstr("too many entries"));
  EXPECT_THAT(refusal(dict(str("key_list") + "K\1" + doubled.substr(1))),
              HasSubstr("too many entries"));
}

TEST(TorchFiles, HaveLimits) {
  EXPECT_EQ(refusal(tensor() + repeat("\x85", 64)), "no error");
  for (size_t depth : {65, 200'000})
    EXPECT_THAT(refusal(tensor() + repeat("\x85", depth)),
                HasSubstr("nested more than 64 deep"));
  EXPECT_THAT(refusal(repeat("ctorch._utils\n_rebuild_parameter\n", 100) +
                      tensor() + repeat("\x85R", 100)),
              HasSubstr("wrapped more than 64 times"));
  EXPECT_EQ(refusal(dict(str(repeat("n", 4096)) + tensor())), "no error");
  EXPECT_THAT(refusal(dict(str(repeat("n", 4097)) + tensor())),
              HasSubstr("limit of 4096 bytes"));
  // Each name of a class counts as a value for each 16 bytes.
  EXPECT_THAT(refusal(str(repeat("a", 496)) + "q\1" +
                      repeat("h\1h\1\x93"
                             "0",
                             400'000)),
              HasSubstr("more than 25000000 values"));
  EXPECT_THAT(
      errorOf(open(zip({{"a/data.pkl", noise(300'000), 8, 100'000'001}}))),
      HasSubstr("limit of 100000000 bytes"));
  EXPECT_THAT(errorOf(open("\x93NUMPY\2\0\xff\xff\xff\x7f"s)),
              HasSubstr("limit of 1048576 bytes"));
}

TEST(TorchFiles, RefuseEveryTruncation) {
  for (const char *name :
       {"bare.pt", "legacy.pt", "compressed.npz", "fortran.npy"}) {
    std::string bytes = fixtureBytes(name);
    EXPECT_TRUE(open(bytes));
    for (size_t size = 0; size < bytes.size(); ++size)
      EXPECT_FALSE(open(bytes.substr(0, size))) << name << " at " << size;
  }
}

TEST(TorchFiles, RefuseOtherArchives) {
  auto refusalOf = [](const std::vector<Member> &members) {
    return errorOf(open(zip(members)));
  };
  Member none = {"a/data.pkl", pickled("N")};
  EXPECT_THAT(refusalOf({none, {"a/constants.pkl", ""}}),
              HasSubstr("torch.jit.load(FILE).state_dict()"));
  EXPECT_THAT(refusalOf({none, {"a/byteorder", "middle"}}),
              HasSubstr("its byte order is 'middle'"));
  EXPECT_THAT(refusalOf({{"notes.txt", "x"}}), HasSubstr("neither"));
  std::string tar = "storages" + std::string(1024, '\0');
  EXPECT_THAT(errorOf(open(tar.replace(257, 5, "ustar"))),
              HasSubstr("tar archive"));
}

TEST(TorchFiles, RefuseBadMembers) {
  auto refusalOf = [](const Member &data) {
    return errorOf(open(torchZip(data)));
  };
  EXPECT_EQ(refusalOf({"a/data/1", "abcd"}),
            "tensor 'tensor': the zip member 'a/data/0' is missing");
  EXPECT_THAT(refusalOf({"a/data/0", "abc"}),
              HasSubstr("takes 4 bytes, but the file has 3"));
  EXPECT_THAT(refusalOf({"a/data/0", "abcd", 12}), HasSubstr("method 12"));
  EXPECT_THAT(refusalOf({"a/data/0", "abcd", 0, 4, 0, 1}),
              HasSubstr("is encrypted"));
  for (uint16_t method : {0, 8})
    EXPECT_THAT(refusalOf({"a/data/0", "abcd", method, 1 << 30}),
                HasSubstr("cannot hold"));

  // The damage is outside the part that the tensor covers.
  auto valuesIn = [](const Member &data) {
    return valuesOf(opened(torchZip(data, 2)).tensors.at(0));
  };
  EXPECT_EQ(valuesIn({"a/data/0", "\1\2\3", 8}), "[1, 2]");
  EXPECT_THAT(valuesIn({"a/data/0", "\1\2\3", 8, 3, crcOf("\1\2\4")}),
              HasSubstr("CRC does not match"));
  EXPECT_THAT(valuesIn({"a/data/0", "\1\2\3", 8, 9}), HasSubstr("damaged"));
}

TEST(TorchFiles, ReadAnArchiveThatHoldsAnother) {
  std::string inner = zip({{"x", "y"}});
  Checkpoint file = opened(torchZip({"a/data/0", inner}, std::ssize(inner)));
  EXPECT_THAT(at(file, "tensor").shape, ElementsAre(inner.size()));
}

TEST(TorchFiles, CheckTheCrcOfAStoredMemberHoweverItIsRead) {
  constexpr int64_t size = 3'000'000, piece = 250'000;
  std::string data = noise(size);
  for (bool isDamaged : {false, true}) {
    Member member{"a/data/0", data};
    member.data[size - 7] ^= char(isDamaged);
    auto expected =
        HasSubstr(isDamaged ? "the CRC does not match" : "no error");

    auto file = std::make_shared<Counted>(torchZip(member, size));
    Result<Checkpoint> checkpoint = readAnyFormat(file, "x", {});
    TensorReader reader(checkpoint->tensors.at(0));
    std::vector<std::byte> target(piece);
    Result<> last;
    for (int64_t turn = 0; turn < size / piece; ++turn)
      last = reader.read(turn * 5 % (size / piece) * piece, target);
    EXPECT_THAT(errorOf(last), expected);
    EXPECT_LT(file->bytesRead, size * 1.1);

    std::string view = pickled(tensor(2, 5, 3, storage(size)));
    EXPECT_THAT(errorOf(readTensor(
                    at(opened(zip({{"a/data.pkl", view}, member})), "tensor"))),
                expected);
  }
  Member pickle{"a/data.pkl", pickled(dict(str("step") + "K\1"))};
  pickle.data[pickle.data.size() - 3] = 2;
  EXPECT_THAT(errorOf(open(zip({pickle}))),
              HasSubstr("its pickle: its data is"));
}

TEST(TorchFiles, FindZlibsCrcAtAnyLength) {
  for (int64_t size = 1; size < 300; ++size)
    ASSERT_TRUE(readTensor(
        at(opened(torchZip({"a/data/0", noise(size)}, size)), "tensor")))
        << size;
}

TEST(TorchFiles, OpenWithoutReadingData) {
  constexpr int64_t size = 1 << 20;
  std::string data = noise(size);
  std::string header =
      "{'descr':'u1','fortran_order':False,'shape':(1048576,)}";
  std::string array =
      "\x93NUMPY\1\0"s + raw<uint16_t>(header.size()) + header + data;
  std::string old = legacy(tensor(size, 0, 1, storage(size)));
  old.replace(old.size() - 12, 12, raw(size) + data);
  for (const std::string &bytes : {torchZip({"a/data/0", data}, size),
                                   torchZip({"a/data/0", data, 8}, size),
                                   zip({{"x.npy", array, 8}}), array, old}) {
    auto file = std::make_shared<Counted>(bytes);
    Result<Checkpoint> checkpoint = readAnyFormat(file, "x", {});
    ASSERT_TRUE(checkpoint) << checkpoint.error();
    EXPECT_LT(file->bytesRead, size / 8);
    EXPECT_TRUE(std::ranges::equal(readTensor(checkpoint->tensors.at(0))->data,
                                   std::as_bytes(std::span(data))));
  }
}

TEST(TorchFiles, InflateForManyThreadsInLinearWork) {
  constexpr int64_t size = 6'000'000, piece = 500'000, threads = 3;
  std::string data = noise(size);
  auto compressed = std::make_shared<Counted>(deflated(data));
  StoragePtr storage = inflated(compressed, size, crcOf(data));
  std::vector<std::jthread> readers;
  readers.reserve(threads);
  for (int64_t first = 0; first < threads; ++first)
    readers.emplace_back([&, first] {
      for (int64_t at = first * piece; at < size; at += threads * piece)
        EXPECT_TRUE(*readBytes(*storage, at, piece) == data.substr(at, piece));
    });
  readers.clear();
  // Starting each read from the beginning would take over 7 times.
  EXPECT_LT(compressed->bytesRead, 5 * compressed->size);
  EXPECT_EQ(*readBytes(*storage, 7, 9), data.substr(7, 9));
}
