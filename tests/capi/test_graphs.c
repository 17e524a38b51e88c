// Building, reading and changing graphs.
#include "graphs.h"

CASE(operations_and_their_edges) {
  TF_Graph* g = TF_NewGraph();
  TF_Output x = placeholder(g, "x"), two = constant(g, "two", scalar(2)), gate = unary(g, "NoOp", "gate", NOTHING);
  TF_OperationDescription* d = TF_NewOperationLocked(g, "AddN", "sum");
  TF_AddInputList(d, OUTPUTS(x, two, x), 3);
  TF_AddControlInput(d, gate.oper);
  TF_SetDevice(d, "/device:CPU:0");
  TF_Operation* sum = TF_FinishOperationLocked(d, status);
  CHECK_OK();
  CHECK_STR(TF_OperationName(sum), "sum");
  CHECK_STR(TF_OperationOpType(sum), "AddN");
  CHECK_STR(TF_OperationDevice(sum), "/device:CPU:0");
  CHECK(TF_GraphOperationByName(g, "sum") == sum && !TF_GraphOperationByName(g, "absent"));
  CHECK_EQ(count_operations(g), 4);
  CHECK_EQ(TF_OperationNumInputs(sum), 3);
  CHECK_EQ(TF_OperationNumOutputs(sum), 1);
  CHECK_EQ(TF_OperationInputListLength(sum, "inputs", status), 3);
  CHECK_EQ(TF_OperationOutputListLength(sum, "sum", status), 1);
  CHECK_OK();
  CHECK_EQ(TF_OperationInputListLength(sum, "absent", status), -1);
  INVALID();
  CHECK_EQ(TF_OperationOutputType(x), TF_FLOAT);
  CHECK_EQ(TF_OperationInputType((TF_Input){sum, 2}), TF_FLOAT);
  CHECK(TF_OperationInput((TF_Input){sum, 1}).oper == two.oper);
  TF_Output inputs[3] = {{0}};
  TF_OperationAllInputs(sum, inputs, 2);
  CHECK(inputs[0].oper == x.oper && inputs[1].oper == two.oper && !inputs[2].oper);
  TF_Input users[2];
  CHECK_EQ(TF_OperationOutputNumConsumers(x), 2);
  CHECK_EQ(TF_OperationOutputConsumers(x, users, 1), 2);
  CHECK_EQ(TF_OperationOutputConsumers(x, users, 2), 2);
  CHECK(users[0].oper == sum && users[0].index + users[1].index == 2);
  TF_Operation* found;
  CHECK(TF_OperationNumControlInputs(sum) == 1 && TF_OperationNumControlOutputs(sum) == 0);
  CHECK(TF_OperationGetControlInputs(sum, &found, 1) == 1 && found == gate.oper);
  CHECK(TF_OperationGetControlOutputs(gate.oper, &found, 1) == 1 && found == sum);
  CHECK_EQ(evaluate(g, (TF_Output){sum, 0}, x, 5), 12);
  TF_DeleteGraph(g);
}

CASE(reference_types) {
  TF_Graph* g = TF_NewGraph();
  TF_OperationDescription* d = TF_NewOperation(g, "VariableV2", "v");
  TF_SetAttrType(d, "dtype", TF_FLOAT);
  TF_SetAttrShape(d, "shape", NULL, 0);
  TF_Output v = finish(d), assign = binary(g, "Assign", "assign", v, constant(g, "c", scalar(3)));
  CHECK_EQ(TF_OperationOutputType(v), 100 + TF_FLOAT);
  CHECK_EQ(TF_OperationInputType((TF_Input){assign.oper, 0}), 100 + TF_FLOAT);
  CHECK_EQ(TF_OperationInputType((TF_Input){assign.oper, 1}), TF_FLOAT);
  CHECK_EQ(evaluate(g, assign, NOTHING, 0), 3);
  TF_DeleteGraph(g);
}

