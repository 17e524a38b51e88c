// Ops and kernels that a program registers for itself.
#include "tensorflow/c/kernels.h"

#include <thread>

#include "graphs.h"
#include "tensorflow/c/kernels_experimental.h"
#include "tensorflow/c/ops.h"

// The wheel has the header for these, but it needs others that are not there.
extern "C" {
struct TF_VariableInfo;
void TF_CreatePluginResource(TF_OpKernelContext*, const char*, const char*, void*, void (*)(void*), TF_Status*);
void TF_LookupOrCreatePluginResource(TF_OpKernelContext*, const char*, const char*, void**, void* (*)(void*), void*,
                                     void (*)(void*), TF_Status*);
TF_VariableInfo* TF_CreateVariableInfoFromContext(TF_OpKernelContext*, int, TF_Status*);
void TF_LockVariableInfos(TF_VariableInfo**, int, TF_Status*);
void TF_AllocateTempForVariableInfo(TF_OpKernelContext*, TF_VariableInfo*, TF_Status*);
TF_Tensor* TF_GetTensorFromVariableInfo(TF_VariableInfo*, TF_Status*);
void TF_DeleteVariableInfo(TF_VariableInfo*);
}

using Specs = std::vector<const char*>;
using Context = TF_OpKernelContext*;
using Compute = void (*)(void*, Context);
using Shapes = void (*)(TF_ShapeInferenceContext*, TF_Status*);

// For use in kernels, while `status` is the session's.
static TF_Status* inner = TF_NewStatus();
#define CHECK_INNER(code) CHECK_THAT(TF_GetCode(inner) == (code), "%d: %s", TF_GetCode(inner), TF_Message(inner))

static void define(const char* name, Specs inputs, Specs outputs, Specs attrs = {},
                   Shapes shapes = TF_ShapeInferenceContextSetUnknownShape) {
  TF_OpDefinitionBuilder* op = TF_NewOpDefinitionBuilder(name);
  for (auto spec : inputs) TF_OpDefinitionBuilderAddInput(op, spec);
  for (auto spec : outputs) TF_OpDefinitionBuilderAddOutput(op, spec);
  for (auto spec : attrs) TF_OpDefinitionBuilderAddAttr(op, spec);
  TF_OpDefinitionBuilderSetIsStateful(op, true);
  TF_OpDefinitionBuilderSetAllowsUninitializedInput(op, true);
  if (shapes) TF_OpDefinitionBuilderSetShapeInferenceFunction(op, shapes);
  TF_RegisterOpDefinition(op, status);
}

static void kernel(const char* op, Compute compute, int priority = 0, const char* label = "") {
  TF_KernelBuilder* builder = TF_NewKernelBuilder(op, "CPU", nullptr, compute, nullptr);
  TF_KernelBuilder_Priority(builder, priority);
  if (*label) TF_KernelBuilder_Label(builder, label);
  TF_RegisterKernelBuilder(op, builder, status);
  CHECK_OK();
}

static void give(Context ctx, float value) {
  TF_Tensor* y = TF_AllocateOutput(ctx, 0, TF_FLOAT, nullptr, 0, sizeof value, inner);
  *floats(y) = value;
  TF_DeleteTensor(y);
}

static std::string text(TF_StringView view) { return {view.data, view.len}; }

static int created, deleted;

