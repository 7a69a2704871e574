/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/* Stream memory operations: waiting for a value, and writing one. */

#include "engine.h"
#include "region.h"

#define MAX_BATCH 255
#define CONDITION_MASK 3

struct value_op {
	struct sim_op op;
	uint64_t addr;
	uint64_t value;
	size_t width;
	unsigned int flags;
};

static bool satisfied(const struct value_op *wait, const void *word)
{
	unsigned int shift = 64 - 8 * wait->width;
	uint64_t seen =
		wait->width == 8
			? __atomic_load_n((uint64_t *) word, __ATOMIC_ACQUIRE)
			: __atomic_load_n((uint32_t *) word, __ATOMIC_ACQUIRE);

	switch (wait->flags & CONDITION_MASK) {
	case CU_STREAM_WAIT_VALUE_GEQ:
		return (int64_t) ((seen - wait->value) << shift) >= 0;
	case CU_STREAM_WAIT_VALUE_EQ:
		return seen == wait->value;
	case CU_STREAM_WAIT_VALUE_AND:
		return seen & wait->value;
	default:
		return ~(seen | wait->value) << shift;
	}
}

static enum sim_step step_value(struct sim_op *op, CUcontext context)
{
	struct value_op *value = (struct value_op *) op;
	void *word = sim_resolve(value->addr, &value->width);

	if (!word)
		context->fault = CUDA_ERROR_ILLEGAL_ADDRESS;
	if (!word || context->fault)
		return SIM_DONE;
	if (op->holds_queue)
		return satisfied(value, word) ? SIM_DONE : SIM_BLOCKED;
	if (value->width == 8)
		__atomic_store_n((uint64_t *) word, value->value,
				 __ATOMIC_RELEASE);
	else
		__atomic_store_n((uint32_t *) word, value->value,
				 __ATOMIC_RELEASE);
	return SIM_DONE;
}

static CUresult enqueue_value(CUstream stream, CUstreamBatchMemOpType type,
			      uint64_t addr, uint64_t value, unsigned int flags)
{
	bool wait = type == CU_STREAM_MEM_OP_WAIT_VALUE_32 ||
		    type == CU_STREAM_MEM_OP_WAIT_VALUE_64;
	bool wide = type == CU_STREAM_MEM_OP_WAIT_VALUE_64 ||
		    type == CU_STREAM_MEM_OP_WRITE_VALUE_64;
	size_t width = wide ? 8 : 4;
	struct value_op *op;

	SIM_REQUIRE(sim_options[SIMGPU_STREAM_MEMOPS], NOT_SUPPORTED);
	SIM_REQUIRE(wait || wide || type == CU_STREAM_MEM_OP_WRITE_VALUE_32,
		    NOT_SUPPORTED);
	SIM_REQUIRE(!(flags & CU_STREAM_WAIT_VALUE_FLUSH), NOT_SUPPORTED);
	SIM_REQUIRE(addr % width == 0 && sim_range_valid(addr, width),
		    INVALID_VALUE);
	op = sim_op_new(sizeof(*op), step_value);
	op->op.holds_queue = wait;
	op->addr = addr;
	op->value = wide ? value : (uint32_t) value;
	op->width = width;
	op->flags = flags;
	return sim_enqueue(stream, &op->op);
}

CUresult cuStreamWaitValue32(CUstream stream, CUdeviceptr addr,
			     cuuint32_t value, unsigned int flags)
{
	SIM_CALL(SIM_CONTEXT);
	return enqueue_value(stream, CU_STREAM_MEM_OP_WAIT_VALUE_32, addr,
			     value, flags);
}

CUresult cuStreamWaitValue64(CUstream stream, CUdeviceptr addr,
			     cuuint64_t value, unsigned int flags)
{
	SIM_CALL(SIM_CONTEXT);
	return enqueue_value(stream, CU_STREAM_MEM_OP_WAIT_VALUE_64, addr,
			     value, flags);
}

CUresult cuStreamWriteValue32(CUstream stream, CUdeviceptr addr,
			      cuuint32_t value, unsigned int flags)
{
	SIM_CALL(SIM_CONTEXT);
	return enqueue_value(stream, CU_STREAM_MEM_OP_WRITE_VALUE_32, addr,
			     value, flags);
}

CUresult cuStreamWriteValue64(CUstream stream, CUdeviceptr addr,
			      cuuint64_t value, unsigned int flags)
{
	SIM_CALL(SIM_CONTEXT);
	return enqueue_value(stream, CU_STREAM_MEM_OP_WRITE_VALUE_64, addr,
			     value, flags);
}

CUresult cuStreamBatchMemOp(CUstream stream, unsigned int count,
			    CUstreamBatchMemOpParams *paramArray,
			    unsigned int flags)
{
	SIM_CALL(SIM_CONTEXT);
	SIM_REQUIRE(count && count <= MAX_BATCH && paramArray && !flags,
		    INVALID_VALUE);
	/* Waits and writes have one layout. */
	for (unsigned int i = 0; i < count; i++)
		SIM_TRY(enqueue_value(stream, paramArray[i].operation,
				      paramArray[i].waitValue.address,
				      paramArray[i].waitValue.value64,
				      paramArray[i].waitValue.flags));
	return CUDA_SUCCESS;
}