CASE(finishing_refuses) {
  TF_Graph* g = TF_NewGraph();
  TF_Output x = shaped(g, "x", TF_FLOAT, DIMS(2), 1), y = shaped(g, "y", TF_FLOAT, DIMS(3), 1);
  TF_OperationDescription* twice = describe(g, "Neg", "n", x, NOTHING);
  TF_SetAttrType(twice, "T", TF_INT32);
  TF_OperationDescription* wrong[] = {
      describe(g, "Neg", "x", x, NOTHING),   describe(g, "NoSuchOp", "n", x, NOTHING),
      TF_NewOperation(g, "Placeholder", "n"), describe(g, "AddV2", "n", x, NOTHING),
      describe(g, "AddN", "n", x, NOTHING),  twice,
      describe(g, "AddV2", "n", x, y),
  };
  for (int i = 0; i < COUNT(wrong); i++) {
    CHECK(!finish(wrong[i]).oper);
    INVALID();
  }
  CHECK(!TF_GraphOperationByName(g, "n"));
  CHECK_EQ(count_operations(g), 2);
  TF_DeleteGraph(g);
}

CASE(a_bad_name_or_device_fails_any_run) {
  for (int by_name = 0; by_name < 2; by_name++) {
    TF_Graph* g = TF_NewGraph();
    TF_Output one = constant(g, "one", scalar(1));
    TF_OperationDescription* d = describe(g, "Neg", by_name ? "a b" : "n", one, NOTHING);
    if (!by_name) TF_SetDevice(d, "/device:GPU:7");
    finish(d);
    CHECK_OK();
    evaluate(g, one, NOTHING, 0);
    INVALID();
    TF_DeleteGraph(g);
  }
}

static void check_metadata(TF_Operation* op, const char* name, int64_t list_size, TF_AttrType type, int64_t total) {
  TF_AttrMetadata found = TF_OperationGetAttrMetadata(op, name, status);
  CHECK_OK();
  CHECK_THAT(found.is_list == (list_size >= 0) && found.list_size == list_size && found.type == type &&
                 found.total_size == total,
             "%s has %d, %ld, %d, %ld", name, found.is_list, found.list_size, found.type, found.total_size);
}

// The attrs here are ones that NoOp does not declare.
CASE(numbers_and_types_as_attrs) {
  TF_Graph* g = TF_NewGraph();
  TF_OperationDescription* d = TF_NewOperation(g, "NoOp", "n");
  TF_SetAttrInt(d, "i", INT64_MIN);
  TF_SetAttrIntList(d, "is", DIMS(1, 2, 3), 3);
  TF_SetAttrFloat(d, "f", 0.1f);
  TF_SetAttrFloatList(d, "fs", (float[]){1.5f, INFINITY}, 2);
  TF_SetAttrBool(d, "b", 2);
  TF_SetAttrBoolList(d, "bs", (unsigned char[]){0, 1}, 2);
  TF_SetAttrType(d, "t", TF_HALF);
  TF_SetAttrTypeList(d, "ts", (TF_DataType[]){TF_STRING, TF_QINT8}, 2);
  TF_SetAttrValueProto(d, "p", "\x18\x07", 2, status);
  TF_SetAttrFuncName(d, "fn", "callee", 6);
  TF_Operation* n = finish(d).oper;
  check_metadata(n, "i", -1, TF_ATTR_INT, -1);
  check_metadata(n, "fs", 2, TF_ATTR_FLOAT, -1);
  check_metadata(n, "ts", 2, TF_ATTR_TYPE, -1);
  check_metadata(n, "fn", -1, TF_ATTR_FUNC, -1);
  check_metadata(unary(g, "Squeeze", "s", placeholder(g, "x")).oper, "squeeze_dims", 0, TF_ATTR_INT, -1);
  int64_t i[4] = {0};
  float f[3];
  unsigned char b[3];
  TF_DataType t[3];
  TF_OperationGetAttrInt(n, "i", i, status);
  TF_OperationGetAttrIntList(n, "is", i + 1, 2, status);
  CHECK(i[0] == INT64_MIN && i[1] == 1 && i[2] == 2 && i[3] == 0);
  TF_OperationGetAttrFloat(n, "f", f, status);
  TF_OperationGetAttrFloatList(n, "fs", f + 1, 2, status);
  CHECK(f[0] == 0.1f && f[1] == 1.5f && f[2] == INFINITY);
  TF_OperationGetAttrBool(n, "b", b, status);
  TF_OperationGetAttrBoolList(n, "bs", b + 1, 2, status);
  CHECK(b[0] == 1 && b[1] == 0 && b[2] == 1);
  TF_OperationGetAttrType(n, "t", t, status);
  TF_OperationGetAttrTypeList(n, "ts", t + 1, 2, status);
  CHECK(t[0] == TF_HALF && t[1] == TF_STRING && t[2] == TF_QINT8);
  TF_Buffer* proto = TF_NewBuffer();
  TF_OperationGetAttrValueProto(n, "absent", proto, status);
  INVALID();
  TF_OperationGetAttrValueProto(n, "p", proto, status);
  CHECK(proto->length == 2 && buffer_has(proto, "\x18\x07"));
  TF_DeleteBuffer(proto);
  TF_OperationGetAttrMetadata(n, "absent", status);
  INVALID();
  TF_OperationGetAttrFloat(n, "absent", f, status);
  CHECK_CODE(TF_NOT_FOUND);
  TF_OperationGetAttrFloat(n, "i", f, status);
  INVALID();
  TF_OperationGetAttrIntList(n, "i", i, 1, status);
  INVALID();
  CHECK_EQ(TF_OperationGetNumAttrs(n), 10);
  int letters = 0;
  for (int index = 0; index < 10; index++) {
    char name[8] = "";
    TF_OperationGetAttrName(n, index, name, status);
    CHECK_EQ(strlen(name), TF_OperationGetAttrNameLength(n, index));
    letters += strlen(name);
  }
  CHECK_EQ(letters, 15);
  CHECK_EQ(TF_OperationGetAttrNameLength(n, 10), -1);
  TF_OperationGetAttrName(n, 10, (char[8]){0}, status);
  CHECK_CODE(TF_OUT_OF_RANGE);
  TF_DeleteGraph(g);
}