CASE(attrs_and_the_life_of_a_kernel) {
  define(
      "Life", {"x: float"}, {"y: float"},
      {"i: int = 5000000000", "f: float = 1.5", "b: bool = true", "s: string = 'text'", "t: type = DT_HALF",
       "is: list(int) = [1, 2, 3]", "fs: list(float) = [0.5]", "bs: list(bool) = [false, true]",
       "ss: list(string) = ['a', 'bc']", "ts: list(type) = [DT_BOOL]", "shape: shape = {dim {size: 2} dim {size: 3}}",
       "tensor: tensor = {dtype: DT_FLOAT tensor_shape {} float_val: 7}"});
  auto create = [](TF_OpKernelConstruction* c) -> void* {
    int64_t wide[3];
    int32_t narrow[3], length, total;
    float real;
    TF_Bool flags[2];
    TF_DataType type;
    char letters[8] = {}, *starts[2];
    size_t lengths[2];
    TF_Tensor* tensor;
    TF_OpKernelConstruction_GetAttrInt64(c, "i", wide, inner), CHECK(wide[0] == 5000000000);
    TF_OpKernelConstruction_GetAttrInt32(c, "i", narrow, inner), CHECK_INNER(TF_INVALID_ARGUMENT);
    TF_OpKernelConstruction_GetAttrFloat(c, "i", &real, inner), CHECK_INNER(TF_INVALID_ARGUMENT);
    TF_OpKernelConstruction_GetAttrFloat(c, "absent", &real, inner), CHECK_INNER(TF_NOT_FOUND);
    TF_OpKernelConstruction_GetAttrFloat(c, "f", &real, inner), CHECK(real == 1.5);
    TF_OpKernelConstruction_GetAttrBool(c, "b", flags, inner), CHECK(flags[0]);
    TF_OpKernelConstruction_GetAttrString(c, "s", letters, 3, inner), CHECK(!strcmp(letters, "tex"));
    TF_OpKernelConstruction_GetAttrType(c, "t", &type, inner), CHECK(type == TF_HALF);
    TF_OpKernelConstruction_GetAttrInt32List(c, "is", narrow, 3, inner), CHECK(narrow[2] == 3);
    TF_OpKernelConstruction_GetAttrInt64List(c, "is", wide, 2, inner), CHECK(wide[1] == 2);
    TF_OpKernelConstruction_GetAttrFloatList(c, "fs", &real, 1, inner), CHECK(real == 0.5);
    TF_OpKernelConstruction_GetAttrBoolList(c, "bs", flags, 2, inner), CHECK(!flags[0] && flags[1]);
    TF_OpKernelConstruction_GetAttrTypeList(c, "ts", &type, 1, inner), CHECK(type == TF_BOOL);
    TF_OpKernelConstruction_GetAttrStringList(c, "ss", starts, lengths, 2, letters, 3, inner);
    CHECK(std::string(starts[1], lengths[1]) == "bc");
    TF_OpKernelConstruction_GetAttrTensorShape(c, "shape", wide, 2, inner), CHECK(wide[1] == 3);
    TF_OpKernelConstruction_GetAttrTensor(c, "tensor", &tensor, inner), CHECK(*floats(tensor) == 7);
    TF_DeleteTensor(tensor);
    std::string sizes;
    for (const char* name : {"i", "s", "is", "ss", "shape"}) {
      TF_OpKernelConstruction_GetAttrSize(c, name, &length, &total, inner);
      sizes += std::to_string(length) + "," + std::to_string(total) + " ";
    }
    CHECK_STR(sizes.c_str(), "-1,-1 -1,4 3,-1 2,3 -1,2 ");
    CHECK(TF_OpKernelConstruction_HasAttr(c, "f", inner) && !TF_OpKernelConstruction_HasAttr(c, "g", inner));
    CHECK(text(TF_OpKernelConstruction_GetName(c)) == "life");
    TF_Buffer* node = TF_OpKernelConstruction_GetNodeDef(c, inner);
    CHECK(buffer_has(node, "Life"));
    TF_DeleteBuffer(node);
    created++;
    return new float(0);
  };
  auto compute = [](void* count, Context ctx) { give(ctx, ++*(float*)count); };
  auto destroy = [](void* count) { delete (float*)count, deleted++; };
  TF_KernelBuilder* builder = TF_NewKernelBuilder("Life", "CPU", create, compute, destroy);
  TF_RegisterKernelBuilder("Life", builder, status);
  if (on_tensorlet) {  // TensorFlow allows it too, if the kernel is never used
    TF_KernelBuilder_TypeConstraint(builder, "unread", TF_FLOAT, status);
    CHECK_OK();
    TF_DeleteKernelBuilder(builder);
  }
  {
    Model m;
    TF_Output y = m.add("Life", "life", {m.x});
    CHECK_FLOATS(m.run(y), 1);
    CHECK_FLOATS(m.run(y), 2);
    TF_CloseSession(m.session, status);
    CHECK(created == 1 && deleted == 0);
  }
  CHECK_EQ(deleted, 1);
}

