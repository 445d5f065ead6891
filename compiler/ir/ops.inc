// Every op of the IR, and the facts about it that hold on any machine. op_facts.h explains the
// columns, and CONTRIBUTING.md says how to add an op. Whoever includes this defines both macros.

// Operands and the result have the same dimensions, and each element is computed alone. Those that
// StableHLO lacks are CHLO's or JAX's functions of the same names.
//
// id, name, operands, Domain, Yield, Dialect, ElementCost, Poles
TILERUN_ELEMENTWISE(kAbs, "abs", 1, kSigned, kPicked, kHlo, kPlain, kNone)
TILERUN_ELEMENTWISE(kAcos, "acos", 1, kInexact, kRounded, kOwn, Math(2, 30), kNone)
TILERUN_ELEMENTWISE(kAcosh, "acosh", 1, kInexact, kRounded, kOwn, Math(4, 50), kNone)
TILERUN_ELEMENTWISE(kAcosPi, "acospi", 1, kFloats, kRounded, kOwn, Math(2, 30), kNone)
TILERUN_ELEMENTWISE(kAdd, "add", 2, kAny, kRounded, kHlo, kPlain, kNone)
TILERUN_ELEMENTWISE(kAnd, "and", 2, kBits, kExact, kHlo, kPlain, kNone)
TILERUN_ELEMENTWISE(kAsin, "asin", 1, kInexact, kRounded, kOwn, Math(2, 30), kNone)
TILERUN_ELEMENTWISE(kAsinh, "asinh", 1, kInexact, kRounded, kOwn, Math(4, 50), kNone)
TILERUN_ELEMENTWISE(kAsinPi, "asinpi", 1, kFloats, kRounded, kOwn, Math(2, 30), kNone)
TILERUN_ELEMENTWISE(kAtan, "atan", 1, kInexact, kRounded, kOwn, Math(1, 16), kAtI)
TILERUN_ELEMENTWISE(kAtan2, "atan2", 2, kInexact, kRounded, kHlo, Math(1, 50), kNone)
TILERUN_ELEMENTWISE(kAtan2Pi, "atan2pi", 2, kFloats, kRounded, kOwn, Math(1, 50), kNone)
TILERUN_ELEMENTWISE(kAtanh, "atanh", 1, kInexact, kRounded, kOwn, Math(2, 50), kAtUnits)
TILERUN_ELEMENTWISE(kAtanPi, "atanpi", 1, kFloats, kRounded, kOwn, Math(1, 50), kNone)
TILERUN_ELEMENTWISE(kBesselI0e, "bessel_i0e", 1, kFloats, kRounded, kOwn, Math(10, 100), kNone)
TILERUN_ELEMENTWISE(kBesselI1e, "bessel_i1e", 1, kFloats, kRounded, kOwn, Math(10, 100), kNone)
TILERUN_ELEMENTWISE(kBetainc, "betainc", 3, kFloats, kRounded, kOwn, Math(60, 2000), kNone)
TILERUN_ELEMENTWISE(kCbrt, "cbrt", 1, kInexact, kRounded, kHlo, Math(1, 30), kNone)
TILERUN_ELEMENTWISE(kCeil, "ceil", 1, kFloats, kExact, kHlo, kPlain, kNone)
TILERUN_ELEMENTWISE(kCompare, "compare", 2, kAny, kExact, kHlo, kPlain, kNone)
TILERUN_ELEMENTWISE(kComplex, "complex", 2, kParts, kExact, kHlo, kPlain, kNone)
TILERUN_ELEMENTWISE(kConvert, "convert", 1, kAny, kRounded, kHlo, kPlain, kNone)
TILERUN_ELEMENTWISE(kCosh, "cosh", 1, kInexact, kRounded, kOwn, Math(2, 30), kNone)
TILERUN_ELEMENTWISE(kCosine, "cosine", 1, kInexact, kRounded, kHlo, Math(1, 30), kNone)
TILERUN_ELEMENTWISE(kCosPi, "cospi", 1, kFloats, kRounded, kOwn, Math(1, 30), kNone)
TILERUN_ELEMENTWISE(kCountLeadingZeros, "count_leading_zeros", 1, kIntegers, kExact, kHlo, kPlain, kNone)
TILERUN_ELEMENTWISE(kDigamma, "digamma", 1, kFloats, kRounded, kOwn, Math(10, 200), kAtZero)
TILERUN_ELEMENTWISE(kDivide, "divide", 2, kNumbers, kRounded, kHlo, Quotient(6), kLastAtZero)
TILERUN_ELEMENTWISE(kErf, "erf", 1, kFloats, kRounded, kOwn, Math(2, 16), kNone)
TILERUN_ELEMENTWISE(kErfInv, "erf_inv", 1, kFloats, kRounded, kOwn, Math(4, 30), kAtUnits)
TILERUN_ELEMENTWISE(kErfc, "erfc", 1, kFloats, kRounded, kOwn, Math(4, 30), kNone)
TILERUN_ELEMENTWISE(kExp2, "exp2", 1, kInexact, kRounded, kOwn, Math(1, 16), kNone)
TILERUN_ELEMENTWISE(kExp2m1, "exp2m1", 1, kFloats, kRounded, kOwn, Math(1, 30), kNone)
TILERUN_ELEMENTWISE(kExponential, "exponential", 1, kInexact, kRounded, kHlo, Math(1, 16), kNone)
TILERUN_ELEMENTWISE(kExponentialMinusOne, "exponential_minus_one", 1, kInexact, kRounded, kHlo, Math(1, 30), kNone)
TILERUN_ELEMENTWISE(kFloor, "floor", 1, kFloats, kExact, kHlo, kPlain, kNone)
TILERUN_ELEMENTWISE(kFma, "fma", 3, kFloats, kRounded, kOwn, kPlain, kNone)
TILERUN_ELEMENTWISE(kIgamma, "igamma", 2, kFloats, kRounded, kOwn, Math(40, 1000), kNone)
TILERUN_ELEMENTWISE(kIgammaGradA, "igamma_grad_a", 2, kFloats, kRounded, kOwn, Math(40, 1000), kNone)
TILERUN_ELEMENTWISE(kIgammac, "igammac", 2, kFloats, kRounded, kOwn, Math(40, 1000), kNone)
TILERUN_ELEMENTWISE(kImag, "imag", 1, kInexact, kExact, kHlo, kPlain, kNone)
TILERUN_ELEMENTWISE(kIsFinite, "is_finite", 1, kFloats, kExact, kHlo, kPlain, kNone)
TILERUN_ELEMENTWISE(kLgamma, "lgamma", 1, kFloats, kRounded, kOwn, Math(10, 200), kLastWhole)
TILERUN_ELEMENTWISE(kLog, "log", 1, kInexact, kRounded, kHlo, Math(1, 16), kAtZero)
TILERUN_ELEMENTWISE(kLog2, "log2", 1, kInexact, kRounded, kOwn, Math(1, 30), kAtZero)
TILERUN_ELEMENTWISE(kLog2p1, "log2p1", 1, kFloats, kRounded, kOwn, Math(1, 30), kAtMinusOne)
TILERUN_ELEMENTWISE(kLogPlusOne, "log_plus_one", 1, kInexact, kRounded, kHlo, Math(1, 16), kAtMinusOne)
TILERUN_ELEMENTWISE(kLogistic, "logistic", 1, kInexact, kRounded, kHlo, Math(1, 16), kNone)
TILERUN_ELEMENTWISE(kMaximum, "maximum", 2, kAny, kPicked, kHlo, kPlain, kNone)
TILERUN_ELEMENTWISE(kMinimum, "minimum", 2, kAny, kPicked, kHlo, kPlain, kNone)
TILERUN_ELEMENTWISE(kMultiply, "multiply", 2, kAny, kRounded, kHlo, kPlain, kNone)
TILERUN_ELEMENTWISE(kNegate, "negate", 1, kNumbers, kPicked, kHlo, kPlain, kNone)
TILERUN_ELEMENTWISE(kNot, "not", 1, kBits, kExact, kHlo, kPlain, kNone)
TILERUN_ELEMENTWISE(kOr, "or", 2, kBits, kExact, kHlo, kPlain, kNone)
TILERUN_ELEMENTWISE(kPolygamma, "polygamma", 2, kFloats, kRounded, kOwn, Math(20, 1000), kLastWhole)
TILERUN_ELEMENTWISE(kPopcnt, "popcnt", 1, kIntegers, kExact, kHlo, kPlain, kNone)
TILERUN_ELEMENTWISE(kPower, "power", 2, kNumbers, kRounded, kHlo, Math(1, 100), kAtZero)
TILERUN_ELEMENTWISE(kReal, "real", 1, kInexact, kExact, kHlo, kPlain, kNone)
TILERUN_ELEMENTWISE(kReducePrecision, "reduce_precision", 1, kFloats, kRounded, kHlo, kPlain, kNone)
TILERUN_ELEMENTWISE(kRemainder, "remainder", 2, kReals, kRounded, kHlo, Quotient(30), kNone)
TILERUN_ELEMENTWISE(kRoundNearestAfz, "round_nearest_afz", 1, kFloats, kExact, kHlo, kPlain, kNone)
TILERUN_ELEMENTWISE(kRoundNearestEven, "round_nearest_even", 1, kFloats, kExact, kHlo, kPlain, kNone)
TILERUN_ELEMENTWISE(kRsqrt, "rsqrt", 1, kInexact, kRounded, kHlo, Root(8), kAtZero)
TILERUN_ELEMENTWISE(kSelect, "select", 3, kAny, kPicked, kHlo, kPlain, kNone)
TILERUN_ELEMENTWISE(kShiftLeft, "shift_left", 2, kIntegers, kExact, kHlo, kPlain, kNone)
TILERUN_ELEMENTWISE(kShiftRightArithmetic, "shift_right_arithmetic", 2, kIntegers, kExact, kHlo, kPlain, kNone)
TILERUN_ELEMENTWISE(kShiftRightLogical, "shift_right_logical", 2, kIntegers, kExact, kHlo, kPlain, kNone)
TILERUN_ELEMENTWISE(kSign, "sign", 1, kSigned, kExact, kHlo, kPlain, kNone)
TILERUN_ELEMENTWISE(kSine, "sine", 1, kInexact, kRounded, kHlo, Math(1, 30), kNone)
TILERUN_ELEMENTWISE(kSinh, "sinh", 1, kInexact, kRounded, kOwn, Math(2, 30), kNone)
TILERUN_ELEMENTWISE(kSinPi, "sinpi", 1, kFloats, kRounded, kOwn, Math(1, 30), kNone)
TILERUN_ELEMENTWISE(kSqrt, "sqrt", 1, kInexact, kRounded, kHlo, Root(8), kNone)
TILERUN_ELEMENTWISE(kSubtract, "subtract", 2, kNumbers, kRounded, kHlo, kPlain, kNone)
TILERUN_ELEMENTWISE(kTan, "tan", 1, kInexact, kRounded, kHlo, Math(1, 50), kNone)
TILERUN_ELEMENTWISE(kTanh, "tanh", 1, kInexact, kRounded, kHlo, Math(1, 16), kNone)
TILERUN_ELEMENTWISE(kTanPi, "tanpi", 1, kFloats, kRounded, kOwn, Math(1, 50), kEveryInfinity)
TILERUN_ELEMENTWISE(kXor, "xor", 2, kBits, kExact, kHlo, kPlain, kNone)
TILERUN_ELEMENTWISE(kZeta, "zeta", 2, kFloats, kRounded, kOwn, Math(20, 1000), kOneOrLastWhole)