CASE(strings_as_attrs_and_colocation) {
  TF_Graph* g = TF_NewGraph();
  TF_Output x = placeholder(g, "x");
  TF_OperationDescription* d = TF_NewOperation(g, "NoOp", "n");
  TF_SetAttrString(d, "s", "a\0\xff" "de", 5);
  TF_SetAttrStringList(d, "ss", (const void*[]){"one", "", "three"}, (size_t[]){3, 0, 5}, 3);
  TF_ColocateWith(d, x.oper);
  TF_Operation* n = finish(d).oper;
  check_metadata(n, "s", -1, TF_ATTR_STRING, 5);
  check_metadata(n, "ss", 3, TF_ATTR_STRING, 8);
  char storage[9] = "########";
  TF_OperationGetAttrString(n, "s", storage, 3, status);
  CHECK(!memcmp(storage, "a\0\xff#", 4));
  void* starts[3];
  size_t lengths[3];
  TF_OperationGetAttrStringList(n, "ss", starts, lengths, 3, storage, 7, status);
  INVALID();
  TF_OperationGetAttrStringList(n, "ss", starts, lengths, 3, storage, 8, status);
  CHECK(!strcmp(storage, "onethree") && starts[2] == storage + 3 && lengths[1] == 0 && lengths[2] == 5);
  TF_OperationGetAttrStringList(n, "_class", starts, lengths, 1, storage, 8, status);
  CHECK(lengths[0] == 6 && !memcmp(starts[0], "loc:@x", 6));
  CHECK_OK();
  TF_DeleteGraph(g);
}