CASE(the_context) {
  define("Probe", {"first: float", "rest: N * float"}, {"y: float", "words: string"}, {"N: int"});
  kernel("Probe", [](void*, Context ctx) {
    TF_Tensor* x;
    CHECK(TF_NumInputs(ctx) == 3 && TF_NumOutputs(ctx) == 2);
    CHECK(TF_InputDatatype(ctx, 2) == TF_FLOAT && TF_ExpectedOutputDataType(ctx, 1) == TF_STRING);
    CHECK(!TF_IsRefInput(ctx, 0, inner) && text(TF_GetOpKernelName(ctx)) == "probe");
    CHECK(text(TF_GetResourceMgrDefaultContainerName(ctx)) == "localhost");
    CHECK(text(TF_GetDeviceName(ctx)) == "/job:localhost/replica:0/task:0/device:CPU:0");
    CHECK(TF_StepId(ctx) == TF_GetStepId(ctx) && TF_GetFrameId(ctx) == 0 && TF_GetIterId(ctx) == 0);
    TF_InputRange_Args range = {TF_InputRange_Args_STRUCT_SIZE, nullptr, 0, 0, inner};
    TF_InputRange(ctx, "rest", &range), CHECK(range.start == 1 && range.stop == 3);
    TF_GetStream(ctx, inner), CHECK_INNER(TF_FAILED_PRECONDITION);
    TF_GetInput(ctx, 3, &x, inner), CHECK_INNER(TF_OUT_OF_RANGE);
    TF_GetInputByName(ctx, "first", &x, inner), CHECK(TF_TensorIsAligned(x));
    TF_SetOutput(ctx, 2, x, inner), CHECK_INNER(TF_OUT_OF_RANGE);

    int64_t size = TF_Dim(x, 0);
    int candidate = 0, forwarded;
    TF_AllocatorAttributes attributes = {TF_ALLOCATOR_ATTRIBUTES_STRUCT_SIZE, true};
    TF_Tensor* scratch = TF_AllocateTemp(ctx, TF_FLOAT, &size, 1, &attributes, inner);
    TF_Tensor* y = TF_ForwardInputOrAllocateOutput(ctx, &candidate, 1, 0, &size, 1, &forwarded, inner);
    TF_Tensor* again = TF_GetMutableOutput(ctx, 0, inner);
    CHECK(forwarded == -1 && floats(again) == floats(y));
    for (int i = 0; i < size; i++) floats(y)[i] = floats(scratch)[i] = floats(x)[i] + 1;
    TF_Tensor* words = TF_AllocateOutput(ctx, 1, TF_STRING, nullptr, 0, sizeof(TF_TString), inner);
    TF_StringCopy((TF_TString*)TF_TensorData(words), "more than fits in a small string", 32);
    for (TF_Tensor* tensor : {x, scratch, y, again, words}) TF_DeleteTensor(tensor);
  });
  Model m;
  TF_Output rest[] = {m.x, m.x}, y = m.add("Probe", "probe", {m.x}, [&](auto* d) { TF_AddInputList(d, rest, 2); });
  CHECK_FLOATS(m.run(y, {1, 2}), 2, 3);
  CHECK_FLOATS(m.run(m.add("Cast", "n", {m.add("StringLength", "length", {{y.oper, 1}})},
                           [](auto* d) { TF_SetAttrType(d, "DstT", TF_FLOAT); })),
               32);
}

