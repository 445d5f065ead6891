#include "compiler/frontend/hlo/op_table.h"

#include <algorithm>

#include "absl/container/flat_hash_map.h"
#include "compiler/frontend/hlo/converters.h"

namespace tilerun::hlo {
namespace {

using enum ir::Opcode;

constexpr OpInfo Expanded(Converter convert, int size) {
  return {.convert = convert, .size = size};
}
constexpr OpInfo Effect(Converter convert) { return {.convert = convert, .has_side_effect = true}; }

// Elementwise ops are listed only if the IR has another name or meaning for them.
constexpr std::pair<const char*, OpInfo> kOps[] = {
    {"abs", {ConvertAbs}},
    {"add-dependency", {ConvertFirstOperand}},
    {"after-all", {ConvertDirectly, kAfterAll}},
    {"all-gather", {ConvertCollective, kAllGather}},
    {"all-reduce", {ConvertCollective, kAllReduce}},
    {"all-to-all", {ConvertAllToAll, kAllToAll}},
    {"batch-norm-grad", Expanded(ConvertBatchNormGrad, 40)},
    {"batch-norm-inference", Expanded(ConvertBatchNormInference, 12)},
    {"batch-norm-training", Expanded(ConvertBatchNormTraining, 30)},
    {"bitcast", {ConvertBitcast}},
    {"bitcast-convert", {ConvertDirectly, kBitcastConvert}},
    {"broadcast", {ConvertBroadcast}},
    {"call", {ConvertCall}},
    {"cholesky", {ConvertCholesky}},
    {"clamp", {ConvertClamp}},
    {"collective-broadcast", {ConvertCollective, kCollectiveBroadcast}},
    {"collective-permute", {ConvertCollectivePermute}},
    {"compare", {ConvertCompare}},
    {"concatenate", {ConvertConcatenate}},
    {"conditional", {ConvertConditional}},
    {"constant", {ConvertConstant}},
    {"convert", {ConvertConvert}},
    {"convolution", {ConvertConvolution}},
    {"copy", {ConvertFirstOperand}},
    {"custom-call", {ConvertCustomCall}},
    {"domain", {ConvertFirstOperand}},
    {"dot", {ConvertDot}},
    {"dynamic-reshape", {ConvertDynamicReshape}},
    {"dynamic-slice", {ConvertDynamicSlice}},
    {"dynamic-update-slice", {ConvertDynamicUpdateSlice}},
    {"fft", {ConvertFft}},
    {"fusion", {ConvertCall}},
    {"gather", {ConvertGather}},
    {"get-dimension-size", {ConvertGetDimensionSize}},
    {"get-tuple-element", {ConvertGetTupleElement}},
    {"infeed", Effect(ConvertInfeed)},
    {"iota", {ConvertIota}},
    {"map", Expanded(ConvertMap, 20)},
    {"mulhi", Expanded(ConvertMulhi, 40)},
    {"opt-barrier", {ConvertDirectly, kOptimizationBarrier}},
    {"outfeed", Effect(ConvertOutfeed)},
    {"pad", {ConvertPad}},
    {"parameter", {}},
    {"partition-id", {ConvertPartitionId}},
    {"ragged-all-to-all", {ConvertRaggedAllToAll, kRaggedAllToAll}},
    {"recv", Effect(ConvertRecv)},
    {"recv-done", Effect(ConvertRecvDone)},
    {"reduce", {ConvertReduce}},
    {"reduce-precision", {ConvertReducePrecision}},
    {"reduce-scatter", {ConvertCollective, kReduceScatter}},
    {"reduce-window", {ConvertReduceWindow}},
    {"replica-id", {ConvertReplicaId}},
    {"reshape", {ConvertReshape}},
    {"reverse", {ConvertReverse}},
    {"rng", Expanded(ConvertRng, 500)},
    {"rng-bit-generator", Expanded(ConvertRngBitGenerator, 300)},
    {"scatter", {ConvertScatter}},
    {"select", {ConvertSelect}},
    {"select-and-scatter", {ConvertSelectAndScatter}},
    {"send", Effect(ConvertSend)},
    {"send-done", Effect(ConvertSendDone)},
    {"set-dimension-size", {ConvertSetDimensionSize}},
    {"sign", {ConvertSign}},
    {"slice", {ConvertSlice}},
    {"sort", {ConvertSort}},
    {"stochastic-convert", Expanded(ConvertStochasticConvert, 20)},
    {"topk", {ConvertTopK}},
    {"transpose", {ConvertTranspose}},
    {"triangular-solve", {ConvertTriangularSolve}},
    {"tuple", {ConvertTuple}},
    {"while", {ConvertWhile}},
};

absl::flat_hash_map<std::string, OpInfo> MakeTable() {
  absl::flat_hash_map<std::string, OpInfo> table(std::begin(kOps), std::end(kOps));
  for (const ir::OpFacts& facts : ir::AllOpFacts()) {
    if (!facts.elementwise) continue;
    const ir::Opcode opcode = facts.opcode;
    std::string name(ir::Name(opcode));
    std::ranges::replace(name, '_', '-');
    table.try_emplace(name, OpInfo{ConvertDirectly, opcode});
  }
  return table;
}

}  // namespace

const OpInfo* FindOpInfo(const std::string& opcode) {
  static const auto& table = *new auto(MakeTable());
  const auto found = table.find(opcode);
  return found == table.end() ? nullptr : &found->second;
}

}  // namespace tilerun::hlo