CASE(shapes_and_tensors_as_attrs) {
  static const char FIVE[] = "\x12\x02\x08\x05";
  TF_Graph* g = TF_NewGraph();
  TF_OperationDescription* d = TF_NewOperation(g, "NoOp", "n");
  TF_SetAttrShape(d, "partial", DIMS(-1, 4), 2);
  TF_SetAttrShape(d, "unknown", NULL, -1);
  TF_SetAttrShapeList(d, "shapes", (const int64_t*[]){DIMS(1, 2), NULL, DIMS(3)}, (int[]){2, -1, 1}, 3);
  TF_SetAttrTensorShapeProto(d, "bad", "\xff", 1, status);
  INVALID();
  TF_SetAttrTensorShapeProto(d, "proto", FIVE, 4, status);
  TF_SetAttrTensorShapeProtoList(d, "protos", (const void*[]){"", FIVE}, (size_t[]){0, 4}, 2, status);
  TF_Tensor* tensors[] = {scalar(7), text("word")};
  TF_SetAttrTensor(d, "tensor", tensors[0], status);
  TF_SetAttrTensorList(d, "tensors", tensors, 2, status);
  TF_DeleteTensor(tensors[0]), TF_DeleteTensor(tensors[1]);
  TF_Operation* n = finish(d).oper;
  check_metadata(n, "partial", -1, TF_ATTR_SHAPE, 2);
  check_metadata(n, "unknown", -1, TF_ATTR_SHAPE, -1);
  check_metadata(n, "shapes", 3, TF_ATTR_SHAPE, 3);
  check_metadata(n, "tensors", 2, TF_ATTR_TENSOR, -1);
  int64_t dims[3], *starts[3];
  int ranks[3];
  TF_OperationGetAttrShape(n, "partial", dims, 2, status);
  CHECK(dims[0] == -1 && dims[1] == 4);
  TF_OperationGetAttrShapeList(n, "shapes", starts, ranks, 3, dims, 2, status);
  INVALID();
  TF_OperationGetAttrShapeList(n, "shapes", starts, ranks, 3, dims, 3, status);
  CHECK(ranks[0] == 2 && ranks[1] == -1 && starts[0][1] == 2 && starts[2][0] == 3);
  TF_Buffer* protos[3] = {TF_NewBuffer()};
  TF_OperationGetAttrTensorShapeProto(n, "proto", protos[0], status);
  TF_OperationGetAttrTensorShapeProtoList(n, "protos", protos + 1, 2, status);
  CHECK(buffer_has(protos[0], FIVE) && protos[1]->length == 0 && buffer_has(protos[2], FIVE));
  for (int i = 0; i < 3; i++) TF_DeleteBuffer(protos[i]);
  TF_OperationGetAttrTensor(n, "tensor", tensors, status);
  CHECK_EQ(take(tensors[0]), 7);
  TF_OperationGetAttrTensorList(n, "tensors", tensors, 2, status);
  CHECK_OK();
  CHECK_EQ(take(tensors[0]), 7);
  CHECK(!memcmp(TF_StringGetDataPointer(TF_TensorData(tensors[1])), "word", 4));
  TF_DeleteTensor(tensors[1]);
  TF_DeleteGraph(g);
}

CASE(shapes_merge) {
  TF_Graph* g = TF_NewGraph();
  TF_Output x = placeholder(g, "x");
  CHECK_EQ(TF_GraphGetTensorNumDims(g, x, status), -1);
  TF_GraphSetTensorShape(g, x, DIMS(2, -1), 2, status);
  TF_GraphSetTensorShape(g, x, NULL, -1, status);
  int64_t dims[2];
  TF_GraphGetTensorShape(g, x, dims, 2, status);
  CHECK(dims[0] == 2 && dims[1] == -1);
  TF_GraphSetTensorShape(g, x, DIMS(-1, 3), 2, status);
  TF_GraphGetTensorShape(g, unary(g, "Neg", "n", x), dims, 2, status);
  CHECK_OK();
  CHECK(dims[0] == 2 && dims[1] == 3);
  TF_GraphSetTensorShape(g, x, DIMS(4, 3), 2, status);
  INVALID();
  TF_GraphGetTensorShape(g, x, dims, 1, status);
  INVALID();
  TF_DeleteGraph(g);
}

