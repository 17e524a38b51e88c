// The parallel device, for which TensorFlow's library has no constructor.
#include "eager.h"
#include "tensorflow/c/tensorlet.h"

#define PAIR LOCAL "CUSTOM:0"
#define SINGLE LOCAL "CUSTOM:1"

static TFE_Context* context;

static Handle pack(std::vector<Handle> parts, const char* device = PAIR) {
  return run(context, "TPUReplicatedInput", {}, device,
             [&](TFE_Op* op) { TFE_OpAddInputList(op, parts.data(), parts.size(), status); });
}

static std::vector<Handle> unpack(Handle tensor, int count = 2, const char* device = PAIR) {
  std::vector<Handle> parts(count);
  TFE_Op* op = TFE_NewOp(context, "TPUReplicatedOutput", status);
  TFE_OpSetDevice(op, device, status);
  TFE_OpAddInput(op, tensor, status);
  TFE_OpSetAttrInt(op, "num_replicas", count);
  TFE_Execute(op, parts.data(), &count, status);
  TFE_DeleteOp(op);
  return parts;
}

TENSORLET_CASE(ops_run_on_each_component, "has no constructor") {
  context = new_context(2);
  const char* components[] = {"CPU:0", "CPU:1", "CPU:2"};
  TL_RegisterParallelDevice(context, PAIR, components, 3, status);
  CHECK_CODE(TF_INVALID_ARGUMENT);
  TL_RegisterParallelDevice(context, PAIR, components, 2, status);
  TL_RegisterParallelDevice(context, SINGLE, components, 1, status);
  Handle x = pack({scalar(2), scalar(3)});
  std::vector<Handle> parts = unpack(run(context, "Mul", {x, x}, PAIR));
  CHECK(item(parts[0]) == 4 && item(parts[1]) == 9);
  CHECK_STR(TFE_TensorHandleDeviceName(parts[1], status), LOCAL "CPU:1");
  CHECK_OK();
}

TENSORLET_CASE(mistakes, "has no constructor") {
  Handle plain = scalar(1), x = pack({plain, plain});
  std::vector<std::function<void()>> invalid = {[&] { pack({plain}); }, [&] { unpack(x, 3); }, [&] { pack({x, x}); },
                                                [&] { unpack(plain); }, [&] { run(context, "Mul", {x, plain}, PAIR); }};
  for (auto& mistake : invalid) {
    mistake();
    CHECK_CODE(TF_INVALID_ARGUMENT);
  }
  run(context, "Neg", {x});
  CHECK_CODE(TF_INTERNAL);
  Handle uneven = pack({matrix(), row()});
  run(context, "MatMul", {uneven, uneven}, PAIR);
  CHECK_CODE(TF_INVALID_ARGUMENT);
  CHECK_EQ(item(unpack(run(context, "Neg", {x}, PAIR))[1]), -1);
  Handle mixed[] = {x, integer(1)};
  int count = 2;
  TFE_CreatePackedTensorHandle(context, mixed, &count, status);
  CHECK_CODE(TF_INVALID_ARGUMENT);
}

TENSORLET_CASE(a_collective_with_its_keys_in_attrs, "has no constructor") {
  Handle sum = run(context, "CollectiveReduce", {pack({scalar(2), scalar(3)})}, PAIR, [](TFE_Op* op) {
    TFE_OpSetAttrInt(op, "group_size", 2);
    TFE_OpSetAttrInt(op, "group_key", 1);
    TFE_OpSetAttrInt(op, "instance_key", 1);
    TFE_OpSetAttrString(op, "merge_op", "Add", 3);
    TFE_OpSetAttrString(op, "final_op", "Id", 2);
    TFE_OpSetAttrIntList(op, "subdiv_offsets", NULL, 0);
  });
  for (Handle part : unpack(sum)) CHECK_EQ(item(part), 5);
  CHECK_OK();
}

TENSORLET_CASE(a_component_that_is_parallel, "has no constructor") {
  const char *outer = LOCAL "CUSTOM:2", *components[] = {PAIR, "CPU:0"};
  TL_RegisterParallelDevice(context, outer, components, 2, status);
  Handle x = pack({pack({scalar(2), scalar(3)}), scalar(4)}, outer);
  std::vector<Handle> parts = unpack(run(context, "Mul", {x, x}, outer), 2, outer), inner = unpack(parts[0]);
  CHECK(item(inner[0]) == 4 && item(inner[1]) == 9 && item(parts[1]) == 16);
  CHECK_OK();
}

TENSORLET_CASE(shapes_and_copies, "has no constructor") {
  Handle sizes = pack({matrix(), row()}), ranks = pack({matrix(), scalar(1)});
  CHECK_EQ(TFE_TensorHandleNumDims(sizes, status), 2);
  CHECK_EQ(TFE_TensorHandleDim(sizes, 0, status), -1);
  CHECK_OK();
  TFE_TensorHandleNumDims(ranks, status);
  CHECK_CODE(TF_UNIMPLEMENTED);
  TFE_TensorHandleCopyToDevice(scalar(1), context, PAIR, status);
  CHECK_CODE(TF_UNIMPLEMENTED);
  TFE_TensorHandleCopyToDevice(sizes, context, "CPU:0", status);
  CHECK_CODE(TF_UNIMPLEMENTED);
  CHECK_EQ(item(TFE_TensorHandleCopyToDevice(pack({scalar(5)}, SINGLE), context, "CPU:0", status)), 5);
  CHECK_OK();
  TFE_DeleteContext(context);
}