CASE(choosing_and_failing) {
  for (const char* op : {"Lacking", "Tied", "Ranked", "Failing", "Silent", "Unborn"}) define(op, {}, {"y: float"});
  for (const char* op : {"Tied", "Tied", "Ranked"}) kernel(op, [](void*, Context ctx) { give(ctx, 1); });
  kernel("Ranked", [](void*, Context ctx) { give(ctx, 2); }, 1);
  kernel("Ranked", [](void*, Context ctx) { give(ctx, 3); }, 0, "special");
  kernel("Silent", [](void*, Context) {});
  kernel("Failing", [](void*, Context ctx) {
    TF_SetStatus(inner, TF_DATA_LOSS, "on purpose");
    TF_OpKernelContext_Failure(ctx, inner);
  });
  auto create = [](TF_OpKernelConstruction* c) -> void* {
    TF_SetStatus(inner, TF_UNAVAILABLE, "on purpose");
    TF_OpKernelConstruction_Failure(c, inner);
    return nullptr;
  };
  TF_RegisterKernelBuilder("Unborn",
                           TF_NewKernelBuilder("Unborn", "CPU", create, [](void*, Context) {}, nullptr), status);
  for (auto [op, code] : {std::pair{"Lacking", TF_INVALID_ARGUMENT},
                          {"Tied", TF_INVALID_ARGUMENT},
                          {"Failing", TF_DATA_LOSS},
                          {"Silent", TF_INTERNAL},
                          {"Unborn", TF_UNAVAILABLE}}) {
    Model m;
    m.run(m.add(op, "y", {}));
    CHECK_CODE(code);
  }
  Model m;
  CHECK_FLOATS(m.run(m.add("Ranked", "y", {})), 2);
  CHECK_FLOATS(m.run(m.add("Ranked", "z", {}, [](auto* d) { TF_SetAttrString(d, "_kernel", "special", 7); })), 3);
}

CASE(a_kernel_def_a_function_attr_and_the_config) {
  define("Described", {"x: T"}, {"y: float"}, {"T: type", "f: func"});
  auto create = [](TF_OpKernelConstruction* c) -> void* {
    TF_Buffer* function = TF_OpKernelConstruction_GetAttrFunction(c, "f", inner);
    CHECK(buffer_has(function, "negate"));
    TF_DeleteBuffer(function);
    return nullptr;
  };
  auto compute = [](void*, Context ctx) {
    TF_Buffer *library = TF_NewBuffer(), *config = TF_NewBuffer();
    TF_GetSerializedFunctionDefLibrary(ctx, library, inner), CHECK(buffer_has(library, "Neg"));
    TF_GetSerializedConfigProto(ctx, config, inner), CHECK_INNER(TF_OK);
    TF_DeleteBuffer(library), TF_DeleteBuffer(config);
    TF_IncNumDeferredOps(ctx), TF_DecNumDeferredOps(ctx);
    give(ctx, TF_IsHostMemoryInput(ctx, 0, inner) + TF_IsHostMemoryOutput(ctx, 0, inner));
  };
  TF_KernelBuilder* builder = TF_NewKernelBuilder("Ignored", "CPU", create, compute, nullptr);
  const char* kernel_def = "\n\tDescribed\022\003CPU\042\001x\042\001y";  // with x and y in host memory
  TF_RegisterKernelBuilderWithKernelDef(kernel_def, "Described", builder, status);
  Model body, m;
  TF_Output negated = body.add("Neg", "y", {body.x});
  TF_Function* f = TF_GraphToFunction(body.graph, "negate", false, -1, nullptr, 1, &body.x, 1, &negated, nullptr,
                                      nullptr, "", status);
  TF_GraphCopyFunction(m.graph, f, nullptr, status);
  TF_DeleteFunction(f);
  CHECK_FLOATS(m.run(m.add("Described", "y", {m.x}, [](auto* d) { TF_SetAttrFuncName(d, "f", "negate", 6); })), 2);
}

CASE(an_async_kernel) {
  define("Later", {}, {"y: float"});
  auto compute = [](void*, Context ctx, TF_AsyncOpKernelDoneCallback* done) {
    std::thread([=] { usleep(20000), give(ctx, 4), TF_RunAsyncOpKernelDoneCallback(done); }).detach();
  };
  TF_RegisterKernelBuilder("Later", TF_NewAsyncKernelBuilder("Later", "CPU", nullptr, compute, nullptr), status);
  Model m;
  CHECK_FLOATS(m.run(m.add("Later", "y", {})), 4);
}