CASE(constants_are_evaluated) {
  TF_Graph* g = TF_NewGraph();
  TF_Output three = constant(g, "three", scalar(3)), nine = unary(g, "Square", "nine", three);
  TF_Tensor* result;
  CHECK(TF_TryEvaluateConstant(g, nine, &result, status));
  CHECK_EQ(take(result), 9);
  CHECK(!TF_TryEvaluateConstant(g, binary(g, "Mul", "m", nine, placeholder(g, "x")), &result, status));
  CHECK(!result);
  CHECK_OK();
  TF_DeleteGraph(g);
}

CASE(serialized_forms) {
  TF_Graph* g = TF_NewGraph();
  TF_Output x = placeholder(g, "the_input");
  TF_Buffer* buffers[] = {graph_def(g), TF_NewBuffer(), TF_NewBuffer(), TF_NewBuffer()};
  TF_GraphToGraphDef(g, buffers[0], status);
  INVALID();
  TF_GraphGetOpDef(g, "NoSuchOp", buffers[2], status);
  CHECK_CODE(TF_NOT_FOUND);
  TF_OperationToNodeDef(x.oper, buffers[1], status);
  TF_GraphGetOpDef(g, "MatMul", buffers[2], status);
  TF_GraphVersions(g, buffers[3], status);
  CHECK_OK();
  CHECK(buffer_has(buffers[0], "the_input") && buffer_has(buffers[1], "Placeholder"));
  CHECK(buffer_has(buffers[2], "transpose_a") && buffers[3]->length > 0);
  for (int i = 0; i < COUNT(buffers); i++) TF_DeleteBuffer(buffers[i]);
  size_t length;
  const char* described = TF_GraphDebugString(g, &length);
  CHECK(length == strlen(described) && strstr(described, "the_input"));
  free((char*)described);
  TF_DeleteGraph(g);
}

CASE(a_tensor_from_a_proto) {
  TF_Buffer proto = {"\x08\x01\x12\x00\x2a\x04\x00\x00\x20\x40", 10};
  TF_Tensor* tensor = scalar(0);
  TF_TensorFromProto(&(TF_Buffer){"\xff", 1}, tensor, status);
  INVALID();
  TF_TensorFromProto(&proto, tensor, status);
  CHECK_OK();
  CHECK(take(tensor) == 2.5f);
}

CASE(changing_nodes) {
  TF_Graph* g = TF_NewGraph();
  TF_Output one = constant(g, "one", scalar(1)), two = constant(g, "two", scalar(-2));
  TF_Output y = unary(g, "LeakyRelu", "y", one);
  TF_UpdateEdge(g, shaped(g, "wide", TF_FLOAT, DIMS(2), 1), (TF_Input){y.oper, 0}, status);
  INVALID();
  TF_UpdateEdge(g, two, (TF_Input){y.oper, 1}, status);
  CHECK_CODE(TF_OUT_OF_RANGE);
  TF_UpdateEdge(g, two, (TF_Input){y.oper, 0}, status);
  CHECK(TF_OperationOutputNumConsumers(one) == 0 && TF_OperationOutputNumConsumers(two) == 1);
  TF_Buffer half = {"\x25\x00\x00\x00\x3f", 5};
  TF_SetAttr(g, y.oper, "alpha", &half, status);
  TF_SetAttr(g, y.oper, "_note", &half, status);
  check_metadata(y.oper, "_note", -1, TF_ATTR_FLOAT, -1);
  TF_ClearAttr(g, y.oper, "_note", status);
  TF_OperationGetAttrMetadata(y.oper, "_note", status);
  INVALID();
  TF_AddOperationControlInput(g, y.oper, one.oper);
  CHECK_EQ(TF_OperationNumControlOutputs(one.oper), 1);
  TF_RemoveAllControlInputs(g, y.oper);
  CHECK_EQ(TF_OperationNumControlInputs(y.oper), 0);
  TF_SetRequestedDevice(g, y.oper, "/device:CPU:0");
  CHECK_STR(TF_OperationDevice(y.oper), "/device:CPU:0");
  CHECK_EQ(evaluate(g, y, NOTHING, 0), -1);
  TF_SetFullType(g, y.oper, &(TF_Buffer){"\x08\x03", 2});
  TF_Buffer* whole = graph_def(g);
  CHECK(buffer_has(whole, "\x3a\x02\x08\x03"));
  TF_DeleteBuffer(whole);
  TF_AddWhileInputHack(g, one, y.oper, status);
  CHECK_CODE(on_tensorlet ? TF_INVALID_ARGUMENT : TF_INTERNAL);
  TF_DeleteGraph(g);
}