// Where these differ from StableHLO:
//   while       Operands are the carries, then values that both regions only read. Both regions
//               (condition, body) take them all; the body returns the carries.
//               It has trip_count if that is known.
//   case        Operands are an s32 index, then values that every branch takes as arguments.
//   sort        Always stable. If key_count is 0 the region compares; else there is no region, and
//               the first key_count operands are the keys.
//   custom_call Has call_target_name, backend_config and has_side_effect. A call through the XLA
//               FFI also has ffi_call, a serialized proto::FfiCall.
//   top_k       chlo.top_k, along the last dimension, with attribute k.
//   scan        Operands x, init. Element i along `dimension` is the region folded over init and
//               x[0..i], or over init and x[i..] from the far end if `reverse` is set.
//   fusion      Its region, run on its operands, as one kernel. If it has block_count, the
//               region holds fusions, which take turns on that many blocks of rows.
//   dot_general One that a library runs may have a permutation, which transposes its result.
//   reduce      A sum that stands for a dot_general has fuses_products. The multiply that gives
//               its operand then need not round.
//   undefined   An array whose contents nobody reads before they are overwritten.
//
// id, name, OpKind, Yield, Dialect
TILERUN_STRUCTURED(kAfterAll, "after_all", kMarker, kExact, kHlo)
TILERUN_STRUCTURED(kBitcastConvert, "bitcast_convert", kView, kExact, kHlo)
TILERUN_STRUCTURED(kBroadcastInDim, "broadcast_in_dim", kView, kPicked, kHlo)
TILERUN_STRUCTURED(kCase, "case", kControl, kUnknown, kHlo)
TILERUN_STRUCTURED(kCholesky, "cholesky", kMatrixRoutine, kRounded, kHlo)
TILERUN_STRUCTURED(kConcatenate, "concatenate", kAssembly, kPicked, kHlo)
TILERUN_STRUCTURED(kConstant, "constant", kSource, kExact, kHlo)
TILERUN_STRUCTURED(kConvolution, "convolution", kProduct, kRounded, kHlo)
TILERUN_STRUCTURED(kCustomCall, "custom_call", kCall, kUnknown, kHlo)
TILERUN_STRUCTURED(kDotGeneral, "dot_general", kProduct, kRounded, kHlo)
TILERUN_STRUCTURED(kDynamicSlice, "dynamic_slice", kLookup, kPicked, kHlo)
TILERUN_STRUCTURED(kDynamicUpdateSlice, "dynamic_update_slice", kUpdate, kPicked, kHlo)
TILERUN_STRUCTURED(kFft, "fft", kTransform, kRounded, kHlo)
TILERUN_STRUCTURED(kFusion, "fusion", kFusion, kUnknown, kOwn)
TILERUN_STRUCTURED(kGather, "gather", kLookup, kPicked, kHlo)
TILERUN_STRUCTURED(kIota, "iota", kSource, kExact, kHlo)
TILERUN_STRUCTURED(kOptimizationBarrier, "optimization_barrier", kMarker, kPicked, kHlo)
TILERUN_STRUCTURED(kPad, "pad", kAssembly, kPicked, kHlo)
TILERUN_STRUCTURED(kReduce, "reduce", kFold, kCombined, kHlo)
TILERUN_STRUCTURED(kReduceWindow, "reduce_window", kFold, kCombined, kHlo)
TILERUN_STRUCTURED(kReshape, "reshape", kView, kPicked, kHlo)
TILERUN_STRUCTURED(kReverse, "reverse", kView, kPicked, kHlo)
TILERUN_STRUCTURED(kScan, "scan", kFold, kCombined, kOwn)
TILERUN_STRUCTURED(kScatter, "scatter", kUpdate, kCombined, kHlo)
TILERUN_STRUCTURED(kSelectAndScatter, "select_and_scatter", kFold, kCombined, kHlo)
TILERUN_STRUCTURED(kSlice, "slice", kView, kPicked, kHlo)
TILERUN_STRUCTURED(kSort, "sort", kOrdering, kPicked, kHlo)
TILERUN_STRUCTURED(kTopK, "top_k", kOrdering, kPicked, kOwn)
TILERUN_STRUCTURED(kTranspose, "transpose", kView, kPicked, kHlo)
TILERUN_STRUCTURED(kTriangularSolve, "triangular_solve", kMatrixRoutine, kRounded, kHlo)
TILERUN_STRUCTURED(kUndefined, "undefined", kSource, kExact, kOwn)
TILERUN_STRUCTURED(kWhile, "while", kControl, kUnknown, kHlo)

