#include "compiler/frontend/mlir/mlir_import.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <string>

#include "absl/strings/str_format.h"
#include "base/packing.h"
#include "compiler/frontend/expand/expansions.h"
#include "compiler/frontend/mlir/converters.h"
#include "compiler/frontend/mlir/importer.h"
#include "compiler/ir/dims.h"
#include "compiler/ir/verifier.h"
#include "compiler/spmd/text_reader.h"

namespace tilerun::frontend {
namespace {

std::string ModuleName(Importer& importer, const EncodedOp& module) {
  if (module.properties.empty()) return "";
  const auto [name, is_present] = ByteReader(module.properties).VarintWithFlag();
  return is_present ? std::string(importer.AttributeAt(name).AsString()) : "";
}

void CheckDevices(Importer& importer, const EncodedOp& module) {
  const Devices& devices = importer.devices();
  CheckDeviceCounts(devices);
  for (const auto& [kind, given] :
       {std::pair<std::string, int>("partitions", devices.partition_count),
        {"replicas", devices.replica_count}}) {
    const std::optional<Attribute> count = importer.FindAttribute(module, "mhlo.num_" + kind);
    if (count && count->AsInt() > 1 && count->AsInt() != given) {
      Invalid(absl::StrFormat("the program has %d %s, but it is compiled for %d", count->AsInt(),
                              kind, given));
    }
  }
}

// Calls `visit` with the position of each flattened argument or result that has attributes.
// `values` are the bytecode's arguments or results, and `dictionaries` has one for each, or none.
template <typename Visit>
void ForEachDictionary(Importer& importer, std::span<const ValueId> values,
                       const Attribute& dictionaries, Visit visit) {
  const std::vector<Attribute> list = dictionaries.AsArray();
  if (list.empty()) return;
  Require(list.size() == values.size(), "the attributes of main do not match its signature");
  size_t position = 0;
  for (size_t i = 0; i < values.size(); ++i) {
    for (size_t leaves = importer.TypeOf(values[i]).leaves.size(); leaves > 0; --leaves) {
      visit(position++, list[i]);
    }
  }
}

std::string MemoryKind(const Attribute& dictionary) {
  const std::optional<Attribute> kind = dictionary.Find("mhlo.memory_kind");
  return kind ? std::string(kind->AsString()) : "";
}

// The order in which `array` costs least: that which makes a transpose free.
Dims CheapestOrder(const ir::Value& array) {
  const ir::Op* transpose = ProducerIf(&array, ir::Opcode::kTranspose);
  if (transpose == nullptr) return {};
  const Dims& permutation = transpose->Ints(ir::Attr::kPermutation);
  const bool is_valid = std::ranges::is_permutation(permutation, ir::Sequence(array.shape.rank()));
  return is_valid ? ir::InversePermutation(permutation) : Dims();
}

// As XLA prints a layout: "{0,1}" is column-major, and "{0,1:E(4)}" is that with packed elements.
Dims ParseOrder(std::string_view layout, const Shape& shape) {
  std::string text(layout);
  if (const size_t width = text.find(":E(4)}");
      width != std::string::npos && IsPacked(shape.type)) {
    text.erase(width, text.find('}', width) - width);
  }
  if (text.find(':') != std::string::npos) {
    Unsupported("the layout " + text + " has more than an order of dimensions");
  }
  Dims order = text == "{}" ? Dims() : OrRefuse(spmd::TextReader(text).NumbersBetween("{", "}"));
  std::ranges::reverse(order);
  Require(std::ranges::is_permutation(order, ir::Sequence(shape.rank())),
          "a layout must name each dimension once");
  return order;
}

void ReadOrder(const Attribute& dictionary, const ir::Value& array, size_t position,
               std::map<int, Dims>& orders) {
  const std::optional<Attribute> mode = dictionary.Find("mhlo.layout_mode");
  if (!mode || mode->AsString() == "default") return;
  Dims order =
      mode->AsString() == "auto" ? CheapestOrder(array) : ParseOrder(mode->AsString(), array.shape);
  if (!std::ranges::is_sorted(order)) orders[static_cast<int>(position)] = std::move(order);
}

ir::Donation DonationOf(const Attribute& dictionary, const ir::Block& main) {
  if (const std::optional<Attribute> result = dictionary.Find("tf.aliasing_output")) {
    Require(result->AsInt() >= 0 && result->AsInt() < std::ssize(main.results),
            "a parameter is donated to a result that does not exist");
    return {true, static_cast<int>(result->AsInt())};
  }
  const std::optional<Attribute> is_donor = dictionary.Find("jax.buffer_donor");
  return {is_donor && is_donor->AsInt() != 0};
}

void ReadSignatureAttributes(Importer& importer, const EncodedOp& main, ir::Module& module) {
  module.donations.resize(module.main.arguments.size());
  module.parameter_memory_kinds.resize(module.main.arguments.size());
  module.result_memory_kinds.resize(module.main.results.size());
  const bool has_layouts = importer.devices().has_layouts;
  const bool is_sharded = module.partition_count > 1;
  module.parameter_shardings.resize(is_sharded ? module.main.arguments.size() : 0);
  module.result_shardings.resize(is_sharded ? module.main.results.size() : 0);
  const EncodedRegion& body = BodyOf(main);
  std::vector<ValueId> arguments(body.arguments.count);
  std::iota(arguments.begin(), arguments.end(), body.arguments.first);
  ForEachDictionary(importer, arguments, importer.GetAttribute(main, "arg_attrs"),
                    [&](size_t position, const Attribute& dictionary) {
                      module.donations[position] = DonationOf(dictionary, module.main);
                      module.parameter_memory_kinds[position] = MemoryKind(dictionary);
                      const ir::Value& array = *module.main.argument(position);
                      if (has_layouts)
                        ReadOrder(dictionary, array, position, module.parameter_orders);
                      if (!is_sharded) return;
                      module.parameter_shardings[position] =
                          SignatureAnnotation(importer, dictionary, array.shape);
                    });
  ForEachDictionary(importer, body.ops.back().operands, importer.GetAttribute(main, "res_attrs"),
                    [&](size_t position, const Attribute& dictionary) {
                      module.result_memory_kinds[position] = MemoryKind(dictionary);
                      const ir::Value& array = *module.main.results[position];
                      if (has_layouts) ReadOrder(dictionary, array, position, module.result_orders);
                      if (!is_sharded) return;
                      module.result_shardings[position] =
                          SignatureAnnotation(importer, dictionary, array.shape);
                    });
  ReplicateUnlessFree(importer.devices().may_choose_parameter_sharding, module.parameter_shardings);
  ReplicateUnlessFree(importer.devices().may_choose_result_sharding, module.result_shardings);
}

ir::Module Import(std::string_view bytes, const Devices& devices) {
  const Bytecode bytecode = ParseBytecode(bytes);
  Importer importer(bytecode, devices);
  CheckDevices(importer, bytecode.module);
  const EncodedOp& main = importer.Function("main");
  importer.CheckSize(main);
  ir::Module module{ModuleName(importer, bytecode.module),
                    importer.ImportRegion(BodyOf(main), nullptr)};
  module.replica_count = devices.replica_count;
  module.partition_count = devices.partition_count;
  ReadSignatureAttributes(importer, main, module);
  return module;
}

}  // namespace

absl::StatusOr<ir::Module> ImportMlirBytecode(std::string_view bytecode, const Devices& devices) {
  return CatchAll([&]() -> absl::StatusOr<ir::Module> {
    try {
      ir::Module module = Import(bytecode, devices);
      TILERUN_RETURN_IF_ERROR(ir::Verify(module.main, ir::kMaxImportedRegionDepth));
      return module;
    } catch (const Refusal& refusal) {
      return absl::Status(refusal.code, refusal.message);
    }
  });
}

}  // namespace tilerun::frontend
