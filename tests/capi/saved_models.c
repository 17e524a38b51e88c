// Loading SavedModels, and the TL_ functions. MODELS is the folder of shared models.
#include "graphs.h"
#include "tensorflow/c/tensorlet.h"

static TF_Graph* g;

static TF_Session* load_into(TF_Graph* graph, const char* folder, const char* tag, TF_Buffer* meta_graph) {
  TF_SessionOptions* options = TF_NewSessionOptions();
  TF_Session* session = TF_LoadSessionFromSavedModel(options, NULL, folder, &tag, 1, graph, meta_graph, status);
  TF_DeleteSessionOptions(options);
  return session;
}

static TF_Session* load(const char* folder) {
  TF_DeleteGraph(g);
  return load_into(g = TF_NewGraph(), folder, "serve", NULL);
}

static const char* shared(const char* name) {
  static char path[4096];
  snprintf(path, sizeof path, "%s/%s/model", getenv("MODELS"), name);
  return path;
}

CASE(loading) {
  const char* folder = shared("serving_half_plus_two_tf2");
  CHECK(!load("absent"));
  CHECK_CODE(TF_NOT_FOUND);
  CHECK(!load_into(g, folder, "no-such-tag", NULL));
  CHECK_CODE(TF_NOT_FOUND);
  TF_Buffer* meta_graph = TF_NewBuffer();
  TF_Session* session = load_into(g, folder, "serve", meta_graph);
  CHECK_OK();
  CHECK(buffer_has(meta_graph, "serving_default") && count_operations(g) > 10);
  CHECK(!load_into(g, folder, "serve", NULL));
  INVALID();
  TF_DeleteBuffer(meta_graph);
  end_session(session);
}

static float run(TF_Session* session, const char* signature, const char* input, TF_Tensor* value, const char* output) {
  TF_Tensor* result;
  TL_SessionRunSignature(session, signature, &input, &value, input != NULL, &output, &result, 1, status);
  TF_DeleteTensor(value);
  return take(result);
}

TENSORLET_CASE(signatures, "it has no TL_ functions") {
  TF_Session* session = load(shared("serving_half_plus_two_tf2"));
  int count = TL_SessionNumSignatures(session, status);
  CHECK_STR(TL_SessionSignatureName(session, 0, status), "classify_x2_to_y3");
  CHECK_STR(TL_SessionSignatureName(session, count - 1, status), "serving_default");
  CHECK(!TL_SessionSignatureName(session, count, status));
  CHECK_CODE(TF_OUT_OF_RANGE);
  CHECK(TL_SignatureNumInputs(session, NULL, status) == 1 && TL_SignatureNumOutputs(session, NULL, status) == 1);
  TF_Output x, y;
  CHECK_STR(TL_SignatureInput(session, "serving_default", 0, &x, status), "x");
  CHECK_STR(TL_SignatureOutput(session, "serving_default", 0, &y, status), "y");
  CHECK_EQ(take(fetch(session, y, x, floats(DIMS(1), 1, (float[]){6}))), 5);
  CHECK_EQ(run(session, NULL, "x", floats(DIMS(1), 1, (float[]){8}), "y"), 6);
  run(session, "absent", "x", scalar(1), "y");
  CHECK_CODE(TF_NOT_FOUND);
  run(session, NULL, "z", scalar(1), "y");
  CHECK(strstr(TF_Message(status), "['x']"));
  INVALID();
  run(session, NULL, "x", integer(1), "y");
  INVALID();
  run(session, "regress_x_to_y", NULL, NULL, "outputs");
  INVALID();
  TL_SessionSave(session, "with_asset", status);
  CHECK_OK();
  CHECK(!access("with_asset/assets/foo.txt", F_OK));
  end_session(session);
}

TENSORLET_CASE(saving_a_loaded_model, "it has no TL_ functions") {
  TF_Session* session = load(shared("serving_counter"));
  for (int i = 1; i <= 2; i++) {
    CHECK_EQ(run(session, "incr_counter", NULL, NULL, "output"), i);
    TL_SessionSave(session, "counted", status);
    CHECK_OK();
    end_session(session);
    session = load("counted");
  }
  TL_SessionSave(session, "counted/saved_model.pb/inside", status);
  CHECK_CODE(TF_FAILED_PRECONDITION);
  TF_CloseSession(session, status);
  TL_SessionSave(session, "counted", status);
  CHECK_CODE(TF_CANCELLED);
  end_session(session);
}

TENSORLET_CASE(saving_a_built_graph, "it has no TL_ functions") {
  TF_Graph* built = TF_NewGraph();
  TF_Output v = variable(built, "v", NULL, 0);
  TF_Output assign = binary(built, "AssignVariableOp", "assign", v, constant(built, "nine", scalar(9)));
  read_variable(built, "read", v);
  TF_Session* session = new_session(built);
  CHECK_EQ(TL_SessionNumSignatures(session, status), -1);
  CHECK_CODE(TF_FAILED_PRECONDITION);
  TL_SessionSave(session, "built", status);
  CHECK_CODE(TF_FAILED_PRECONDITION);  // the variable has no value yet
  run_target(session, assign, NOTHING, NULL);
  TL_SessionSave(session, "built", status);
  CHECK_OK();
  end_session(session);
  TF_DeleteGraph(built);
}

// The test runs this on TensorFlow too, after the cases above have run on Tensorlet.
CASE(what_was_saved) {
  if (!on_tensorlet && !getenv("CASES")) return;
  TF_Session* session = load("built");
  CHECK_EQ(take(fetch(session, named(g, "read"), NOTHING, NULL)), 9);
  end_session(session);
  for (int i = 0; i < 2; i++) {
    session = load(i ? "with_asset" : "counted");
    CHECK_OK();
    end_session(session);
  }
}
