// The structured bindings here name every field, so that a new one does not compile until it has
// been put into the key or left out on purpose.

#include "driver/cache/key.h"

#include <span>
#include <string>
#include <variant>

#include "absl/container/flat_hash_map.h"
#include "driver/cache/build_id.h"

namespace tilerun::cache {
namespace {

void AddShape(Hasher& hasher, const Shape& shape) {
  const auto& [type, dims] = shape;
  hasher.AddNumber(static_cast<int64_t>(type));
  hasher.AddNumbers(dims);
}

void AddAttribute(Hasher& hasher, const ir::Attribute& value) {
  hasher.AddNumber(static_cast<int64_t>(value.index()));
  if (const auto* integer = std::get_if<int64_t>(&value)) {
    hasher.AddNumber(*integer);
  } else if (const auto* ints = std::get_if<Dims>(&value)) {
    hasher.AddNumbers(*ints);
  } else if (const auto* text = std::get_if<std::string>(&value)) {
    hasher.AddBytes(*text);
  } else {
    const auto& literal = std::get<Literal>(value);
    AddShape(hasher, literal.shape());
    hasher.AddBytes({reinterpret_cast<const char*>(literal.data()), literal.bytes().size()});
  }
}

// Not through ir::ToProto, which would copy every constant.
void AddBlock(Hasher& hasher, const ir::Block& block) {
  const auto& [arguments, ops, block_results] = block;
  absl::flat_hash_map<const ir::Value*, int64_t> numbers;
  numbers.reserve(arguments.size() + ops.size());
  const auto define = [&](std::span<const std::unique_ptr<ir::Value>> values) {
    hasher.AddNumber(std::ssize(values));
    for (const auto& value : values) {
      numbers.emplace(value.get(), numbers.size());
      AddShape(hasher, value->shape);
    }
  };
  const auto use = [&](const ir::Values& values) {
    hasher.AddNumber(std::ssize(values));
    for (const ir::Value* value : values) hasher.AddNumber(numbers.at(value));
  };

  define(arguments);
  hasher.AddNumber(std::ssize(ops));
  for (const auto& op : ops) {
    const auto& [opcode, operands, results, attributes, regions, location, id] = *op;
    hasher.AddNumber(static_cast<int64_t>(opcode));
    hasher.AddNumber(location == nullptr ? 0 : 1);  // An op without one gets no origin.
    use(operands);
    define(results);
    hasher.AddNumber(std::ssize(attributes.entries()));
    for (const auto& [attr, value] : attributes.entries()) {
      hasher.AddNumber(static_cast<int64_t>(attr));
      AddAttribute(hasher, value);
    }
    hasher.AddNumber(std::ssize(regions));
    for (const ir::Block& region : regions) AddBlock(hasher, region);
  }
  use(block_results);
}

void AddModule(Hasher& hasher, const ir::Module& module) {
  const auto& [name, main, donations, parameter_memory_kinds, result_memory_kinds, replica_count,
               partition_count, parameter_shardings, result_shardings, parameter_orders,
               result_orders] = module;
  AddBlock(hasher, main);
  hasher.AddNumber(std::ssize(donations));
  for (const auto& [donated, result] : donations) {
    hasher.AddNumber(donated ? 1 : 0);
    hasher.AddNumber(result.value_or(-1));
  }
  hasher.AddNumber(replica_count);
  hasher.AddNumber(partition_count);
  for (const auto* texts :
       {&parameter_memory_kinds, &result_memory_kinds, &parameter_shardings, &result_shardings}) {
    hasher.AddNumber(std::ssize(*texts));
    for (const std::string& text : *texts) hasher.AddBytes(text);
  }
  for (const auto* orders : {&parameter_orders, &result_orders}) {
    hasher.AddNumber(std::ssize(*orders));
    for (const auto& [position, order] : *orders) {
      hasher.AddNumber(position);
      hasher.AddNumbers(order);
    }
  }
}

}  // namespace

Digest KeyOf(const ir::Module& module, const config::Options& options,
             const compiler::Target& target) {
  static const auto* const build =
      new std::string(BuildIdAt(reinterpret_cast<const void*>(&KeyOf)));
  Hasher hasher;
  hasher.AddBytes(*build);
  hasher.AddBytes(target.Identity(module, options));
  AddModule(hasher, module);
  return hasher.Finish();
}

}  // namespace tilerun::cache