CASE(shape_functions) {
  define("Shaped", {"x: float"}, {"y: float"}, {}, [](TF_ShapeInferenceContext* c, TF_Status* s) {
    TF_ShapeHandle *x = TF_NewShapeHandle(), *y = TF_NewShapeHandle(),
                   *five = TF_ShapeInferenceContextVectorFromSize(c, 5);
    TF_DimensionHandle* last = TF_NewDimensionHandle();
    CHECK_EQ(TF_ShapeInferenceContextNumInputs(c), 1);
    TF_ShapeInferenceContextGetInput(c, 1, x, inner), CHECK_INNER(TF_INVALID_ARGUMENT);
    TF_ShapeInferenceContextGetInput(c, 0, x, s);
    TF_ShapeInferenceContextConcatenateShapes(c, x, five, y, s);
    TF_ShapeInferenceContextDim(c, y, -1, last), CHECK(TF_DimensionHandleValue(last) == 5);
    TF_ShapeInferenceContextDim(c, y, 0, last), CHECK(!TF_DimensionHandleValueKnown(last));
    TF_ShapeInferenceContextSubshape(c, y, -1, 99, five, s), CHECK(TF_ShapeInferenceContextRank(c, five) == 1);
    TF_ShapeInferenceContextSetOutput(c, 0, y, s);
    TF_ShapeInferenceContextWithRankAtMost(c, x, 1, y, s);
    for (TF_ShapeHandle* shape : {x, y, five}) TF_DeleteShapeHandle(shape);
    TF_DeleteDimensionHandle(last);
  });
  define("Shapeless", {}, {"y: float"}, {}, nullptr);
  Model m;
  TF_Output y = m.add("Shaped", "y", {m.x});
  int64_t dims[2];
  TF_GraphGetTensorShape(m.graph, y, dims, 2, status);
  CHECK(dims[0] == -1 && dims[1] == 5);
  m.add("Shaped", "z", {y});
  CHECK_CODE(TF_INVALID_ARGUMENT);
  m.add("Shapeless", "a", {});
  CHECK_CODE(TF_INVALID_ARGUMENT);
  TF_SetRequireShapeInferenceFns(m.graph, false);
  m.add("Shapeless", "b", {});
  CHECK_OK();
}

static void copy(Context, TF_Tensor* from, TF_Tensor* to) {
  memcpy(floats(to), floats(from), TF_TensorByteSize(from));
  TF_DeleteTensor(from), TF_DeleteTensor(to);
}

static void accumulate(Context, TF_Tensor* total, TF_Tensor* step, int times) {
  for (int i = 0; i < TF_TensorElementCount(total); i++) floats(total)[i] += times * floats(step)[i];
  TF_DeleteTensor(total), TF_DeleteTensor(step);
}

CASE(resource_variables) {
  for (const char* op : {"Put", "AddTwice"}) define(op, {"v: resource", "x: float"}, {});
  kernel("Put", [](void*, Context ctx) { TF_AssignVariable(ctx, 0, 1, true, copy, inner); });
  kernel("AddTwice", [](void*, Context ctx) { TF_AssignUpdateVariable(ctx, 0, 1, 2, false, copy, accumulate, inner); });
  Model m;
  TF_Output v = m.variable("VarHandleOp", "v", 2), read = m.add("ReadVariableOp", "read", {v}, of_floats);
  TF_Output add = m.add("AddTwice", "add", {v, m.x}, [&](auto* d) { TF_AddControlInput(d, read.oper); });
  TF_Output earlier = m.add("AddV2", "earlier", {read, m.x}, [&](auto* d) { TF_AddControlInput(d, add.oper); });
  m.run(m.add("Put", "put", {v, m.x}), {1, 2});
  m.run(add, {1, 1});
  CHECK_FLOATS(m.run(earlier, {10, 10}), 13, 14);
  CHECK_FLOATS(m.run(read), 23, 24);
}