CASE(what_a_handle_holds) {
  TF_Graph* g = TF_NewGraph();
  TF_Output handle = shaped(g, "handle", TF_RESOURCE, NULL, 0);
  CHECK(!TF_GetHandleShapeAndType(g, handle));
  TF_Buffer* data = TF_GetHandleShapeAndType(g, variable(g, "v", DIMS(2, 5), 2));
  TF_SetHandleShapeAndType(g, handle, data->data, data->length, status);
  TF_DeleteBuffer(data);
  int64_t dims[2];
  TF_GraphGetTensorShape(g, read_variable(g, "read", handle), dims, 2, status);
  CHECK_OK();
  CHECK(dims[0] == 2 && dims[1] == 5);
  TF_DeleteGraph(g);
}

TENSORLET_CASE(bad_pointers_and_indices, "it crashes") {
  TF_Graph *g = TF_NewGraph(), *other = TF_NewGraph();
  TF_Output x = placeholder(g, "x"), foreign = placeholder(other, "x");
  TF_OperationDescription* wrong[] = {
      describe(g, "Neg", "n", (TF_Output){x.oper, 3}, NOTHING), describe(g, "Neg", "n", foreign, NOTHING),
      TF_NewOperation(g, NULL, NULL), TF_NewOperation(g, "Neg", "n"), TF_NewOperation(g, "NoOp", "n"),
      TF_NewOperation(g, "Placeholder", "n"), TF_NewOperation(g, "Placeholder", "n"),
  };
  TF_AddInput(wrong[3], NOTHING);
  TF_SetAttrIntList(wrong[4], "is", NULL, 3);
  TF_SetAttrType(wrong[5], "dtype", (TF_DataType)77);
  TF_SetAttrType(wrong[6], "dtype", TF_FLOAT);
  TF_SetAttrShape(wrong[6], "shape", DIMS(-7), 1);
  for (int i = 0; i < COUNT(wrong); i++) {
    CHECK(!finish(wrong[i]).oper);
    INVALID();
  }
  CHECK(!TF_FinishOperation(NULL, status));
  INVALID();
  TF_GraphGetTensorNumDims(g, (TF_Output){x.oper, -1}, status);
  CHECK_CODE(TF_OUT_OF_RANGE);
  TF_GraphGetTensorNumDims(g, foreign, status);
  INVALID();
  TF_OperationGetAttrType(x.oper, "dtype", NULL, status);
  INVALID();
  CHECK(!TF_OperationName(NULL) && !TF_OperationInput((TF_Input){x.oper, 0}).oper);
  TF_Output a = unary(g, "Neg", "a", x), b = unary(g, "Neg", "b", a);
  TF_UpdateEdge(g, b, (TF_Input){a.oper, 0}, status);
  evaluate(g, b, x, 1);
  INVALID();
  TF_DeleteGraph(g), TF_DeleteGraph(other);
  CHECK_EQ(TF_OperationNumOutputs(x.oper), -1);
}

static bool node_def_has(TF_Output output, const char* bytes) {
  TF_Buffer* buffer = TF_NewBuffer();
  TF_OperationToNodeDef(output.oper, buffer, status);
  bool found = buffer_has(buffer, bytes);
  TF_DeleteBuffer(buffer);
  return found;
}

CASE(node_defs_are_spelled_as_in_tensorflow) {
  TF_Graph* g = TF_NewGraph();
  TF_Output five = constant(g, "five", integer(5)), y = unary(g, "Neg", "y", constant(g, "six", integer(6)));
  CHECK(node_def_has(five, "\x3a\x01\x05"));  // int_val: 5
  TF_UpdateEdge(g, five, (TF_Input){y.oper, 0}, status);
  CHECK(node_def_has(y, "five:0"));
  CHECK_OK();
  TF_DeleteGraph(g);
}
