// The converters of op_table.cc, by file.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "compiler/frontend/hlo/op_table.h"
#include "compiler/frontend/hlo/source_op.h"

namespace tilerun::hlo {

// convert_basic.cc
ir::Values ConvertAbs(SourceOp& op);
ir::Values ConvertBitcast(SourceOp& op);
ir::Values ConvertBroadcast(SourceOp& op);
ir::Values ConvertClamp(SourceOp& op);
ir::Values ConvertCompare(SourceOp& op);
ir::Values ConvertConcatenate(SourceOp& op);
ir::Values ConvertConstant(SourceOp& op);
ir::Values ConvertConvert(SourceOp& op);
ir::Values ConvertDirectly(SourceOp& op);
ir::Values ConvertDynamicReshape(SourceOp& op);
ir::Values ConvertDynamicSlice(SourceOp& op);
ir::Values ConvertDynamicUpdateSlice(SourceOp& op);
ir::Values ConvertFirstOperand(SourceOp& op);
ir::Values ConvertGetDimensionSize(SourceOp& op);
ir::Values ConvertGetTupleElement(SourceOp& op);
ir::Values ConvertIota(SourceOp& op);
ir::Values ConvertPad(SourceOp& op);
ir::Values ConvertReducePrecision(SourceOp& op);
ir::Values ConvertReshape(SourceOp& op);
ir::Values ConvertReverse(SourceOp& op);
ir::Values ConvertSelect(SourceOp& op);
ir::Values ConvertSetDimensionSize(SourceOp& op);
ir::Values ConvertSign(SourceOp& op);
ir::Values ConvertSlice(SourceOp& op);
ir::Values ConvertTranspose(SourceOp& op);
ir::Values ConvertTuple(SourceOp& op);

// convert_collectives.cc
ir::Values ConvertAllToAll(SourceOp& op);
ir::Values ConvertCollective(SourceOp& op);
ir::Values ConvertCollectivePermute(SourceOp& op);
ir::Values ConvertPartitionId(SourceOp& op);
ir::Values ConvertRaggedAllToAll(SourceOp& op);
ir::Values ConvertRecv(SourceOp& op);
ir::Values ConvertRecvDone(SourceOp& op);
ir::Values ConvertReplicaId(SourceOp& op);
ir::Values ConvertSend(SourceOp& op);
ir::Values ConvertSendDone(SourceOp& op);

// convert_custom_call.cc
ir::Values ConvertCustomCall(SourceOp& op);

// convert_feeds.cc
ir::Values ConvertInfeed(SourceOp& op);
ir::Values ConvertOutfeed(SourceOp& op);

// convert_math.cc
ir::Values ConvertMulhi(SourceOp& op);
ir::Values ConvertStochasticConvert(SourceOp& op);

// convert_regions.cc
ir::Values ConvertCall(SourceOp& op);
ir::Values ConvertConditional(SourceOp& op);
ir::Values ConvertMap(SourceOp& op);
ir::Values ConvertReduce(SourceOp& op);
ir::Values ConvertReduceWindow(SourceOp& op);
ir::Values ConvertScatter(SourceOp& op);
ir::Values ConvertSelectAndScatter(SourceOp& op);
ir::Values ConvertSort(SourceOp& op);
ir::Values ConvertWhile(SourceOp& op);

// convert_structured.cc
ir::Values ConvertBatchNormGrad(SourceOp& op);
ir::Values ConvertBatchNormInference(SourceOp& op);
ir::Values ConvertBatchNormTraining(SourceOp& op);
ir::Values ConvertCholesky(SourceOp& op);
ir::Values ConvertConvolution(SourceOp& op);
ir::Values ConvertDot(SourceOp& op);
ir::Values ConvertFft(SourceOp& op);
ir::Values ConvertGather(SourceOp& op);
ir::Values ConvertRng(SourceOp& op);
ir::Values ConvertRngBitGenerator(SourceOp& op);
ir::Values ConvertTopK(SourceOp& op);
ir::Values ConvertTriangularSolve(SourceOp& op);

// Helpers that several converters share.

using WindowDimension = wire::Instruction::Window::Dimension;

// One field of each message.
template <typename Messages, typename Field>
Dims Column(const Messages& messages, Field field) {
  Dims column;
  for (const auto& message : messages) column.push_back(std::invoke(field, message));
  return column;
}

Dims PaddingOf(const wire::Instruction::Window& window);  // Flat, as in the IR.

std::vector<ir::Block> ImportCallees(const SourceOp& op);

// Of the first operand, with the k that the declared results imply.
ir::Values TopK(SourceOp& op, bool largest);

}  // namespace tilerun::hlo