CASE(reference_variables) {
  for (const char* op : {"PutRef", "BumpRef"}) define(op, {"v: Ref(float)", "x: float"}, {"out: Ref(float)"});
  kernel("PutRef", [](void*, Context ctx) { TF_AssignRefVariable(ctx, 0, 0, 1, true, true, copy, inner); });
  kernel("BumpRef", [](void*, Context ctx) {
    TF_Tensor *total, *step;
    CHECK(TF_IsRefInput(ctx, 0, inner));
    TF_GetInputTensorFromVariable(ctx, 0, false, false, false, copy, &total, inner);
    TF_GetInput(ctx, 1, &step, inner);
    accumulate(ctx, total, step, 1);
    TF_OpKernelContext_ForwardRefInputToRefOutput(ctx, 0, 0);
  });
  Model m;
  TF_Output v = m.variable("VariableV2", "v", 2);
  CHECK_FLOATS(m.run(m.add("PutRef", "put", {v, m.x}), {1, 2}), 1, 2);
  CHECK_FLOATS(m.run(m.add("BumpRef", "bump", {v, m.x}), {5, 5}), 6, 7);
}

CASE(temporary_variables) {
  static TF_StringView name = {"scratch", 7};
  define("Make", {}, {"v: Ref(float)"});
  define("Unmake", {"v: Ref(float)"}, {"y: float"});
  kernel("Make", [](void*, Context ctx) {
    int64_t size = 2;
    auto allocate = [](Context, TF_Tensor* tensor, TF_DataType dtype, const int64_t* dims, int rank, TF_Status* s) {
      TF_Tensor* filled = tensor_of({8, 9});
      TF_TensorBitcastFrom(filled, dtype, tensor, dims, rank, s);
      TF_DeleteTensor(filled);
    };
    TF_TemporaryVariable(ctx, TF_FLOAT, &size, 1, &name, allocate, inner);
  });
  kernel("Unmake", [](void*, Context ctx) { TF_DestroyTemporaryVariable(ctx, 0, &name, inner); });
  Model m;
  CHECK_FLOATS(m.run(m.add("Unmake", "y", {m.add("Make", "v", {})})), 8, 9);
}

CASE(variants) {
  define("SumLists", {"a: variant", "b: variant"}, {"sum: variant"});
  define("ZeroList", {"a: variant"}, {"zeros: variant"});
  kernel("SumLists", [](void*, Context ctx) {
    TF_AddNVariant(
        ctx, [](Context c, TF_Tensor* a, TF_Tensor* b, TF_Tensor* sum) { *floats(sum) = *floats(a) + *floats(b); },
        inner);
  });
  kernel("ZeroList", [](void*, Context ctx) {
    TF_ZerosLikeVariant(ctx, [](Context c, TF_Tensor* a, TF_Tensor* zero) { *floats(zero) = 0; }, inner);
  });
  Model m;
  TF_Output scalar = m.add("Shape", "scalar", {m.add("Size", "size", {m.x})});
  TF_Output list = m.add("TensorListFromTensor", "list", {m.x, scalar});
  auto floats_inside = [](auto* d) { TF_SetAttrType(d, "element_dtype", TF_FLOAT); };
  TF_Output sum = m.add("SumLists", "sum", {list, list}), zeros = m.add("ZeroList", "zeros", {list});
  CHECK_FLOATS(m.run(m.add("TensorListStack", "y", {sum, scalar}, floats_inside), {1, 2}), 2, 4);
  CHECK_FLOATS(m.run(m.add("TensorListStack", "z", {zeros, scalar}, floats_inside), {1, 2}), 0, 0);
}

TENSORLET_CASE(plugin_resources, "it does not export these") {
  define("Count", {}, {"y: float"});
  kernel("Count", [](void*, Context ctx) {
    void* count;
    auto destroy = [](void* count) { delete (float*)count, deleted++; };
    auto create = [](void* start) -> void* { return new float(*(int*)start); };
    int start = 10;
    TF_LookupOrCreatePluginResource(ctx, "box", "count", &count, create, &start, destroy, inner);
    TF_CreatePluginResource(ctx, "box", "count", new float, destroy, inner), CHECK_INNER(TF_ALREADY_EXISTS);
    give(ctx, ++*(float*)count);
  });
  deleted = 0;
  {
    Model m, other;
    CHECK_FLOATS(m.run(m.add("Count", "a", {})), 11);
    CHECK_FLOATS(m.run(m.add("Count", "b", {})), 12);
    CHECK_FLOATS(other.run(other.add("Count", "a", {})), 11);
    CHECK_EQ(deleted, 3);
  }
  CHECK_EQ(deleted, 5);
}