// Ops that involve other devices. Devices are numbered replica * partition_count + partition.
// `replica_groups` is flat: every group has `group_size` of these numbers, and each device is in
// exactly one. Those that take several operands give a result for each.
//   all_gather            Concatenates along `dimension`, in the group's order.
//   all_reduce            Its region combines two scalars, in the group's order.
//   all_to_all            Has split_dimension and concat_dimension.
//   collective_broadcast  Gives each group its first member's operands.
//   collective_permute    `source_target_pairs` is flat. A device that is no target gets zeros.
//   device_id             This device's number, as a u32.
//   ragged_all_to_all     XLA's custom call of that name, with its six operands.
//   recv, send            One array from or to the device that `source_target_pairs` names, matched
//                         by channel_id. Both take a token last and return one last.
//   reduce_scatter        An all_reduce, of which each member keeps its part along `dimension`.
TILERUN_STRUCTURED(kAllGather, "all_gather", kCollective, kPicked, kHlo)
TILERUN_STRUCTURED(kAllReduce, "all_reduce", kCollective, kCombined, kHlo)
TILERUN_STRUCTURED(kAllToAll, "all_to_all", kCollective, kPicked, kHlo)
TILERUN_STRUCTURED(kCollectiveBroadcast, "collective_broadcast", kCollective, kPicked, kHlo)
TILERUN_STRUCTURED(kCollectivePermute, "collective_permute", kCollective, kPicked, kHlo)
TILERUN_STRUCTURED(kDeviceId, "device_id", kCollective, kExact, kHlo)
TILERUN_STRUCTURED(kRaggedAllToAll, "ragged_all_to_all", kCollective, kPicked, kOwn)
TILERUN_STRUCTURED(kRecv, "recv", kCollective, kUnknown, kHlo)
TILERUN_STRUCTURED(kReduceScatter, "reduce_scatter", kCollective, kCombined, kHlo)
TILERUN_STRUCTURED(kSend, "send", kCollective, kExact, kHlo)

// Shardy's ops of the same names, which only importers make and compiler/spmd removes. Shardings
// are attributes in text form.
TILERUN_STRUCTURED(kManualComputation, "manual_computation", kSharding, kUnknown, kOwn)
TILERUN_STRUCTURED(kShardingConstraint, "sharding_constraint", kSharding, kPicked, kOwn)
TILERUN_STRUCTURED(kShardingGroup, "sharding_group", kSharding, kExact, kOwn)

#undef TILERUN_ELEMENTWISE
#undef TILERUN_STRUCTURED
