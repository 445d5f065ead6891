// The converters of op_table.cc, by file.
#pragma once

#include "compiler/frontend/mlir/importer.h"

namespace tilerun::frontend {

// convert_basic.cc
ir::Values ConvertDirectly(SourceOp& op);  // To the IR's op of the same name.
ir::Values ConvertIdentity(SourceOp& op);
ir::Values ConvertBroadcast(SourceOp& op);
ir::Values ConvertClamp(SourceOp& op);
ir::Values ConvertCompare(SourceOp& op);
ir::Values ConvertConstant(SourceOp& op);
ir::Values ConvertCreateToken(SourceOp& op);
ir::Values ConvertGetDimensionSize(SourceOp& op);
ir::Values ConvertGetTupleElement(SourceOp& op);
ir::Values ConvertSelect(SourceOp& op);
ir::Values ConvertWithAccuracy(SourceOp& op);

// convert_async.cc

// Empty unless `target` starts or ends one of JAX's asynchronous collectives.
std::optional<ir::Values> ConvertAsyncCall(SourceOp& op, std::string_view target);

// convert_collectives.cc
ir::Values ConvertCollective(SourceOp& op);
ir::Values ConvertCollectiveBroadcast(SourceOp& op);
ir::Values ConvertCollectivePermute(SourceOp& op);
ir::Values ConvertCollectiveReduce(SourceOp& op);
ir::Values ConvertPartitionId(SourceOp& op);
ir::Values ConvertRaggedAllToAll(SourceOp& op, const Attribute& config);
ir::Values ConvertReplicaId(SourceOp& op);
ir::Values ConvertSendOrRecv(SourceOp& op);

// convert_regions.cc
ir::Values ConvertCall(SourceOp& op);
ir::Values ConvertCase(SourceOp& op);
ir::Values ConvertComposite(SourceOp& op);
ir::Values ConvertIf(SourceOp& op);
ir::Values ConvertInlineRegion(SourceOp& op);
ir::Values ConvertMap(SourceOp& op);
ir::Values ConvertReduction(SourceOp& op);
ir::Values ConvertScatter(SourceOp& op);
ir::Values ConvertSelectAndScatter(SourceOp& op);
ir::Values ConvertSort(SourceOp& op);
ir::Values ConvertWhile(SourceOp& op);

// convert_shardings.cc
ir::Values ConvertFullToShard(SourceOp& op);
ir::Values ConvertManualComputation(SourceOp& op);
ir::Values ConvertShardingConstraint(SourceOp& op);
ir::Values ConvertShardingGroup(SourceOp& op);
ir::Values ConvertShardToFull(SourceOp& op);

// Constrains the results of any op as its attributes ask.
ir::Values ApplyAnnotations(SourceOp& op, ir::Values results);

// A maximal or a manual sharding, if a custom call has one.
std::optional<Sharding> DevicesOfCall(SourceOp& op);

// The annotation among the attributes of an argument or a result of `main`. Empty if there is none.
std::string SignatureAnnotation(Importer& importer, const Attribute& dictionary,
                                const Shape& shape);

// convert_indexing.cc
ir::Values ConvertDynamicBroadcast(SourceOp& op);
ir::Values ConvertDynamicIota(SourceOp& op);
ir::Values ConvertDynamicPad(SourceOp& op);
ir::Values ConvertDynamicReshape(SourceOp& op);
ir::Values ConvertGather(SourceOp& op);
ir::Values ConvertRealDynamicSlice(SourceOp& op);
ir::Values ConvertTorchIndexSelect(SourceOp& op);

// convert_products.cc
ir::Values ConvertConvolution(SourceOp& op);
ir::Values ConvertDot(SourceOp& op);
ir::Values ConvertEinsum(SourceOp& op);

// convert_scaled_dot.cc
ir::Values ConvertScaledDot(SourceOp& op);

// convert_batch_norm.cc
ir::Values ConvertBatchNormGrad(SourceOp& op);
ir::Values ConvertBatchNormInference(SourceOp& op);
ir::Values ConvertBatchNormTraining(SourceOp& op);

// convert_random.cc
ir::Values ConvertRng(SourceOp& op);
ir::Values ConvertRngBitGenerator(SourceOp& op);

// convert_custom_call.cc
ir::Values ConvertCustomCall(SourceOp& op);

// convert_ffi_call.cc
ir::Values ConvertFfiCall(SourceOp& op, ir::Attributes attributes);
std::optional<Attribute> ConfigDictionary(const SourceOp& op);  // Of any custom call.

// convert_lapack.cc

// Empty unless the op is one of the calls to jaxlib's LAPACK handlers that JAX makes for "cpu".
std::optional<ir::Values> ConvertLapackCall(SourceOp& op, std::string_view target);

// Helpers that several converters share.

// Builds an op with the results that `op` declares.
ir::Values CreateLike(SourceOp& op, ir::Opcode opcode, ir::Values operands,
                      ir::Attributes attributes = {}, std::vector<ir::Block> regions = {});

// A top_k of the first operand, with the k that the declared results imply.
ir::Values CreateTopK(SourceOp& op);

// If `name` is `prefix` and the name of a math function of one float or complex number, that op.
std::optional<ir::Values> CreateMathFunction(SourceOp& op, std::string_view name,
                                             std::string_view prefix);

// The elements of an operand that gives sizes. Refuses one that is not a constant.
Dims ConstantIntegers(const ir::Value* value);

// A dimension number from an attribute, checked against `shape`.
int64_t DimensionOf(const Shape& shape, const Attribute& attribute);

}  // namespace tilerun::frontend