TENSORLET_CASE(variable_infos, "it does not export these") {
  define("Reset", {"v: resource"}, {});
  kernel("Reset", [](void*, Context ctx) {
    TF_VariableInfo* info = TF_CreateVariableInfoFromContext(ctx, 0, inner);
    TF_LockVariableInfos(&info, 1, inner), CHECK_INNER(TF_OK);
    CHECK(!TF_GetTensorFromVariableInfo(info, inner)), CHECK_INNER(TF_FAILED_PRECONDITION);
    TF_AllocateTempForVariableInfo(ctx, info, inner);
    copy(ctx, tensor_of({5, 6}), TF_GetTensorFromVariableInfo(info, inner));
    TF_DeleteVariableInfo(info);
    TF_Buffer* handle = TF_NewBuffer();
    TF_GetSerializedResourceHandleProto(ctx, 0, handle, inner), CHECK(buffer_has(handle, "weights"));
    TF_DeleteBuffer(handle);
  });
  Model m;
  TF_Output v = m.variable("VarHandleOp", "weights", 2);
  m.run(m.add("Reset", "reset", {v}));
  CHECK_FLOATS(m.run(m.add("ReadVariableOp", "read", {v}, of_floats)), 5, 6);
}

TENSORLET_CASE(a_rendezvous, "it takes only keys that name devices") {
  define("Echo", {"x: float"}, {"y: float"});
  kernel("Echo", [](void*, Context ctx) {
    TF_RendezvousThunk thunk = TF_GetRendezvous(ctx);
    TF_RendezvousParsedKey key = {(char*)"key", 3};
    auto received = [](void* ctx, TF_RendezvousDoneCallback_Params* p) {
      TF_SetOutput((Context)ctx, 0, p->tensor, inner);
    };
    TF_RendezvousAsyncRecv_Params receiving = {nullptr, &key, nullptr, {ctx, received}};
    TF_RendezvousSend_Params sending = {&key, nullptr, nullptr, false, inner};
    TF_GetInput(ctx, 0, &sending.tensor, inner);
    thunk.async_recv_func(thunk.rendezvous, &receiving);
    thunk.send_func(thunk.rendezvous, &sending);
    TF_SetStatus(inner, TF_CANCELLED, "on purpose");
    thunk.start_abort_func(thunk.rendezvous, inner);
    thunk.send_func(thunk.rendezvous, &sending), CHECK_INNER(TF_CANCELLED);
    TF_DeleteTensor(sending.tensor);
  });
  Model m;
  CHECK_FLOATS(m.run(m.add("Echo", "y", {m.x}), {1, 2}), 1, 2);
}

TENSORLET_CASE(bad_definitions_are_statuses, "it exits") {
  define("Life", {}, {});
  CHECK_CODE(TF_ALREADY_EXISTS);
  define("Bad", {"x: flaot"}, {});
  CHECK_CODE(TF_INVALID_ARGUMENT);
  define("Bad", {nullptr}, {});
  CHECK_CODE(TF_INVALID_ARGUMENT);
  TF_RegisterKernelBuilder("Bad", TF_NewKernelBuilder("Life", "CPU", nullptr, nullptr, nullptr), status);
  CHECK_CODE(TF_INVALID_ARGUMENT);
  TF_DeleteKernelBuilder(nullptr);
}

TENSORLET_CASE(memory_stays_flat, "it is not under test") {
  Model m;
  TF_Output rest[] = {m.x, m.x}, y = m.add("Probe", "probe", {m.x}, [&](auto* d) { TF_AddInputList(d, rest, 2); });
  Floats large(1 << 15);
  for (int i = 0; i < 20; i++) m.run(y, large);
  long before = resident_kilobytes();
  for (int i = 0; i < 300; i++) m.run(y, large);
  CHECK(resident_kilobytes() - before < 4000);
}
